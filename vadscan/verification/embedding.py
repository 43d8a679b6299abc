"""Embedding of crops around candidate times with a larger model, for verification."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vadscan.archive.catalog import Catalog
from vadscan.config.settings import Settings
from vadscan.core.features import quantize_embeddings
from vadscan.core.file_segment import FileSegment
from vadscan.core.polygons import IgnoreMask
from vadscan.core.video import VideoSegment
from vadscan.media.checksums import check_unchanged
from vadscan.media.frames import Frame
from vadscan.media.remuxer import iter_frames_at
from vadscan.models.base import Encoder
from vadscan.models.devices import CPU, Device, DeviceError
from vadscan.models.image_encoder import ImageEncoder
from vadscan.storage.verifications import VerificationSample
from vadscan.utils.errors import InternalError, UnreadableVideoError
from vadscan.utils.formatting import pluralize
from vadscan.utils.progress import create_progress_bar
from vadscan.verification.crops import SCENE_OFFSETS_S, VerificationRequest
from vadscan.vision.crops import mask_zones
from vadscan.workers.pool import Workers
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog

FRAME_HEIGHT = 720  # height in pixels of the images that are cropped

StopCondition = Callable[[np.ndarray], bool]  # whether the embeddings computed so far are sufficient

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _VerificationTask:
    encoder: Encoder
    device: Device
    request: VerificationRequest
    segment: FileSegment
    mask: IgnoreMask
    stop_condition: StopCondition | None


def embed_verification_crops(
    settings: Settings,
    catalog: Catalog,
    encoder: Encoder,
    requests: Iterable[VerificationRequest],
    workers: Workers,
    progress: bool,
    stop_condition: StopCondition | None = None,
    device: Device = CPU,
) -> Iterator[tuple[VerificationSample, str]]:
    """Yield a sample and the model's precision for each request, skipping missing or unreadable footage."""
    tasks, failure_count = [], 0
    for request in requests:
        video = catalog.videos[request.video_id]
        if not video.is_missing and catalog.get_path(video).exists():
            segment = VideoSegment(
                video.id, max(0.0, request.offset_s + SCENE_OFFSETS_S[0]), request.offset_s + SCENE_OFFSETS_S[-1] + 0.1
            )
            mask = settings.get_camera_settings(video).ignore
            tasks.append(
                _VerificationTask(encoder, device, request, catalog.get_file_segment(segment), mask, stop_condition)
            )
        else:
            failure_count += not video.is_missing
    if tasks and device.name == CPU.name:
        encoder.prepare()
    results = workers.map(_run_task, tasks)
    for task, result in create_progress_bar(results, is_shown=progress, desc="Verifying", total=len(tasks)):
        if result is None:  # This footage decoded during extraction, so the file is not the cause.
            raise InternalError(f"a worker crashed or hung twice while verifying {task.segment.path}")
        quantized_embeddings, precision = result
        if len(quantized_embeddings):
            yield VerificationSample(task.request.video_id, task.request.offset_s, quantized_embeddings), precision
        failure_count += not len(quantized_embeddings)
    if failure_count:
        log.warning(
            "%s could not be read for verification, so incidents may be missed.", pluralize(failure_count, "frame")
        )


def _run_task(task: _VerificationTask) -> tuple[np.ndarray, str]:
    """Return the embeddings and the model's precision. Runs in a worker."""
    cv2.setNumThreads(1)
    encoder = task.encoder.load_image_encoder(device := task.device.resolve())
    try:
        return _embed_crops(task, encoder), encoder.precision
    except DeviceError:
        if not device.is_optional:
            raise
        return _run_task(replace(task, device=CPU))


def _embed_crops(task: _VerificationTask, encoder: ImageEncoder) -> np.ndarray:
    """Return the int8 embeddings (crop count, dimensions), empty if the file is unreadable."""
    request = task.request
    relative_offsets_s = sorted({crop_spec.relative_offset_s for crop_spec in request.crop_specs})
    frames = list[Frame]()
    embeddings = []
    with (
        run_watchdog(WATCHDOG_TIMEOUT_S),
        closing(
            iter_frames_at(
                task.segment, [request.offset_s + relative_offset_s for relative_offset_s in relative_offsets_s]
            )
        ) as frame_iterator,
    ):
        try:
            check_unchanged(task.segment.path, task.segment.content)
            for crop_spec in request.crop_specs:
                frames += itertools.islice(
                    frame_iterator, max(0, 1 + relative_offsets_s.index(crop_spec.relative_offset_s) - len(frames))
                )
                rgb = mask_zones(
                    frames[relative_offsets_s.index(crop_spec.relative_offset_s)].to_rgb(FRAME_HEIGHT), task.mask
                )
                embeddings += [encoder.embed_images(encoder.preprocess_image(crop_spec.crop_image(rgb))[None])[0]]
                sample = VerificationSample(
                    request.video_id, request.offset_s, quantize_embeddings(np.array(embeddings))[0]
                )
                if task.stop_condition and task.stop_condition(sample.embeddings):
                    break
        except UnreadableVideoError:
            return np.zeros((0, 0), np.int8)
    return sample.quantized_embeddings

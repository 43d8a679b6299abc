"""Identify the scene in each file's first frame. A file is decoded only if its path leaves its camera ambiguous."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.path_parser import get_camera_directory
from vadscan.core.video import VideoRecord
from vadscan.media.demuxer import Demuxer
from vadscan.media.frames import Decoder
from vadscan.storage.videos import add_scene, load_scenes
from vadscan.utils.errors import UnreadableVideoError
from vadscan.utils.formatting import escape_control_characters
from vadscan.vision import frame_difference
from vadscan.workers.pool import Workers
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog

SAME_SCENE_THRESHOLD = 0.4  # min cosine similarity of two descriptors of one scene
MAX_BATCH_SIZE = 32  # max files per worker task
BLANK_SCENE = ""  # the scene name of a file without a usable frame

SceneSample = tuple[np.ndarray, bool]  # (descriptor, is_daylight)


@dataclass(frozen=True)
class SceneConfig:
    """Origin: set by judgment."""

    descriptor_size: tuple[int, int] = (40, 24)  # (width, height) in pixels
    max_scenes_per_directory: int = 256  # beyond this count, a file is assigned the most similar known scene
    scene_sample_count: int = 3  # files sampled per group
    max_leading_packet_count: int = 600  # max packets decoded to find a non-blank frame
    max_leading_blank_s: float = 1.5  # a file that is still blank after this many seconds has no scene
    max_flat_fraction: float = 0.85  # a frame with a larger fraction of pixels near its median is blank
    flat_gray_tolerance: int = 3  # max distance from the median, in gray levels, of a flat pixel


CONFIG = SceneConfig()


class Scene(NamedTuple):
    name: str
    descriptor: np.ndarray
    is_daylight: bool  # Descriptors are comparable only in daylight.


def compute_descriptor(gray: np.ndarray) -> np.ndarray | None:
    """Return a unit-length local contrast descriptor of the (height, width) image `gray`, or None if it is blank.

    The result is a flat float32 vector of `descriptor_size` pixels. It is robust to shadows and passing objects.
    """
    height, width = gray.shape
    cropped = gray[height // 8 : -(height // 8), width // 12 : -(width // 12)]  # excludes text overlays and borders
    log_image = np.log(
        cv2.resize(cropped.astype(np.float32), CONFIG.descriptor_size, interpolation=cv2.INTER_AREA) + 20
    )
    contrast = log_image - cv2.GaussianBlur(log_image, (0, 0), 1.5)
    # A nearly uniform frame is a placeholder screen, such as "NO VIDEO".
    is_placeholder = (np.abs(gray - np.median(gray)) <= CONFIG.flat_gray_tolerance).mean() > CONFIG.max_flat_fraction
    if contrast.std() < 0.005 or is_placeholder:
        return None
    descriptor = np.tanh(contrast.ravel() / (np.median(np.abs(contrast)) + 0.01))
    return (descriptor / np.linalg.norm(descriptor)).astype(np.float32)


def sample_first_frames(files: tuple[tuple[Path, int], ...]) -> list[SceneSample | None]:
    """Sample the first non-blank frame of each (path, track index) in `files`, if any. Runs in a worker."""
    cv2.setNumThreads(1)
    with run_watchdog(WATCHDOG_TIMEOUT_S):
        return [_sample_first_frame(*file) for file in files]


def _sample_first_frame(path: Path, track_index: int) -> SceneSample | None:
    with suppress(UnreadableVideoError), Demuxer(path, track_index) as demuxer:
        for frame in Decoder(demuxer, fast=True).iter_frames(
            itertools.islice(demuxer.iter_packets(), CONFIG.max_leading_packet_count)
        ):
            gray = frame.to_gray(frame_difference.ANALYSIS_PIXEL_COUNT)
            if (descriptor := compute_descriptor(gray)) is not None:
                is_dark = gray.mean() < frame_difference.DIM_LEVEL or frame_difference.is_monochrome(
                    frame.to_color(frame_difference.ANALYSIS_PIXEL_COUNT)
                )
                return descriptor, not is_dark
            if frame.offset_s > CONFIG.max_leading_blank_s:
                break
    return None


def compute_max_similarity(scenes: Iterable[Scene], other_scenes: Iterable[Scene]) -> float:
    """Return the highest cosine similarity between `scenes` and `other_scenes`, or -1 if either is empty."""
    return max(
        (float(scene.descriptor @ other.descriptor) for scene, other in itertools.product(scenes, other_scenes)),
        default=-1.0,
    )


class SceneIndex:
    """The distinct scenes of each directory, stored in the database."""

    def __init__(self, db: Database, catalog: Catalog, workers: Workers) -> None:
        self._db, self._catalog, self._workers = db, catalog, workers
        self._by_name = {row[0]: Scene(*row) for row in load_scenes(db)}
        self._by_directory = defaultdict[str, list[Scene]](list)
        for scene in self._by_name.values():
            self._by_directory[scene.name.rpartition("#")[0]].append(scene)

    def get_scene(self, video: VideoRecord) -> Scene | None:
        """Return the scene of `video`, or None if it is blank or has not been sampled."""
        return self._by_name.get(video.scene or BLANK_SCENE)

    def sample_scenes(self, videos: Sequence[VideoRecord]) -> list[Scene]:
        """Return the known scenes of `videos`, first sampling some if fewer than `scene_sample_count` have been."""
        if sum(video.scene is not None for video in videos) < CONFIG.scene_sample_count:
            self.assign_scenes(videos[:: 1 + len(videos) // CONFIG.scene_sample_count])
        return [self._by_name[name] for name in {video.scene for video in videos} if name]

    def assign_scenes(self, videos: Iterable[VideoRecord]) -> None:
        """Decode the first frame of each readable video that has no scene yet, and set its `scene`."""
        pending = sorted(
            (video for video in videos if video.scene is None and video.scan.is_openable and not video.is_missing),
            key=lambda video: video.name,
        )
        files = [(self._catalog.get_path(video), video.track_index) for video in pending]
        batch_size = max(1, min(MAX_BATCH_SIZE, len(files) // self._workers.get_capacity())) if files else 1
        batches = itertools.batched(files, batch_size, strict=False)
        samples: dict[tuple[Path, int], SceneSample | None] = {}
        for batch, results in self._workers.map(
            sample_first_frames, batches, lambda batch: [(file,) for file in batch]
        ):
            samples |= zip(batch, results or (), strict=False)  # A crashed file is retried in the next run.
        for video, file in zip(pending, files, strict=True):
            if sample := samples.get(file):
                video.scene = self._find_or_add_scene(video, *sample).name
            elif file in samples and file[0].exists():  # Otherwise its network share may be unmounted.
                video.scene = BLANK_SCENE

    def _find_or_add_scene(self, video: VideoRecord, descriptor: np.ndarray, is_daylight: bool) -> Scene:
        directory = (
            f"{'normal' if video.is_normal else 'archive'}/"
            f"{get_camera_directory(escape_control_characters(video.name))}"
        )
        known_scenes = self._by_directory[directory]
        best_scene = max(known_scenes, key=lambda scene: scene.descriptor @ descriptor, default=None)
        if best_scene and (
            best_scene.descriptor @ descriptor >= SAME_SCENE_THRESHOLD
            or len(known_scenes) == CONFIG.max_scenes_per_directory
        ):
            return best_scene
        known_scenes.append(scene := Scene(f"{directory}#{len(known_scenes)}", descriptor, is_daylight))
        self._by_name[scene.name] = scene
        add_scene(self._db, *scene)
        return scene

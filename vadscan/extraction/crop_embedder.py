"""Selection and embedding of each sample's crops."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.features import FLOW_VECTOR_DTYPE, NO_CROP, SAMPLE_DTYPE, CropType, Features, SampleFlag
from vadscan.core.geometry import FULL_FRAME_BOX
from vadscan.core.polygons import IgnoreMask
from vadscan.extraction.embedding_queue import EmbeddingQueue
from vadscan.extraction.frame_analyzer import OBJECT_FRAME_HEIGHT, PersistentChange, SampleAnalysis
from vadscan.extraction.object_tracker import TrackingResult
from vadscan.extraction.rate_limit import RateLimit, TokenBucket
from vadscan.media.frames import Frame
from vadscan.models.base import Detection
from vadscan.models.image_encoder import ImageEncoder
from vadscan.vision.crops import CropRegion, create_object_region, mask_zones
from vadscan.vision.frame_difference import ANALYSIS_PIXEL_COUNT, compute_change_mask
from vadscan.vision.tracker import Track

SCENE_FRAME_HEIGHT = 360  # in pixels, of the image for full-frame and motion crops
FULL_FRAME_REGION = CropRegion(FULL_FRAME_BOX, FULL_FRAME_BOX)
NO_FLOW_VECTORS = np.zeros(0, FLOW_VECTOR_DTYPE)


@dataclass(frozen=True)
class CropEmbedderConfig:
    """Origin: set by judgment, trading the time in benchmarks/speed.py against benchmarks/incidents.py."""

    foreground_rate_limit: RateLimit = RateLimit(48, 0.25)  # crops of changes that tracked objects cause
    background_rate_limit: RateLimit = RateLimit(10, 0.05)  # crops of other changes
    full_frame_interval_s: float = 1.9  # between full-frame embeddings during minor changes
    crop_interval_s: float = 0.9  # between crops of the same motion region; also the lifetime of an object crop
    max_motion_crop_age_s: float = 12.0  # how long later samples may reuse a motion crop
    min_object_crop_weight: float = 0.3  # region weight below which a moving object gets no crop
    object_contrast: int = 25  # assumed difference between an object and the background, in gray levels
    same_region_iou: float = 0.3  # Above this IoU, a motion region has not moved.
    full_rate_weight: float = 0.4  # Motion regions of lower weight are embedded proportionally less often.
    min_motion_crop_weight: float = 0.1  # region weight below which only tracked objects get a motion crop
    short_job_s: float = 60.0  # A job this short has so few crops that none is skipped for low information.
    min_changed_fraction: float = 0.005  # A change in less of the frame barely affects the full-frame embedding.


CONFIG = CropEmbedderConfig()


class CropIndices(NamedTuple):
    """A sample's crop indices, in the field order of SAMPLE_DTYPE."""

    full_frame: int = NO_CROP
    motion_region: int = NO_CROP
    stationary_object: int = NO_CROP
    first_object: int = NO_CROP
    object_count: int = 0


class CropEmbedder:
    """Selects the crops to embed. When the rate limit is reached, a sample reuses the previous crop."""

    def __init__(self, encoder: ImageEncoder, mask: IgnoreMask, duration_s: float, *, is_unbounded: bool) -> None:
        self._queue, self._crop_indices, self._lighting_mode = EmbeddingQueue(encoder), CropIndices(), 0
        self._mask, self._is_unbounded, self._skips_minor_crops = mask, is_unbounded, duration_s > CONFIG.short_job_s
        self._token_buckets = {
            True: TokenBucket(CONFIG.foreground_rate_limit),
            False: TokenBucket(CONFIG.background_rate_limit),
        }
        self._full_frame_s = self._motion_crop_s = self._object_crop_s = self._changed_s = self._checked_s = -np.inf
        self._motion_region = FULL_FRAME_REGION
        self._stationary_track: Track | None = None
        self._reference_image = self._embedded_image = np.zeros(0, np.uint8)
        # A video encoder embeds the latest few frames together.
        self._recent_images: deque[np.ndarray] = deque(maxlen=encoder.frame_count)
        self._samples: list[tuple] = []
        self._flow_vectors: list[np.ndarray] = []

    def add_sample(self, analysis: SampleAnalysis) -> None:
        frame, change, time_s = analysis.sample.frame, analysis.change, analysis.time_s
        if frame and self._recent_images.maxlen != 1:
            self._recent_images.append(mask_zones(frame.to_rgb(SCENE_FRAME_HEIGHT), self._mask))
        if frame and analysis.tracking:
            self._add_track_embeddings(frame, analysis.tracking, time_s)
        if frame and change:
            self._reference_image, self._changed_s = change.reference_image, time_s
            self._lighting_mode = analysis.flags // SampleFlag.MONOCHROME
            if change.detections is not None:
                self._embed_detections(frame, change.detections)
            if analysis.flags & SampleFlag.GLOBAL_CHANGE:
                self._handle_global_change(frame, time_s)
            else:
                self._handle_changed_frame(frame, change, time_s)
        else:
            self._crop_indices = self._crop_indices._replace(motion_region=NO_CROP)
            if frame:
                self._handle_unchanged_frame(frame, time_s)
        flags = analysis.flags | SampleFlag.IDLE * (not change and self._full_frame_s != time_s)
        flow = change.flow if change else None
        irregularity, flow_vectors = (flow.flow_irregularity, flow.flow_vectors) if flow else (0.0, NO_FLOW_VECTORS)
        self._samples.append((analysis.sample.offset_s, flags, *self._crop_indices, irregularity, len(flow_vectors)))
        self._flow_vectors.append(flow_vectors)

    def build_features(self) -> Features:
        return Features(
            np.array(self._samples, SAMPLE_DTYPE), *self._queue.flush_embeddings(), np.concatenate(self._flow_vectors)
        )

    def _try_acquire_token(self, time_s: float, has_object: bool = False) -> bool:
        return self._is_unbounded or self._token_buckets[has_object].try_acquire(time_s)

    def _embed_full_frame(self, frame: Frame, time_s: float) -> None:
        self._crop_indices = self._crop_indices._replace(
            full_frame=self._enqueue_crop(frame, FULL_FRAME_REGION, CropType.FULL_FRAME)
        )
        self._full_frame_s = time_s
        self._embedded_image = self._reference_image

    def _matches_embedded_image(self) -> bool:
        if (
            not self._skips_minor_crops
            or self._reference_image.shape != self._embedded_image.shape
            or self._recent_images
        ):
            return False
        change_mask = compute_change_mask(
            self._embedded_image, self._reference_image, np.full_like(self._reference_image, 255)
        )
        return cv2.countNonZero(change_mask) < CONFIG.min_changed_fraction * change_mask.size

    def _handle_global_change(self, frame: Frame, time_s: float) -> None:
        """Embed only the full frame, because an illumination change or a corrupt frame is not motion."""
        self._crop_indices = self._crop_indices._replace(motion_region=NO_CROP)
        if self._crop_indices.full_frame == NO_CROP or self._try_acquire_token(time_s):
            self._embed_full_frame(frame, time_s)

    def _handle_changed_frame(self, frame: Frame, change: PersistentChange, time_s: float) -> None:
        is_minor_change, has_object = change.is_minor, change.has_object
        # A video encoder costs as much as eight crops, and its windows overlap.
        motion_region = None if self._recent_images else change.motion_region
        # After a minor change, the motion region is more informative than the full frame.
        needs_full_frame = time_s - self._full_frame_s >= CONFIG.full_frame_interval_s or not (
            self._recent_images or (is_minor_change and motion_region)
        )
        requested_crops: list[tuple[float, CropRegion | None]] = []  # with the time of each one's last embedding
        if needs_full_frame and not self._matches_embedded_image():
            requested_crops.append((self._full_frame_s, None))
        if motion_region and self._needs_motion_crop(motion_region, is_minor_change, has_object, time_s):
            requested_crops.append((self._motion_crop_s, motion_region))
        for _, region in sorted(requested_crops, key=lambda pair: pair[0]):
            if not self._try_acquire_token(time_s, has_object):
                break
            if region:
                self._motion_region = region
                self._crop_indices = self._crop_indices._replace(
                    motion_region=self._enqueue_crop(frame, region, CropType.MOTION_REGION)
                )
                self._motion_crop_s = time_s
            else:
                self._embed_full_frame(frame, time_s)
        if not motion_region or time_s - self._motion_crop_s > CONFIG.max_motion_crop_age_s:
            self._crop_indices = self._crop_indices._replace(motion_region=NO_CROP)
        if self._is_unbounded and self._full_frame_s < time_s:
            self._embed_full_frame(frame, time_s)

    def _needs_motion_crop(
        self, motion_region: CropRegion, is_minor_change: bool, has_object: bool, time_s: float
    ) -> bool:
        """Return whether to embed `motion_region`. Unmoved and low-weight regions are not embedded at every sample."""
        if not is_minor_change or (self._crop_indices.motion_region == NO_CROP and has_object):
            return True
        weight, elapsed_s = motion_region.compute_weight(), time_s - self._motion_crop_s
        if self._skips_minor_crops and weight < CONFIG.full_rate_weight:
            return (has_object or weight >= CONFIG.min_motion_crop_weight) and elapsed_s * max(
                CONFIG.min_motion_crop_weight, weight
            ) >= CONFIG.crop_interval_s * CONFIG.full_rate_weight
        return (
            elapsed_s >= CONFIG.crop_interval_s
            or geometry.compute_iou(motion_region.object_box, self._motion_region.object_box) <= CONFIG.same_region_iou
        )

    def _handle_unchanged_frame(self, frame: Frame, time_s: float) -> None:
        """Embed the first unchanged frame, which represents the idle ones."""
        if self._full_frame_s < self._changed_s > self._checked_s and self._matches_embedded_image():
            self._checked_s = time_s
        if self._is_unbounded or (
            max(self._full_frame_s, self._checked_s) < self._changed_s and self._try_acquire_token(time_s)
        ):
            self._embed_full_frame(frame, time_s)

    def _add_track_embeddings(self, frame: Frame, tracking: TrackingResult, time_s: float) -> None:
        """Reuse the embeddings of classified tracks as object crops.

        A moving object is skipped if upscaling it adds only blur, which CLIP scores as anomalous.
        """
        resolution_factor = (
            float(np.clip(min(frame.display_size), SCENE_FRAME_HEIGHT, OBJECT_FRAME_HEIGHT) / SCENE_FRAME_HEIGHT) ** 2
        )
        if time_s - self._object_crop_s >= CONFIG.crop_interval_s:
            self._crop_indices = self._crop_indices._replace(first_object=NO_CROP, object_count=0)
        for track, embedding in (item for item in tracking.embeddings.items() if item[0].is_object):
            region = CropRegion(
                track.box, track.box, geometry.compute_area(track.box) * ANALYSIS_PIXEL_COUNT * CONFIG.object_contrast
            )
            if track.is_stationary:
                crop_index = self._queue.add_embedding(
                    embedding, region, self._lighting_mode, region.compute_weight(resolution_factor)
                )
                self._crop_indices, self._stationary_track = (
                    self._crop_indices._replace(stationary_object=crop_index),
                    track,
                )
            elif (
                resolution_factor > 1
                and region.compute_weight(resolution_factor) >= CONFIG.min_object_crop_weight
                and self._object_crop_s < time_s
            ):
                crop_index = self._queue.add_embedding(
                    embedding, region, self._lighting_mode, region.compute_weight(resolution_factor)
                )
                self._crop_indices = self._crop_indices._replace(first_object=crop_index, object_count=1)
                self._object_crop_s = time_s
        if self._stationary_track and not (
            self._stationary_track.is_stationary and self._stationary_track in tracking.tracks
        ):
            self._crop_indices, self._stationary_track = self._crop_indices._replace(stationary_object=NO_CROP), None

    def _embed_detections(self, frame: Frame, detections: list[Detection]) -> None:
        """Embed the user's detector's `detections` as the object crops, valid until the frame changes."""
        regions = (
            create_object_region(detection.box, frame.display_size[0] / frame.display_size[1])
            for detection in detections
        )
        crop_indices = [self._enqueue_crop(frame, region, CropType.OBJECT) for region in regions]
        self._crop_indices = self._crop_indices._replace(
            first_object=crop_indices[0] if crop_indices else NO_CROP, object_count=len(crop_indices)
        )
        self._object_crop_s = np.inf

    def _enqueue_crop(self, frame: Frame, region: CropRegion, crop_type: CropType) -> int:
        rgb = mask_zones(
            frame.to_rgb(OBJECT_FRAME_HEIGHT if crop_type == CropType.OBJECT else SCENE_FRAME_HEIGHT), self._mask
        )
        return self._queue.add_crop(
            self._recent_images or [rgb], region, crop_type, self._lighting_mode, region.compute_weight()
        )

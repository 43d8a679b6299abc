"""Per-sample change detection for one camera, distinguishing persistent from transient changes."""

from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.features import SampleFlag
from vadscan.core.geometry import Box
from vadscan.core.polygons import IgnoreMask
from vadscan.extraction.object_tracker import ObjectTracker, TrackingResult
from vadscan.media.frames import Frame
from vadscan.media.sampler import FrameSample
from vadscan.models.base import DetectFunction, Detection
from vadscan.vision import frame_difference, optical_flow
from vadscan.vision.crops import CropRegion, build_roi_mask, find_motion_region, mask_zones
from vadscan.vision.frame_difference import ANALYSIS_PIXEL_COUNT
from vadscan.vision.timestamp_overlay import TimestampOverlayDetector

OBJECT_FRAME_HEIGHT = 720  # in pixels, of the image for the user's detector and for object crops
PERSISTENT_FLAGS = SampleFlag.BLACK | SampleFlag.FROZEN | SampleFlag.MONOCHROME | SampleFlag.DIM


@dataclass(frozen=True)
class FrameAnalyzerConfig:
    """Origin: set by judgment, and checked by the idle-footage tests."""

    minor_change_fraction: float = 0.25  # A change in less than this fraction of the frame is minor.
    large_area_fraction: float = 0.05  # A box or change above this fraction of the frame is large.
    persistent_change_cooldown_s: float = 1.4  # after a persistent change, until the scene is idle
    transient_change_cooldown_s: float = 0.4  # after any change, until the scene is idle


CONFIG = FrameAnalyzerConfig()


@dataclass(frozen=True)
class PersistentChange:
    reference_image: np.ndarray  # the grayscale analysis image after the change, without transient changes
    detections: list[Detection] | None  # from the user's detector
    flow: optical_flow.OpticalFlow | None = None
    motion_region: CropRegion | None = None
    is_minor: bool = False
    has_object: bool = False  # whether a tracked object may have caused it


@dataclass(frozen=True)
class SampleAnalysis:
    sample: FrameSample
    time_s: float  # job time
    flags: int  # every SampleFlag but IDLE, which depends on whether the sample is embedded
    tracking: TrackingResult | None = None  # None if the tracks were not updated
    change: PersistentChange | None = None


class RoiMask:
    """The pixels in which changes count: all except ignored zones and timestamp overlays."""

    def __init__(self, mask: IgnoreMask) -> None:
        self.ignored_zones, self.overlay_detector = mask, TimestampOverlayDetector()
        self._cache_key: object = None

    def get_mask(self, gray: np.ndarray) -> np.ndarray:
        if self._cache_key != (cache_key := (gray.shape, self.overlay_detector.boxes)):
            pixels = build_roi_mask(gray.shape, self.ignored_zones)
            for left, top, right, bottom in self.overlay_detector.boxes:
                pixels[top:bottom, left:right] = 0
            self._cache_key, self._pixels = cache_key, cv2.erode(pixels, np.ones((3, 3), np.uint8))
        return self._pixels


class FrameAnalyzer:
    """Detects changes in a job's samples, and tracks objects while anything changes or moves."""

    def __init__(self, tracker: ObjectTracker, mask: IgnoreMask, detector: DetectFunction | None) -> None:
        self._tracker, self._detector, self._roi_mask = tracker, detector, RoiMask(mask)
        self._reference_image = np.zeros(0, np.uint8)  # the last image with a persistent change
        self._previous_image = self._last_unfrozen_image = self._reference_image
        self._time_s = self._persistent_change_s = self._last_change_s = -np.inf
        self._flags = 0  # the PERSISTENT_FLAGS of the previous sample

    @property
    def is_idle(self) -> bool:
        return (
            self._time_s - self._persistent_change_s >= CONFIG.persistent_change_cooldown_s
            and self._time_s - self._last_change_s >= CONFIG.transient_change_cooldown_s
        )

    def has_changed(self, frame: Frame) -> bool:
        gray = frame.to_gray(ANALYSIS_PIXEL_COUNT)
        return (
            self._reference_image.shape != gray.shape
            or cv2.countNonZero(self._compute_change_mask(gray)) >= frame_difference.MIN_CHANGED_PIXELS
        )

    def _compute_change_mask(self, gray: np.ndarray) -> np.ndarray:
        return frame_difference.compute_change_mask(self._reference_image, gray, self._roi_mask.get_mask(gray))

    def preview_sample(self, sample: FrameSample, time_s: float) -> None:
        """Pass the sample's frame to the timestamp overlay detector, possibly ahead of `analyze_sample`."""
        if sample.frame:
            self._roi_mask.overlay_detector.process_frame(sample.frame.to_gray(ANALYSIS_PIXEL_COUNT), time_s)

    def analyze_sample(self, sample: FrameSample, time_s: float) -> SampleAnalysis:
        self._time_s = time_s
        if sample.frame is None:
            return SampleAnalysis(sample, time_s, self._flags | SampleFlag.SKIPPED)
        self.preview_sample(sample, time_s)
        analysis = self._analyze_frame(sample, sample.frame, time_s)
        self._flags = analysis.flags & PERSISTENT_FLAGS
        if not analysis.flags & SampleFlag.FROZEN:
            self._last_unfrozen_image = sample.frame.to_gray(ANALYSIS_PIXEL_COUNT)
        return analysis

    def _analyze_frame(self, sample: FrameSample, frame: Frame, time_s: float) -> SampleAnalysis:
        gray, unchanged_flags = frame.to_gray(ANALYSIS_PIXEL_COUNT), self._flags & ~SampleFlag.FROZEN
        roi_mask = self._roi_mask.get_mask(gray)
        if is_first := self._reference_image.shape != gray.shape:
            self._reference_image = self._previous_image = gray
        previous_image, self._previous_image, change_mask = self._previous_image, gray, self._compute_change_mask(gray)
        if not is_first and cv2.countNonZero(change_mask) < frame_difference.MIN_CHANGED_PIXELS:
            is_frozen = frame_difference.is_frozen(self._last_unfrozen_image, gray, roi_mask)
            return SampleAnalysis(
                sample,
                time_s,
                unchanged_flags | SampleFlag.FROZEN * is_frozen,
                self._tracker.process_frame(frame, roi_mask, None, None, time_s)
                if self._tracker.has_moving_tracks
                else None,
            )
        self._last_change_s = time_s
        recent_change_mask = frame_difference.compute_change_mask(previous_image, gray, roi_mask)
        is_global_change = (
            frame_difference.is_illumination_change(previous_image, gray, recent_change_mask)
            or frame.av_frame.is_corrupt
        )
        preceding_image = flow = detections = None
        if (preceding_frame := sample.previous_frame) and preceding_frame.display_size == frame.display_size:
            preceding_image = preceding_frame.to_gray(ANALYSIS_PIXEL_COUNT)
            gap_s = frame.offset_s - preceding_frame.offset_s
            flow = optical_flow.compute_optical_flow(preceding_image, gray, roi_mask, gap_s)
        if self._detector:
            detections = self._detector(mask_zones(frame.to_rgb(OBJECT_FRAME_HEIGHT), self._roi_mask.ignored_zones))
        tracking = self._tracker.process_frame(frame, roi_mask, flow, detections, time_s)
        object_boxes = [
            track.box
            for track in tracking.tracks
            if track.last_seen_s == time_s
            and (
                (track.is_confirmed and track.is_object is not False)
                or geometry.compute_area(track.box) > CONFIG.large_area_fraction
            )
        ]
        is_crowded = object_boxes and cv2.countNonZero(change_mask) > CONFIG.large_area_fraction * gray.size
        if is_first or is_global_change or detections or is_crowded or preceding_image is None:
            persistent_mask = np.ones_like(gray)
        else:
            persistent_mask = self._compute_persistent_mask(change_mask, preceding_image, previous_image, object_boxes)
        if not persistent_mask.any():
            return SampleAnalysis(sample, time_s, unchanged_flags, tracking)
        # Changes between two samples, and slow ones such as smoke, show only against the reference image.
        foreground_difference = (
            frame_difference.compute_difference(self._reference_image, gray, roi_mask) * tracking.is_foreground
        )
        motion_map = np.maximum(flow.difference, foreground_difference // 2) if flow else foreground_difference
        # Update only persistent pixels: an insect in the reference image would become a persistent change by leaving.
        self._reference_image = np.where(persistent_mask, gray, self._reference_image)
        self._persistent_change_s = time_s
        flags = SampleFlag.CHANGED | _compute_lighting_flags(frame, roi_mask)
        if is_global_change:
            change = PersistentChange(self._reference_image, detections)
            return SampleAnalysis(sample, time_s, flags | SampleFlag.GLOBAL_CHANGE, tracking, change)
        change = PersistentChange(
            self._reference_image,
            detections,
            flow,
            find_motion_region(motion_map * persistent_mask),
            is_minor=cv2.countNonZero(recent_change_mask) < CONFIG.minor_change_fraction * gray.size,
            # At the start of a job, no track is confirmed yet.
            has_object=bool(object_boxes) or time_s < 2 * CONFIG.persistent_change_cooldown_s,
        )
        return SampleAnalysis(sample, time_s, flags, tracking, change)

    def _compute_persistent_mask(
        self, change_mask: np.ndarray, preceding_image: np.ndarray, previous_image: np.ndarray, object_boxes: list[Box]
    ) -> np.ndarray:
        """Return a mask that is nonzero around `object_boxes` and around changes that a prior image shows too.

        This excludes transient changes such as insects and raindrops.
        """
        prior_change_mask = cv2.dilate(
            self._compute_change_mask(preceding_image) | self._compute_change_mask(previous_image),
            np.ones((3, 3), np.uint8),
        )
        persistent_mask = cv2.bitwise_and(change_mask, prior_change_mask)
        if cv2.countNonZero(persistent_mask) < frame_difference.MIN_CHANGED_PIXELS:
            persistent_mask[:] = 0
        for box in object_boxes:
            persistent_mask[
                geometry.to_pixel_slices(geometry.clip_box(geometry.pad_box(box, 0.25)), persistent_mask.shape)
            ] = 1
        return cv2.dilate(persistent_mask, np.ones((9, 9), np.uint8))


def _compute_lighting_flags(frame: Frame, roi_mask: np.ndarray) -> int:
    gray = frame.to_gray(ANALYSIS_PIXEL_COUNT)
    return (
        SampleFlag.BLACK * frame_difference.is_black(gray, roi_mask)
        | SampleFlag.DIM * (cv2.mean(gray, roi_mask)[0] < frame_difference.DIM_LEVEL)
        | SampleFlag.MONOCHROME * frame_difference.is_monochrome(frame.to_color(ANALYSIS_PIXEL_COUNT))
    )

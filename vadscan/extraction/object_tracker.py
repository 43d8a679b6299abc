"""Tracking of one job's moving objects: background subtraction, the tracker, and the classification of its tracks."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from vadscan.core.geometry import Box
from vadscan.core.polygons import IgnoreMask
from vadscan.core.tracks import MotionState, Tracks
from vadscan.extraction.observation_classifier import Observation
from vadscan.extraction.track_classifier import TrackClassifier
from vadscan.media.frames import Frame
from vadscan.media.remuxer import encode_jpeg
from vadscan.models.base import Detection
from vadscan.vision.background_subtraction import BackgroundSubtractor
from vadscan.vision.crops import mask_zones
from vadscan.vision.frame_difference import ANALYSIS_PIXEL_COUNT
from vadscan.vision.optical_flow import OpticalFlow
from vadscan.vision.tracker import Track, Tracker

MIN_STATIONARY_S = 3.0  # how long a vanished object must have been in the background to be classified
SCENE_IMAGE_PIXEL_COUNT = 160 * 90


@dataclass(frozen=True)
class TrackingResult:
    tracks: list[Track]  # all current ones
    is_foreground: np.ndarray  # bool, with the shape of the analysis image
    embeddings: dict[Track, np.ndarray] = field(default_factory=dict)  # of the tracks classified in this frame


class ObjectTracker:
    def __init__(self, classifier: TrackClassifier, mask: IgnoreMask, first_track_id: int) -> None:
        self._classifier, self._mask = classifier, mask
        self._track_ids: Iterator[int] = itertools.count(first_track_id)
        self._tracker: Tracker | None = None
        self._first_scene_jpeg, self._time_s = b"", 0.0

    @property
    def _tracks(self) -> list[Track]:
        return self._tracker.tracks if self._tracker else []

    @property
    def has_moving_tracks(self) -> bool:
        return any(not track.is_stationary for track in self._tracks)

    def process_frame(
        self,
        frame: Frame,
        roi_mask: np.ndarray,
        flow: OpticalFlow | None,
        detections: list[Detection] | None,
        time_s: float,
    ) -> TrackingResult:
        """Update the background model and the tracks. `detections` come from the user's detector."""
        color, classifier, self._time_s = frame.to_color(ANALYSIS_PIXEL_COUNT), self._classifier, time_s
        if not self._tracker or self._background.shape != color.shape[:2]:
            classifier.end_tracks(self._tracks, time_s)
            self._background: BackgroundSubtractor = BackgroundSubtractor(color, time_s)
            self._tracker = Tracker(self._background, self._track_ids)
            self._first_scene_jpeg = self._first_scene_jpeg or _encode_scene_image(color, self._mask)
        background, tracker = self._background, self._tracker
        blobs = background.detect_blobs(color, roi_mask, tracker.list_protected_boxes(), time_s)
        if background.initialized_s == time_s:
            self._initial_frame = frame
        for ghost in background.remove_ghosts(tracker.list_moved_boxes()):
            self._record_vanished_object(*ghost, detections)
        classifier.end_tracks(
            tracker.update_tracks(list(filter(background.is_foreground, blobs)), flow, time_s), time_s
        )
        embeddings = classifier.classify_tracks(tracker.tracks, frame, detections, time_s)
        for track in list(tracker.tracks):
            track.is_object = classifier.is_object(track)
            if track.is_stationary and classifier.is_background(track):
                tracker.absorb_track(track)
                classifier.end_tracks([track], time_s)
        background.update_model(tracker.list_protected_boxes())
        return TrackingResult(tracker.tracks, background.foreground > 0, embeddings)

    def _record_vanished_object(
        self, box: Box, present_until_s: float, last_motion_s: float, detections: list[Detection] | None
    ) -> None:
        """Record a track for an object that left the background, classified from the background's initial frame."""
        since_s = self._background.initialized_s
        was_stationary = present_until_s - since_s >= MIN_STATIONARY_S
        if was_stationary or since_s < 1:
            points = [(since_s, box, MotionState.VANISHED), (max(since_s, last_motion_s), box, MotionState.VANISHED)]
            track_id = next(self._track_ids)
            track = Track(track_id, None, box, None, since_s, last_motion_s, since_s, box, 3, points=points)  # type: ignore[arg-type]
            if was_stationary:
                observation = Observation(self._initial_frame, *points[0])
                self._classifier.classify_vanished_track(track, observation, detections, self._time_s)
            self._classifier.end_tracks([track], self._time_s)

    def build_tracks(self, end_s: float) -> Tracks:
        """End all tracks and return them. Their offsets are the job times passed to `process_frame`."""
        for track in self._tracks:
            if track.is_stationary:
                track.points.append((end_s, track.box, MotionState.STATIONARY))
        self._classifier.end_tracks(self._tracks, self._time_s)
        return replace(
            self._classifier.build_tracks(self._time_s),
            first_scene_jpeg=self._first_scene_jpeg,
            last_scene_jpeg=_encode_scene_image(self._background.render_with_stationary_objects(), self._mask),
        )


def _encode_scene_image(color: np.ndarray, mask: IgnoreMask) -> bytes:
    scale = math.sqrt(SCENE_IMAGE_PIXEL_COUNT / math.prod(color.shape[:2]))
    resized = cv2.resize(mask_zones(color, mask), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return encode_jpeg(resized, quality=70)

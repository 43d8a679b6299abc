"""The policy that decides when a track is classified, and when the object detector confirms the result."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.core.tracks import (
    CLASSIFICATION_DTYPE,
    DETECTOR_NOT_RUN,
    HIGH_PROBABILITY,
    MODERATE_PROBABILITY,
    MotionState,
    ObjectClass,
    Tracks,
    classify_track,
)
from vadscan.extraction.classification import DetectionMatch, match_detection
from vadscan.extraction.observation_classifier import Observation, ObservationClassifier
from vadscan.extraction.rate_limit import RateLimit, TokenBucket
from vadscan.extraction.track_recorder import TrackRecorder, score_box
from vadscan.media.frames import Frame
from vadscan.models.base import Detection
from vadscan.vision.tracker import Track


@dataclass(frozen=True)
class TrackClassifierConfig:
    """Origin: set by judgment, trading the time in benchmarks/speed.py against the number of unclassified visits."""

    classification_rate_limit: RateLimit = RateLimit(24, 0.6)
    detection_rate_limit: RateLimit = RateLimit(8, 0.04)
    min_interval_s: float = 1.0  # delay before a track's first classification, and base of the backoff
    max_interval_s: float = 16.0  # upper limit of the backoff
    max_detections_per_track: int = 4
    aspect_change_factor: float = 1.5  # change of a box's aspect ratio that triggers reclassification
    area_change_factor: float = 2.0  # change of a box's area that triggers reclassification
    max_pending_track_count: int = 5  # ended tracks that may wait for a classification batch
    max_background_object_probability: float = 0.2  # A stationary track below this is absorbed into the background.


CONFIG = TrackClassifierConfig()


@dataclass
class _TrackState:
    records: list[tuple] = field(default_factory=list)  # CLASSIFICATION_DTYPE
    last_point: tuple[float, Box, MotionState] | None = None  # at the last classification
    best_observation: Observation | None = None  # until the track is first classified
    detection_count: int = 0
    is_object: bool | None = None

    @property
    def classifications(self) -> np.ndarray:
        return np.array(self.records, CLASSIFICATION_DTYPE)


class TrackClassifier:
    """Classifies each track when it appears and when it changes, within rate limits. Times are job times."""

    def __init__(self, classifier: ObservationClassifier) -> None:
        self._classifier, self._recorder = classifier, TrackRecorder()
        self._classification_bucket = TokenBucket(CONFIG.classification_rate_limit)
        self._detection_bucket = TokenBucket(CONFIG.detection_rate_limit)
        self._states = defaultdict[Track, _TrackState](_TrackState)
        self._ended_tracks: dict[Track, Observation] = {}  # They await the next batch.
        self._detections: list[Detection] | None = None  # from the user's detector, in the latest frame

    def is_object(self, track: Track) -> bool | None:
        """Return whether `track` is an object and not background, or None if that is not known yet."""
        return self._states[track].is_object

    def is_background(self, track: Track) -> bool:
        state = self._states[track]
        return not state.is_object and (
            not state.records
            or state.classifications["class_probabilities"][-1, ObjectClass.OBJECT]
            < CONFIG.max_background_object_probability
        )

    def classify_tracks(
        self, tracks: list[Track], frame: Frame, detections: list[Detection] | None, now_s: float
    ) -> dict[Track, np.ndarray]:
        """Classify those of `tracks` that need it, and return their embeddings.

        Tracks that have traveled take priority, then larger ones. `detections` replace the built-in detector's.
        """
        self._detections = detections
        observations = {
            track: observation
            for track in sorted(tracks, key=lambda track: (not track.has_traveled, -geometry.compute_area(track.box)))
            if (observation := self._select_observation(track, frame, now_s))
        }
        if not observations and len(self._ended_tracks) <= CONFIG.max_pending_track_count:
            return {}
        return self._classify_batch(observations, now_s)

    def classify_vanished_track(
        self, track: Track, observation: Observation, detections: list[Detection] | None, now_s: float
    ) -> None:
        self._detections = detections
        if self._classification_bucket.try_acquire(now_s, reserve_fraction=0.5):
            self._classify_batch({track: observation}, now_s)

    def end_tracks(self, tracks: list[Track], now_s: float) -> None:
        """Record `tracks`. One that moved and was never classified waits for the next batch."""
        for track in tracks:
            observation = self._states[track].best_observation
            if (
                observation
                and track.is_confirmed
                and track.flow_hit_count
                and self._classification_bucket.try_acquire(now_s)
            ):
                self._ended_tracks[track] = observation
            else:
                self._record_track(track)

    def build_tracks(self, now_s: float) -> Tracks:
        if self._ended_tracks:
            self._classify_batch({}, now_s)
        return self._recorder.build_tracks()

    def _select_observation(self, track: Track, frame: Frame, now_s: float) -> Observation | None:
        """Return the observation of `track` to classify now, if any, and take a token for it."""
        state, bucket = self._states[track], self._classification_bucket
        # A newly stationary object may be abandoned, so its classification may be delayed but not skipped.
        if (
            track.is_stationary
            and track.was_visible
            and state.last_point
            and state.last_point[2] != MotionState.STATIONARY
        ):
            return Observation(frame, now_s, track.box, MotionState.STATIONARY) if bucket.try_acquire(now_s) else None
        if track.points[-1][0] != now_s:
            return None
        observation = Observation(frame, *track.points[-1])
        if state.last_point:
            is_due = _needs_reclassification(track, state, observation)
            return observation if is_due and bucket.try_acquire(now_s, reserve_fraction=0.25) else None
        if not state.best_observation or score_box(observation.box) >= score_box(state.best_observation.box):
            state.best_observation = observation
        delay_s = CONFIG.min_interval_s * (1 + geometry.touches_frame_edge(track.box))
        is_due = track.is_confirmed and now_s - track.start_s >= delay_s - 0.1
        if is_due and bucket.try_acquire(now_s, reserve_fraction=0 if track.has_traveled else 0.1):
            return state.best_observation
        if now_s - track.start_s > 4 * CONFIG.min_interval_s:
            # Release the older observation, which keeps a full frame in memory.
            state.best_observation, state.is_object = observation, None if track.has_traveled else False
        return None

    def _classify_batch(self, observations: dict[Track, Observation], now_s: float) -> dict[Track, np.ndarray]:
        """Classify `observations` together with the ended tracks, and return the embeddings of the former."""
        ended_tracks, self._ended_tracks = self._ended_tracks, {}
        batch = observations | ended_tracks
        results = dict(zip(batch, self._classifier.classify_crops(list(batch.values())), strict=True))
        for track, observation in batch.items():
            state, result = self._states[track], results[track]
            match = self._confirm_class(track, observation, result.probabilities, now_s)
            detection_fields = (
                (match.object_class, match.confidence, match.label.encode()[:24])
                if match
                else (DETECTOR_NOT_RUN, 0, b"")
            )
            record = (track.track_id, *observation[1:], result.probabilities, result.lying_probability)
            state.records.append((*record, *detection_fields, 0))
            state.last_point, state.best_observation = observation[1:], None
            object_class = classify_track(state.classifications, track.has_traveled)
            state.is_object = track.has_traveled if object_class is None else object_class != ObjectClass.BACKGROUND
            self._recorder.add_classification(track, state.records[-1], observation, result)
        for track in ended_tracks:
            self._record_track(track)
        return {track: results[track].embedding for track in observations}

    def _confirm_class(
        self, track: Track, observation: Observation, probabilities: np.ndarray, now_s: float
    ) -> DetectionMatch | None:
        """Return the detection that matches `observation`, or None if detection is unnecessary or rate limited."""
        state, is_stationary = self._states[track], observation.state >= MotionState.STATIONARY
        if (
            self._detections
            and observation.time_s == now_s
            and (match := match_detection(observation.box, self._detections)).label
        ):
            return match
        detected_classes = state.classifications["detected_class"]
        is_confirmed = ((detected_classes >= 0) & (detected_classes < ObjectClass.OBJECT)).any()
        is_confident = probabilities.max() >= HIGH_PROBABILITY and (
            track.has_traveled or probabilities.argmax() == ObjectClass.BACKGROUND
        )
        if is_confident or (is_confirmed and not (is_stationary and probabilities.argmax() >= ObjectClass.OBJECT)):
            return None
        # The lower CLIP's probability of an object, the fuller the token bucket must be.
        class_count = ObjectClass.BACKGROUND if is_stationary or track.has_traveled else ObjectClass.OBJECT
        object_probability = probabilities[:class_count].sum() if probabilities.any() else 0.8
        reserve_fraction = (
            0.3
            if track.has_traveled and object_probability >= MODERATE_PROBABILITY
            else float(np.clip(2 * (0.95 - object_probability), 0, 0.85))
        )
        if state.detection_count >= CONFIG.max_detections_per_track or not self._detection_bucket.try_acquire(
            now_s, reserve_fraction
        ):
            return None
        state.detection_count += 1
        return self._classifier.detect_object(observation)

    def _record_track(self, track: Track) -> None:
        state = self._states.pop(track)
        self._recorder.add_track(track, is_classified=bool(state.records), is_object=bool(state.is_object))


def _needs_reclassification(track: Track, state: _TrackState, observation: Observation) -> bool:
    """Return whether `track` has changed, or moved for an interval that grows with each classification."""
    assert state.last_point
    if observation.state == MotionState.STATIONARY:
        return track.is_stationary
    previous_s, previous_box, _ = state.last_point
    (width, height), (old_width, old_height) = map(geometry.get_box_size, (observation.box, previous_box))
    aspect_change = abs(math.log(width * old_height / (old_width * height)))
    area_change = abs(math.log(width * height / (old_width * old_height)))
    gap_s, count = observation.time_s - previous_s, len(state.records)
    if (
        state.is_object
        and aspect_change > math.log(CONFIG.aspect_change_factor)
        and gap_s >= CONFIG.min_interval_s * (1 + count // 4) - 0.1
    ):
        return True
    is_moving = observation.state == MotionState.MOVING
    may_be_different_object = area_change > math.log(CONFIG.area_change_factor) or (not state.is_object and is_moving)
    interval_s = min(CONFIG.max_interval_s, CONFIG.min_interval_s * 2 ** (count - may_be_different_object))
    return gap_s >= interval_s and (may_be_different_object or is_moving)

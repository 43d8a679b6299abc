"""Accumulation of one job's track points, classifications and thumbnails."""

from typing import NamedTuple

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.features import quantize_embeddings
from vadscan.core.geometry import Box
from vadscan.core.tracks import CLASSIFICATION_DTYPE, TRACK_POINT_DTYPE, MotionState, ObjectClass, Tracks
from vadscan.extraction.observation_classifier import CropClassification, Observation
from vadscan.media.remuxer import encode_jpeg
from vadscan.vision.tracker import Track

THUMBNAIL_SIDE = 144  # maximum, in pixels
MIN_THUMBNAIL_SCORE = 0.01  # for a track that is neither an object nor has traveled


class _ThumbnailCandidate(NamedTuple):
    score: float
    record_index: int
    crop: np.ndarray


def score_box(box: Box) -> float:
    """Return how well a crop of `box` shows its object: the area, reduced if the frame's edge truncates it."""
    return geometry.compute_area(box) * (0.3 if geometry.touches_frame_edge(box) else 1.0)


class TrackRecorder:
    def __init__(self) -> None:
        self._points: list[tuple] = []
        self._records: list[tuple] = []
        self._embeddings: list[np.ndarray] = []
        self._thumbnails: dict[int, bytes] = {}  # by record index
        self._thumbnail_candidates: dict[Track, _ThumbnailCandidate] = {}

    def add_classification(
        self, track: Track, record: tuple, observation: Observation, result: CropClassification
    ) -> None:
        """Store `record`, a CLASSIFICATION_DTYPE tuple."""
        score = score_box(observation.box) * (1.1 - result.probabilities[ObjectClass.BACKGROUND])
        if observation.state >= MotionState.STATIONARY:  # It may now be a different object.
            self._thumbnails[len(self._records)] = _encode_thumbnail(result.crop)
        elif track not in self._thumbnail_candidates or score > self._thumbnail_candidates[track].score:
            self._thumbnail_candidates[track] = _ThumbnailCandidate(score, len(self._records), result.crop)
        self._records.append(record)
        self._embeddings.append(result.embedding)

    def add_track(self, track: Track, *, is_classified: bool, is_object: bool) -> None:
        """Store the points and the best thumbnail of the ended `track`, if it qualifies."""
        candidate = self._thumbnail_candidates.pop(track, None)
        if track.is_confirmed and (is_classified or track.has_traveled or track.points[0][2] == MotionState.VANISHED):
            self._points += [(track.track_id, *point) for point in track.points]
            if candidate and (is_object or track.has_traveled or candidate.score > MIN_THUMBNAIL_SCORE):
                self._thumbnails[candidate.record_index] = _encode_thumbnail(candidate.crop)

    def build_tracks(self) -> Tracks:
        points, records = np.array(self._points, TRACK_POINT_DTYPE), np.array(self._records, CLASSIFICATION_DTYPE)
        quantized_embeddings = np.zeros((0, 0), np.int8)
        if len(records):
            quantized_embeddings, records["scale"] = quantize_embeddings(np.stack(self._embeddings))
        point_order, order = (array["offset_s"].argsort(kind="stable") for array in (points, records))
        return Tracks(
            points[point_order],
            records[order],
            quantized_embeddings[order],
            tuple(self._thumbnails.get(index, b"") for index in order.tolist()),
        )


def _encode_thumbnail(crop: np.ndarray) -> bytes:
    scale = min(1.0, THUMBNAIL_SIDE / max(crop.shape))
    return encode_jpeg(cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), quality=70)

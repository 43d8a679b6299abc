"""Comparison of a scan's scores and incidents with ground-truth labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from vadscan.archive.video_lookup import VideoPathIndex
from vadscan.core.clock import DAY_S
from vadscan.core.incident import Incident
from vadscan.core.video import VideoRecord, VideoSegment
from vadscan.evaluation.labels import Label, read_labels
from vadscan.scoring.metrics import LabeledScores, compute_metrics
from vadscan.scoring.peaks import FAINT
from vadscan.storage import results
from vadscan.utils.errors import VadscanError

GRID_STEP_S = 0.1  # sampling interval of the evaluation grid, for labels in seconds
DURATION_TOLERANCE_S = 2.0  # a label may exceed the video's duration by this, plus the fraction below
DURATION_TOLERANCE_FRACTION = 0.1  # of the video's duration


@dataclass(frozen=True)
class ReviewMetrics:
    """The labeled incidents found by watching the top `clips` clips, and the viewing time."""

    clips: int
    found: int
    minutes: float


@dataclass(frozen=True)
class Evaluation:
    videos: int
    labelled_incidents: int
    measures: dict[str, float | None]
    reviews: list[ReviewMetrics]
    found: int  # labeled incidents that overlap a non-faint incident
    false_alarms: int  # non-faint incidents in normal videos
    normal_s: float
    false_alarms_a_day: float | None  # per camera-day


@dataclass(frozen=True)
class GroundTruth:
    video: VideoRecord
    intervals_s: list[tuple[float, float]]
    grid_s: np.ndarray

    def align_scores(self, offsets_s: np.ndarray, scores: np.ndarray) -> LabeledScores:
        """Return the abnormality mask and the interpolated `scores` on `grid_s`, both of shape (len(grid_s),)."""
        is_abnormal = np.zeros(len(self.grid_s), bool)
        for start_s, end_s in self.intervals_s:
            is_abnormal |= (self.grid_s >= start_s) & (self.grid_s <= end_s)
        return is_abnormal, np.interp(self.grid_s, offsets_s, scores)


def load_ground_truths(videos: Iterable[VideoRecord], labels_path: Path) -> list[GroundTruth]:
    labels_by_video: dict[int, tuple[VideoRecord, Label]] = {}
    path_index = VideoPathIndex(videos)
    for name, label in read_labels(labels_path).items():
        try:
            video = path_index.find_video(name)
        except VadscanError as error:
            raise VadscanError(f"{labels_path}: {error}") from None
        if not video.scan.covered_s:
            raise VadscanError(f"{labels_path}: {name} has no scores: {video.scan.detail or 'it was not scanned'}")
        if video.id in labels_by_video:  # The labels refer to this video by more than one name.
            label.intervals += labels_by_video[video.id][1].intervals
        labels_by_video[video.id] = video, label
    return [_build_ground_truth(labels_path, video, label) for video, label in labels_by_video.values()]


def _build_ground_truth(labels_path: Path, video: VideoRecord, label: Label) -> GroundTruth:
    unit_s, duration_s = 1.0, video.media.expected_duration_s
    if label.is_in_frames:
        unit_s = duration_s / label.length if label.length else video.media.frame_duration_s
    intervals_s = [(start * unit_s, end * unit_s) for start, end in label.intervals]
    length_s = label.length * unit_s if label.length else duration_s
    latest_s = max([length_s, *(start_s for start_s, _ in intervals_s)])
    if latest_s > duration_s * (1 + DURATION_TOLERANCE_FRACTION) + DURATION_TOLERANCE_S:
        raise VadscanError(f"{labels_path}: {video.path} lasts {duration_s:.1f} s, but is labelled at {latest_s:g} s")
    step_s = unit_s if label.is_in_frames else GRID_STEP_S
    return GroundTruth(video, intervals_s, np.arange(step_s / 2, max(length_s, step_s), step_s))


def _count_detected(ground_truths: list[GroundTruth], segments: list[VideoSegment]) -> int:
    """Return the number of labeled intervals that overlap any of `segments`."""
    return sum(
        any(
            segment.video_id == ground_truth.video.id and segment.start_s < end_s and start_s < segment.end_s
            for segment in segments
        )
        for ground_truth in ground_truths
        for start_s, end_s in ground_truth.intervals_s
    )


def _compute_review_metrics(ground_truths: list[GroundTruth], incidents: list[Incident]) -> ReviewMetrics:
    clip_segments = [segment for incident in incidents for segment in incident.clip_segments]
    return ReviewMetrics(
        len(incidents),
        _count_detected(ground_truths, clip_segments),
        sum(segment.length_s for segment in clip_segments) / 60,
    )


def evaluate_ranking(db: Database, videos: Iterable[VideoRecord], labels_path: Path, top: Sequence[int]) -> Evaluation:
    ground_truths, labeled_scores = load_ground_truths(videos, labels_path), []
    for ground_truth in ground_truths:
        offsets_s, scores, _ = results.load_video_scores(db, ground_truth.video.id)
        if not len(scores):
            raise VadscanError(f"{ground_truth.video.path} has no scores yet: finish the scan, or run vadscan report")
        labeled_scores.append(ground_truth.align_scores(offsets_s, scores))
    incidents = results.load_incidents(db)
    reviews = [
        _compute_review_metrics(ground_truths, incidents[:count])
        for count in sorted({min(count, len(incidents)) for count in top})
    ]
    flagged_incidents = [incident for incident in incidents if incident.grade != FAINT]
    normal_durations_s = {
        ground_truth.video.id: ground_truth.video.scan.covered_s
        for ground_truth in ground_truths
        if not ground_truth.intervals_s
    }
    false_alarms = sum(incident.peak_video_id in normal_durations_s for incident in flagged_incidents)
    normal_s = sum(normal_durations_s.values())
    return Evaluation(
        videos=len(ground_truths),
        labelled_incidents=sum(len(ground_truth.intervals_s) for ground_truth in ground_truths),
        measures=compute_metrics(labeled_scores),
        reviews=reviews,
        found=_count_detected(
            ground_truths, [segment for incident in flagged_incidents for segment in incident.segments]
        ),
        false_alarms=false_alarms,
        normal_s=normal_s,
        false_alarms_a_day=false_alarms * DAY_S / normal_s if normal_s else None,
    )

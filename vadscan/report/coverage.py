"""Per-camera coverage: which parts of a scope were analyzed, and why the others were not."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vadscan.core import interval_sets
from vadscan.core.clock import TimeZone, format_iso
from vadscan.core.interval_sets import Intervals
from vadscan.core.scope import Scope
from vadscan.core.timeline import SegmentsByVideo
from vadscan.core.video import OK, PARTIAL, PRUNED, UNREADABLE, VideoRecord
from vadscan.report.availability import MIN_GAP_S, Interval, RecordingAvailability, find_scope_end
from vadscan.report.signal_loss import BLACK, find_signal_losses
from vadscan.utils.formatting import get_natural_sort_key

MIN_REPORTED_LAG_S = 60.0  # `current_until` is set only if more of the scope than this is excluded.
MAX_TIMESTAMP = 1e12  # in epoch seconds; replaces infinity, because interval sets need finite bounds

SignalLossIntervals = dict[int, list[Interval]]  # black or frozen intervals, by video id


@dataclass
class Problem:
    path: str
    status: str
    detail: str


@dataclass
class CoverageSegment:
    """A gap or signal loss: the file and offset at which it starts, and its times if the file has a clock."""

    path: str
    offset_s: float
    duration_s: float
    started_at: str | None
    ended_at: str | None = None


@dataclass
class Coverage:
    camera: str
    # The next five durations partition `scope_s`, in elapsed seconds. Footage without a clock counts by its duration.
    scope_s: float = 0.0
    looked_at_s: float = 0.0
    black_or_frozen_s: float = 0.0
    not_scanned_s: float = 0.0
    unreadable_s: float = 0.0
    not_recorded_s: float = 0.0
    records_on_motion: bool = False
    silent_since: str | None = None  # when the camera stopped recording
    silent_since_is_guess: bool = False
    stop_is_unknown: bool = False  # The footage has no timestamps, so an outage cannot be detected.
    current_until: str | None = None  # the end of an open-ended scope; the next file may still be being written
    files: int = 0
    scanned_s: float = 0.0
    idle_s: float = 0.0
    skipped_s: float = 0.0
    first: str | None = None
    last: str | None = None
    files_without_clock: int = 0
    files_with_guessed_clock: int = 0
    files_not_scanned: int = 0
    files_missing: int = 0
    files_not_verified: int = 0  # files that left the archive before verification
    visits: dict[str, int] = field(default_factory=dict)  # counts by kind
    visits_unknown_s: float = 0.0  # footage scanned by a version that did not record visits
    left_out: list[str] = field(default_factory=list)  # paths of files whose time is too imprecise for the scope
    problems: list[Problem] = field(default_factory=list)
    gaps: list[CoverageSegment] = field(default_factory=list)
    black: list[CoverageSegment] = field(default_factory=list)
    frozen: list[CoverageSegment] = field(default_factory=list)

    @property
    def gap_s(self) -> float:
        return sum(gap.duration_s for gap in self.gaps)

    @property
    def pause_s(self) -> float:
        """The time between the clips of a motion-triggered camera. It is not a gap, but was not analyzed either."""
        return self.not_recorded_s - self.gap_s if self.records_on_motion else 0.0

    @property
    def unseen_s(self) -> float:
        """The time that should have been analyzed but was not."""
        return self.black_or_frozen_s + self.not_scanned_s + self.unreadable_s + self.gap_s


class ListedPeriod(NamedTuple):
    """The interval, in epoch seconds, in which all files are cataloged: older are pruned, newer not yet listed."""

    start_timestamp: float = -MAX_TIMESTAMP
    end_timestamp: float = MAX_TIMESTAMP


class CameraIntervals(NamedTuple):
    """Arrays of shape (n, 2), in epoch seconds."""

    requested: Intervals
    analyzed: Intervals


def get_problem(video: VideoRecord) -> Problem | None:
    has_failed = video.scan.status in (PARTIAL, UNREADABLE) and not video.is_missing
    return Problem(video.path, video.scan.status, video.scan.detail or "") if has_failed else None


def compute_coverage(
    videos: Iterable[VideoRecord],
    timezone: TimeZone,
    segments_by_video: SegmentsByVideo,
    scope: Scope,
    now: float | None = None,
    listed_period: ListedPeriod = ListedPeriod(),  # noqa: B008 (it is immutable)
) -> list[tuple[Coverage, CameraIntervals]]:
    """Compute the coverage of each camera in `scope`, including cameras that recorded nothing within it."""
    videos_by_camera = defaultdict(list)
    for video in sorted(
        videos, key=lambda video: (video.start.timestamp is None, video.start.timestamp or 0, video.name)
    ):
        videos_by_camera[video.camera].append(video)
    cameras = [
        RecordingAvailability(videos_by_camera[name], segments_by_video, scope, timezone)
        for name in sorted(videos_by_camera, key=get_natural_sort_key)
    ]
    scope_end_timestamp = find_scope_end(cameras, scope, now or time.time())
    calculators = [
        _CoverageCalculator(camera, segments_by_video, scope, scope_end_timestamp, listed_period)
        for camera in cameras
        if any(map(scope.has_camera, camera.videos))
    ]
    return [
        (coverage, calculator.intervals)
        for calculator in calculators
        if (coverage := calculator.coverage).files or coverage.scope_s or coverage.silent_since
    ]


class _CoverageCalculator:
    """Computes one camera's `coverage` and `intervals` within a scope."""

    def __init__(
        self,
        camera: RecordingAvailability,
        segments_by_video: SegmentsByVideo,
        scope: Scope,
        scope_end_timestamp: float,
        listed_period: ListedPeriod,
    ) -> None:
        self._camera, self._segments_by_video, self._listed_period = camera, segments_by_video, listed_period
        self.coverage = coverage = Coverage(
            camera.videos[0].camera, records_on_motion=camera.recording.is_motion_triggered
        )
        retained_videos = [video for video in camera.videos if video.scan.status != PRUNED]
        videos_in_scope = list(filter(camera.is_in_scope, retained_videos))
        self._count_files(coverage, videos_in_scope, list(filter(scope.is_excluded_by_unknown_time, retained_videos)))
        # Footage without a clock counts by its duration, since its position in time is unknown.
        has_window = camera.dated_videos or not coverage.files
        self._window = (
            camera.get_requested_intervals(scope_end_timestamp) if has_window else interval_sets.merge_intervals([])
        )
        self._add_footage_durations(coverage, videos_in_scope)
        self._add_gaps(
            coverage,
            self._partition_window(coverage, self._add_signal_losses(coverage, videos_in_scope)),
            scope_end_timestamp,
        )
        extents = [extent for video in videos_in_scope for extent in camera.extents.get(video.id, ())]
        if len(overlap := interval_sets.intersect_intervals(interval_sets.merge_intervals(extents), self._window)):
            coverage.first, coverage.last = (
                format_iso(overlap[0, 0], camera.timezone),
                format_iso(overlap[-1, 1], camera.timezone),
            )
        if camera.has_stopped(min(scope_end_timestamp, listed_period.end_timestamp)):
            coverage.silent_since = format_iso(camera.end_timestamp, camera.timezone)
            coverage.silent_since_is_guess = camera.is_end_guessed
        coverage.stop_is_unknown = scope_end_timestamp > -math.inf and not camera.has_timestamps
        if len(self._window):
            remainder = scope.intersect_interval(self._window[-1, 1], scope_end_timestamp, camera.timezone)
            if interval_sets.compute_total_length(remainder) > MIN_REPORTED_LAG_S:
                coverage.current_until = format_iso(self._window[-1, 1], camera.timezone)

    def _add_gaps(self, coverage: Coverage, not_recorded: Intervals, scope_end_timestamp: float) -> None:
        """Set `coverage.gaps`. On a motion-triggered camera, only a pause longer than the offline timeout is a gap."""
        recording = self._camera.recording
        if coverage.records_on_motion and len(not_recorded):
            start_timestamp = min(not_recorded[0, 0], recording.intervals[0, 0])
            pauses = interval_sets.subtract_intervals(
                interval_sets.merge_intervals(
                    [(start_timestamp, max(scope_end_timestamp, recording.intervals[-1, 1]))]
                ),
                recording.intervals,
            )
            not_recorded = interval_sets.intersect_intervals(
                not_recorded, pauses[np.diff(pauses).ravel() > recording.offline_timeout_s]
            )
        gaps = (gap for gap in not_recorded[:, None] if interval_sets.compute_total_length(gap) > MIN_GAP_S)
        coverage.gaps = [self._create_segment(*self._camera.locate_gap(gap[0, 0]), gap) for gap in gaps]

    def _create_segment(self, video: VideoRecord, offset_s: float, intervals: Intervals) -> CoverageSegment:
        started_at, ended_at = (
            format_iso(timestamp, self._camera.timezone) for timestamp in (intervals[0, 0], intervals[-1, 1])
        )
        return CoverageSegment(
            video.path, float(offset_s), interval_sets.compute_total_length(intervals), started_at, ended_at
        )

    def _count_files(
        self, coverage: Coverage, videos_in_scope: list[VideoRecord], excluded_videos: list[VideoRecord]
    ) -> None:
        coverage.files = len(videos_in_scope) + len(excluded_videos)
        coverage.left_out = [video.path for video in excluded_videos]
        coverage.files_not_scanned = sum(
            video.id not in self._segments_by_video and video.scan.status != UNREADABLE
            for video in (*videos_in_scope, *excluded_videos)
        )
        # An unreadable file without a clock may contain the requested time.
        for video in (*videos_in_scope, *excluded_videos):
            coverage.files_missing += bool(video.is_missing)
            coverage.files_without_clock += video.start.timestamp is None and video.scan.status != UNREADABLE
            coverage.files_with_guessed_clock += video.is_time_guessed()
            coverage.problems += filter(None, [get_problem(video)])

    def _add_signal_losses(self, coverage: Coverage, videos_in_scope: list[VideoRecord]) -> SignalLossIntervals:
        """Append to `coverage.black` and `coverage.frozen`, and return the loss intervals of dated videos."""
        videos_by_id = {video.id: video for video in self._camera.videos}
        video_ids = {video.id for video in videos_in_scope}
        losses_by_video = defaultdict(list)
        for loss in find_signal_losses(self._camera.videos, self._segments_by_video):
            segments = [segment for segment in loss.segments if segment.video_id in video_ids]
            if not segments:
                continue
            video, loss_segments = (
                videos_by_id[segments[0].video_id],
                coverage.black if loss.kind == BLACK else coverage.frozen,
            )
            if video.start.timestamp is None:
                loss_segments.append(CoverageSegment(video.path, segments[0].start_s, loss.duration_s, None))
                coverage.black_or_frozen_s += loss.duration_s
                coverage.looked_at_s -= loss.duration_s
                continue
            intervals = [self._camera.get_interval(*segment) for segment in segments]
            if len(
                overlap := interval_sets.intersect_intervals(
                    interval_sets.merge_intervals(intervals, MIN_GAP_S), self._window
                )
            ):
                offset_s = segments[0].start_s + (overlap[0, 0] - intervals[0][0]) / video.start.timelapse_factor
                loss_segments.append(self._create_segment(video, offset_s, overlap))
            for segment, interval in zip(segments, intervals, strict=True):
                losses_by_video[segment.video_id].append(interval)
        return dict(losses_by_video)

    def _add_footage_durations(self, coverage: Coverage, videos_in_scope: list[VideoRecord]) -> None:
        """Add the scanned, idle and skipped footage seconds, and all durations of videos without a clock."""
        video_segments = [
            (video, segment) for video in videos_in_scope for segment in self._segments_by_video.get(video.id, ())
        ]
        intervals = [
            self._camera.get_interval(video.id, segment.start_s, segment.end_s)
            if video.start.timestamp is not None
            else (0, 0)
            for video, segment in video_segments
        ]
        for (video, segment), (start_timestamp, end_timestamp), overlap_s in zip(
            video_segments,
            intervals,
            interval_sets.compute_overlap_lengths(self._window, intervals).tolist(),
            strict=True,
        ):
            fraction = overlap_s / (end_timestamp - start_timestamp) if end_timestamp > start_timestamp else 1.0
            coverage.scanned_s += fraction * segment.length_s * self._get_decoded_fraction(video)
            coverage.idle_s, coverage.skipped_s = (
                coverage.idle_s + fraction * segment.idle_s,
                coverage.skipped_s + fraction * segment.skipped_s,
            )
        for video in (video for video in videos_in_scope if video.start.timestamp is None):
            decoded_s = video.scan.covered_s if video.id in self._segments_by_video else 0.0
            remaining_s = max(0.0, video.media.expected_duration_s - decoded_s) * (
                video.scan.status != OK or not decoded_s
            )
            coverage.looked_at_s, coverage.scope_s = (
                coverage.looked_at_s + decoded_s,
                coverage.scope_s + decoded_s + remaining_s,
            )
            if video.scan.status in (PARTIAL, UNREADABLE):
                coverage.unreadable_s += remaining_s
            else:
                coverage.not_scanned_s += remaining_s

    def _get_decoded_fraction(self, video: VideoRecord) -> float:
        """Return the decoded fraction of the stored segments of `video`. The damage's position is not stored."""
        if video.scan.status != PARTIAL:
            return 1.0
        return min(1.0, video.scan.covered_s / sum(segment.length_s for segment in self._segments_by_video[video.id]))

    def _partition_window(self, coverage: Coverage, losses_by_video: SignalLossIntervals) -> Intervals:
        """Assign each instant of the window the best status that any file gives it; return the unrecorded intervals."""
        analyzed, damaged, pending, unreadable = (list[Interval]() for _ in range(4))
        for video in self._camera.dated_videos:
            decoded = []
            for segment in self._segments_by_video.get(video.id, ()):
                decoded_end_s = segment.start_s + segment.length_s * self._get_decoded_fraction(video)
                decoded.append(self._camera.get_interval(video.id, segment.start_s, decoded_end_s))
                if video.scan.status == PARTIAL:
                    damaged.append(self._camera.get_interval(video.id, decoded_end_s, segment.end_s))
            analyzed += (
                interval_sets.subtract_intervals(
                    interval_sets.merge_intervals(decoded), interval_sets.merge_intervals(losses_by_video[video.id])
                ).tolist()
                if video.id in losses_by_video
                else decoded
            )
            if video.scan.status in (PARTIAL, UNREADABLE):
                unreadable += self._camera.extents[video.id]
            else:
                pending += self._camera.extents[video.id]
        signal_losses = [interval for intervals in losses_by_video.values() for interval in intervals]
        # Gaps up to MIN_GAP_S between consecutive files come from rounded timestamps in file names.
        unusable = interval_sets.subtract_intervals(
            interval_sets.merge_intervals(damaged + signal_losses), interval_sets.merge_intervals(analyzed)
        )
        intervals_by_field = {
            "looked_at_s": interval_sets.subtract_intervals(
                interval_sets.merge_intervals(analyzed, MIN_GAP_S), unusable
            ),
            "black_or_frozen_s": interval_sets.merge_intervals(signal_losses, MIN_GAP_S),
            "not_scanned_s": interval_sets.merge_intervals(pending, MIN_GAP_S),
            "unreadable_s": interval_sets.merge_intervals(unreadable, MIN_GAP_S),
        }
        window = self._window
        self.intervals = CameraIntervals(
            window, interval_sets.intersect_intervals(window, intervals_by_field["looked_at_s"])
        )
        coverage.scope_s += interval_sets.compute_total_length(window)
        for field_name, intervals in intervals_by_field.items():
            setattr(
                coverage,
                field_name,
                getattr(coverage, field_name)
                + interval_sets.compute_total_length(interval_sets.intersect_intervals(window, intervals)),
            )
            window = interval_sets.subtract_intervals(window, intervals)
        not_recorded = interval_sets.intersect_intervals(window, interval_sets.merge_intervals([self._listed_period]))
        coverage.not_recorded_s = interval_sets.compute_total_length(not_recorded)
        coverage.not_scanned_s += interval_sets.compute_total_length(window) - coverage.not_recorded_s
        return not_recorded

"""Recording availability per camera: recorded intervals, outage detection, and the intervals that a scope requests."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vadscan.archive.end_times import estimate_end_timestamp
from vadscan.core import interval_sets
from vadscan.core.clock import DAY_S, TimeZone
from vadscan.core.interval_sets import Intervals
from vadscan.core.recording import RecordingPattern
from vadscan.core.scope import Scope
from vadscan.core.timeline import SegmentsByVideo
from vadscan.core.video import CLOCK_RESET, PARTIAL, PRUNED, UNREADABLE, VideoRecord

MIN_GAP_S = 5.0  # A shorter interval without footage is not a gap.
# An open-ended scope that starts within this many seconds of the present extends to the present.
MAX_RECENT_SCOPE_AGE_S = 32 * DAY_S
DEFAULT_FILE_DURATION_S = 3600.0  # assumed for an unreadable file if its camera has no other file
# A guessed timestamp further than this after the camera's previous file is an outlier.
MAX_GUESS_DISTANCE_S = 7 * DAY_S

Interval = tuple[float, float]


class _FileEnd(NamedTuple):
    timestamp: float
    start_timestamp: float
    is_guess: bool
    is_comparable: bool  # whether the timestamp can be compared with other cameras' clocks


class RecordingAvailability:
    """The recording availability of one camera. All timestamps are in epoch seconds."""

    def __init__(
        self, videos: list[VideoRecord], segments_by_video: SegmentsByVideo, scope: Scope, timezone: TimeZone
    ) -> None:
        """`videos` must be in chronological order."""
        self.videos, self.timezone, self._scope = videos, timezone, scope
        # The first sample of a file may count as active without any motion.
        idle_video_ids = {
            video.id
            for video in videos
            if (segments := segments_by_video.get(video.id)) and all(segment.active_count <= 1 for segment in segments)
        }
        self.recording = RecordingPattern.from_videos(videos, idle_video_ids)
        self._clocks = {video.id: clock for video in videos if (clock := video.clock)}
        self.dated_videos = [video for video in videos if video.id in self._clocks]
        self._start_timestamps = [clock.start_timestamp for clock in self._clocks.values()]
        self.extents = {video.id: self._estimate_extent(video) for video in self.dated_videos}
        self._file_ends = self._list_file_ends()
        last_end = max((end for end in self._file_ends if end.start_timestamp < scope.bounds[1]), default=None)
        # The end of the last file that starts before the scope ends.
        self.end_timestamp = last_end.timestamp if last_end else -np.inf
        self.is_end_guessed = bool(last_end and last_end.is_guess)

    def _estimate_extent(self, video: VideoRecord) -> list[Interval]:
        """Return the intervals that `video` covers, or would cover if it were undamaged.

        A damaged file is assumed to be as long as its camera's longest file, but to end when the next file starts.
        """
        intervals = [
            (segment.start_timestamp, segment.end_timestamp) for segment in self._clocks[video.id].list_segments()
        ]
        if video.scan.status not in (PARTIAL, UNREADABLE):
            return intervals
        start_timestamp, end_timestamp = min(intervals)[0], max(end_timestamp for _, end_timestamp in intervals)
        next_starts = self._start_timestamps[
            (index := bisect_right(self._start_timestamps, start_timestamp)) : index + 1
        ]
        estimated_end = start_timestamp + (self.recording.longest_file_s or DEFAULT_FILE_DURATION_S)
        is_duration_known = video.media.expected_duration_s and not (
            next_starts and next_starts[0] <= estimated_end + MIN_GAP_S
        )
        return [
            (
                start_timestamp,
                end_timestamp if is_duration_known else max(end_timestamp, min([estimated_end, *next_starts])),
            )
        ]

    def _list_file_ends(self) -> list[_FileEnd]:
        """Return the file ends in chronological order.

        Guessed timestamps are included, except outliers: one wrong tag must neither hide an outage nor cause a false
        one on another camera.
        """
        ends = []
        for video in self.videos:
            if video.id in self.extents and video.start.source != CLOCK_RESET:
                is_guess = video.is_hour_guessed()
                ends += [
                    _FileEnd(end_timestamp, start_timestamp, is_guess, True)
                    for start_timestamp, end_timestamp in self.extents[video.id]
                ]
            elif video.start.day_timestamp is not None or video.start.source == CLOCK_RESET:
                timestamp = estimate_end_timestamp(video)
                ends.append(
                    _FileEnd(
                        timestamp, video.start.day_timestamp or timestamp, True, video.start.day_timestamp is not None
                    )
                )
        ends.sort()
        plausible_ends = [
            end
            for index, end in enumerate(ends)
            if not (end.is_guess and end.is_comparable)
            or (index and end.start_timestamp - ends[index - 1].timestamp <= MAX_GUESS_DISTANCE_S)
        ]
        return plausible_ends or [end._replace(is_comparable=False) for end in ends]

    @property
    def has_timestamps(self) -> bool:
        return bool(self._file_ends)

    @property
    def reference_timestamp(self) -> float:
        """The latest timestamp at which this camera proves that the recorder ran; other cameras should reach it too."""
        # A date without a time proves only that the day had started.
        timestamps = (
            end.timestamp if self.dated_videos else end.start_timestamp for end in self._file_ends if end.is_comparable
        )
        return max(timestamps, default=-np.inf)

    def get_interval(self, video_id: int, start_s: float, end_s: float) -> Interval:
        clock = self._clocks[video_id]
        return clock.to_timestamp(start_s), clock.to_timestamp(end_s, is_end=True)

    def is_in_scope(self, video: VideoRecord) -> bool:
        if video.id not in self.extents or not self._scope.needs_clock:
            return self._scope.overlaps_video(video)
        return any(
            self._scope.overlaps_interval(start_timestamp, end_timestamp, self.timezone)
            for start_timestamp, end_timestamp in self.extents[video.id]
        )

    def has_stopped(self, timestamp: float) -> bool:
        if not -np.inf < self.end_timestamp < timestamp:
            return False
        is_before_scope = (
            self.end_timestamp <= self._scope.bounds[0] < timestamp and not self.recording.is_motion_triggered
        )
        return bool(is_before_scope or timestamp - self.end_timestamp > self.recording.offline_timeout_s)

    def get_requested_intervals(self, scope_end_timestamp: float) -> Intervals:
        """Return the intervals that the scope requests. An open end excludes a file that may still be being written."""
        since, until = self._scope.since, self._scope.until
        retained_videos = [
            video for video in self.dated_videos if video.scan.status != PRUNED and video.start.source != CLOCK_RESET
        ]
        if since is None and not retained_videos:
            return interval_sets.merge_intervals([])
        start_timestamp = self._clocks[retained_videos[0].id].start_timestamp if since is None else since
        if since is not None and until is not None:
            return self._scope.intersect_interval(start_timestamp, scope_end_timestamp, self.timezone)
        is_current = (
            start_timestamp < self.end_timestamp
            and scope_end_timestamp - self.end_timestamp <= self.recording.write_delay_s
        )
        if is_current and not self.recording.is_motion_triggered:
            scope_end_timestamp = -np.inf
        # A file whose guessed timestamp is an outlier still counts as footage.
        end_timestamp = max((self.extents[video.id][-1][1] for video in retained_videos), default=-np.inf)
        return self._scope.intersect_interval(
            start_timestamp, max(scope_end_timestamp, min(end_timestamp, self._scope.bounds[1])), self.timezone
        )

    def locate_gap(self, timestamp: float) -> tuple[VideoRecord, float]:
        """Return the video and offset at which the footage before a gap ends, or else the start of the first video."""
        if not self.dated_videos:
            return self.videos[0], 0.0
        video = self.dated_videos[max(0, bisect_right(self._start_timestamps, timestamp) - 1)]
        segments = self._clocks[video.id].list_segments()
        return video, max((segment.end_s for segment in segments if segment.start_timestamp <= timestamp), default=0.0)


def find_scope_end(cameras: Sequence[RecordingAvailability], scope: Scope, now: float) -> float:
    """Return the timestamp up to which every camera should have recorded."""
    since, until = scope.bounds
    latest_timestamp = max((camera.reference_timestamp for camera in cameras), default=-np.inf)
    if until < np.inf or since > min(latest_timestamp, now - MAX_RECENT_SCOPE_AGE_S):
        return min(until, now)
    # A single exported clip does not imply that other cameras should have recorded until its end.
    ongoing_cameras = (
        camera for camera in cameras if not (camera.recording.has_short_clips and len(camera.recording.intervals) == 1)
    )
    return min(now, max((camera.reference_timestamp for camera in ongoing_cameras), default=-np.inf))

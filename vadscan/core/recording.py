"""Inferring whether a camera records continuously or only on motion."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

import numpy as np

from vadscan.core import interval_sets
from vadscan.core.clock import DAY_S
from vadscan.core.video import VideoRecord

MIN_CLIP_TIMEOUT_S = 0.8 * DAY_S  # less than a day, because a daily visitor may arrive slightly early


@dataclass(frozen=True)
class RecordingModeConfig:
    """Origin: set by judgment."""

    max_merged_gap_s: float = 10.0  # Files separated by at most this gap form one interval.
    max_clip_s: float = 900.0  # A recorded interval shorter than this counts as a clip.
    min_clip_count: int = 4  # minimum number of intervals to infer motion-triggered recording
    max_recorded_fraction: float = 0.8  # Motion-triggered recording covers less than this fraction of the time.


CONFIG = RecordingModeConfig()


@dataclass(frozen=True)
class RecordingPattern:
    intervals: interval_sets.Intervals  # runs of consecutive files, in epoch seconds
    has_activity: np.ndarray  # per interval; true unless the interval is known to be entirely idle
    longest_file_s: float

    @classmethod
    def from_videos(cls, videos: Iterable[VideoRecord], idle_video_ids: Container[int] = ()) -> RecordingPattern:
        rows = [
            (segment.start_timestamp, segment.end_timestamp, video.id not in idle_video_ids)
            for video in videos
            if (clock := video.clock)
            for segment in clock.list_segments()
        ]
        table = np.reshape(np.array(rows, float), (-1, 3))
        intervals, is_active = table[:, :2], table[:, 2] > 0
        merged_intervals = interval_sets.merge_intervals(intervals, CONFIG.max_merged_gap_s)
        has_activity = (
            interval_sets.compute_overlap_lengths(interval_sets.merge_intervals(intervals[is_active]), merged_intervals)
            > 0
        )
        return cls(merged_intervals, has_activity, float(np.diff(intervals).max(initial=0)))

    @property
    def has_short_clips(self) -> bool:
        return bool(len(self.intervals) and np.median(np.diff(self.intervals)) < CONFIG.max_clip_s)

    @property
    def is_motion_triggered(self) -> bool:
        """Whether short active intervals are the majority by count and by duration, and much time is unrecorded.

        Reconnects also produce short intervals, but those are idle, are a small fraction of the footage, or cover most
        of the time.
        """
        durations_s = np.diff(self.intervals).ravel()
        is_triggered = self.has_activity & (durations_s < CONFIG.max_clip_s)
        return bool(
            len(self.intervals) >= CONFIG.min_clip_count
            and is_triggered.mean() > 0.5
            and durations_s[is_triggered].sum() > 0.5 * durations_s.sum()
            and durations_s.sum() < CONFIG.max_recorded_fraction * np.ptp(self.intervals)
        )

    @property
    def write_delay_s(self) -> float:
        """How far the archive may lag behind the camera, since a file that is being written may not be there yet."""
        return max(CONFIG.max_clip_s, 1.5 * self.longest_file_s)

    @property
    def offline_timeout_s(self) -> float:
        """The time without footage after which the camera counts as offline. One past outage does not extend it."""
        if self.is_motion_triggered:
            starts, ends = self.intervals.T
            gaps_s = np.sort(starts[1:] - ends[:-1])
            return max(MIN_CLIP_TIMEOUT_S, 2 * float(gaps_s[-2]))
        has_only_clips = not len(self.intervals) or np.diff(self.intervals).max() < CONFIG.max_clip_s
        return MIN_CLIP_TIMEOUT_S if has_only_clips else self.write_delay_s

"""Filtering by camera, time interval and hours of the day."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from vadscan.core import interval_sets, weekly_schedule
from vadscan.core.clock import DAY_S, TIME_TOLERANCE_S, UTC_OFFSET_STEP_S, TimeZone, to_local_datetime, to_wall_clock_s
from vadscan.core.timestamps import parse_timestamp
from vadscan.core.video import VideoRecord
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.utils.formatting import normalize_name


def parse_hours(text: str) -> weekly_schedule.DayHours:
    try:
        return weekly_schedule.parse_hours(str(text))
    except ValueError as error:
        raise UsageError(f"--hours: {error}") from None


@dataclass(frozen=True)
class Scope:
    """The cameras (normalized names), timestamps and daily hours (seconds after midnight) to process."""

    cameras: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None
    hours: tuple[int, int] | None = None

    @classmethod
    def from_options(
        cls,
        timezone: TimeZone,
        cameras: Iterable[str],
        since: str | date | None,
        until: str | date | None,
        hours: str | None,
    ) -> Scope:
        since_timestamp = None if since is None else parse_timestamp(since, timezone, option="--since")
        until_timestamp = None if until is None else parse_timestamp(until, timezone, option="--until", is_end=True)
        if since_timestamp is not None and until_timestamp is not None and since_timestamp >= until_timestamp:
            raise UsageError(f"--since {since} is not before --until {until}")
        names = tuple(normalize_name(name) for name in ([cameras] if isinstance(cameras, str) else cameras))
        return cls(names, since_timestamp, until_timestamp, None if hours is None else parse_hours(hours))

    @property
    def needs_clock(self) -> bool:
        return (self.since, self.until, self.hours) != (None, None, None)

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.since is None else self.since, np.inf if self.until is None else self.until

    def check_cameras(self, videos: Iterable[VideoRecord]) -> None:
        known_names = (
            {video.assignment.camera_names for video in videos if not video.is_normal} if self.cameras else set()
        )
        if unknown_names := set(self.cameras) - {normalize_name(name) for names in known_names for name in names}:
            raise VadscanError(
                f"no camera is called {min(unknown_names)!r}; "
                f"there are: {', '.join(sorted({names[0] for names in known_names})[:20])}"
            )

    def get_single_camera(self, videos: Iterable[VideoRecord]) -> str:
        """Return the name of the only camera of `videos` that is in scope, or raise UsageError."""
        names = sorted({video.camera for video in videos if self.has_camera(video)})
        if len(names) != 1:
            raise UsageError(f"give one --camera; there are: {', '.join(names[:20])}")
        return names[0]

    def has_camera(self, video: VideoRecord) -> bool:
        return not self.cameras or any(normalize_name(name) in self.cameras for name in video.assignment.camera_names)

    def contains_offsets(self, video: VideoRecord, offsets_s: np.ndarray) -> np.ndarray:
        """Return a mask of the `offsets_s` that are in scope. Without a clock, only the camera and date count."""
        if self.needs_clock and self.has_camera(video) and (clock := video.clock):
            return self.contains_timestamps(clock.to_timestamps(offsets_s), clock.timezone)
        return np.full(len(offsets_s), self._contains_without_clock(video))

    def _contains_without_clock(self, video: VideoRecord) -> bool:
        """Return whether `video` is in scope by its camera and date. A date is insufficient if `hours` is set."""
        since, until = self.bounds
        is_date_in_scope = (
            video.start.day_timestamp is not None
            and not self.hours
            and since < video.start.day_timestamp + DAY_S
            and video.start.day_timestamp < until
        )
        return self.has_camera(video) and (is_date_in_scope or not self.needs_clock)

    def is_excluded_by_unknown_time(self, video: VideoRecord) -> bool:
        """Return whether `video` is excluded for lack of a start time, though it may cover the requested time."""
        may_overlap = video.start.day_timestamp is None or replace(self, hours=None).overlaps_video(video)
        return (
            video.start.timestamp is None and self.has_camera(video) and may_overlap and not self.overlaps_video(video)
        )

    def contains_offset(self, video: VideoRecord, offset_s: float) -> bool:
        return bool(self.contains_offsets(video, np.array([offset_s]))[0])

    def contains_timestamps(self, timestamps: np.ndarray, timezone: TimeZone) -> np.ndarray:
        since, until = self.bounds
        is_in_scope = (timestamps >= since) & (timestamps < until)
        if self.hours:
            is_in_scope &= weekly_schedule.WeeklySchedule(
                ((weekly_schedule.EVERY_DAY, self.hours),)
            ).contains_timestamps(timestamps, timezone)
        return is_in_scope

    def overlaps_video(self, video: VideoRecord) -> bool:
        if self.needs_clock and self.has_camera(video) and (clock := video.clock):
            return any(
                self.overlaps_interval(segment.start_timestamp, segment.end_timestamp, clock.timezone)
                for segment in clock.list_segments()
            )
        return self._contains_without_clock(video)

    def overlaps_interval(self, start: float, end: float, timezone: TimeZone) -> bool:
        """Return whether any time between the timestamps `start` and `end` is in scope."""
        since, until = self.bounds
        start, end = max(start, since), min(max(end, start + TIME_TOLERANCE_S), until)
        if start >= end or not self.hours:
            return start < end
        probe_timestamps = np.arange(start, min(end, start + 2 * DAY_S), 59.0)
        return bool(
            self.contains_timestamps(np.append(probe_timestamps, max(start, end - TIME_TOLERANCE_S)), timezone).any()
        )

    def overlaps_intervals(self, starts: np.ndarray, ends: np.ndarray, timezone: TimeZone) -> np.ndarray:
        is_in_scope = self.contains_timestamps(starts, timezone) | self.contains_timestamps(ends, timezone)
        for index in np.flatnonzero(
            ~is_in_scope & (ends - starts > 60) & (ends > self.bounds[0]) & (starts < self.bounds[1])
        ):
            is_in_scope[index] = self.overlaps_interval(starts[index], ends[index], timezone)
        return is_in_scope

    def intersect_interval(self, start: float, end: float, timezone: TimeZone) -> interval_sets.Intervals:
        """Return the intervals between the timestamps `start` and `end` that are in scope."""
        start, end = max(start, self.bounds[0]), min(end, self.bounds[1])
        if not self.hours or start >= end:
            return interval_sets.merge_intervals([(start, end)])
        day_starts = np.arange(start // DAY_S - 1, end // DAY_S + 3) * DAY_S
        utc_offsets_s = to_wall_clock_s(day_starts, timezone) - day_starts
        transition_boundaries = day_starts[:-1][np.diff(utc_offsets_s) != 0, None] + np.arange(
            0, DAY_S + 1, UTC_OFFSET_STEP_S
        )
        daily_boundaries = np.add.outer(day_starts, np.subtract.outer(self.hours, np.unique(utc_offsets_s)))
        boundaries = np.unique(
            np.concatenate([[start, end], transition_boundaries.ravel(), daily_boundaries.ravel()]).clip(start, end)
        )
        return interval_sets.merge_intervals(
            np.column_stack([boundaries[:-1], boundaries[1:]])[self.contains_timestamps(boundaries[:-1], timezone)]
        )

    def format_description(self, timezone: TimeZone) -> str:
        parts = [f"camera {name}" for name in self.cameras]
        for label, timestamp in (("since", self.since), ("until", self.until)):
            if timestamp is not None:
                parts.append(f"{label} {to_local_datetime(timestamp, timezone):%Y-%m-%d %H:%M}")
        if self.hours:
            parts.append("hours " + "-".join(f"{seconds // 3600:02}:{seconds // 60 % 60:02}" for seconds in self.hours))
        return ", ".join(parts)

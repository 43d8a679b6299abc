"""Conversions from file offsets to timestamps (epoch seconds) and local time.

A time zone of None means the system time zone when it has no IANA name; the operating system then does the conversion.
"""

import functools
import warnings
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

TimeZone = ZoneInfo | None
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNNAMED_TIMEZONE = "local"
DAY_S = 86_400
UTC_OFFSET_STEP_S = 900  # UTC offsets change only at multiples of 15 minutes.
TIME_TOLERANCE_S = 1e-3  # File offsets are stored with millisecond precision.


def get_system_timezone() -> TimeZone:
    """Return the system time zone, or None if it has no IANA name."""
    import tzlocal

    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            timezone = tzlocal.get_localzone()
        # A time zone loaded from a file has only the file's name as its key.
        return timezone if timezone is ZoneInfo(str(timezone)) else None
    except ZoneInfoNotFoundError, ValueError:  # a POSIX rule such as CET-1CEST, or a copied /etc/localtime
        return None


def get_timezone_name(timezone: TimeZone) -> str:
    return timezone.key if timezone else UNNAMED_TIMEZONE


@functools.cache
def load_timezone(name: str) -> TimeZone:
    return None if name == UNNAMED_TIMEZONE else ZoneInfo(name)


def to_local_datetime(timestamp: float, timezone: TimeZone) -> datetime:
    """Convert `timestamp` to a datetime in `timezone`.

    Avoids `datetime.fromtimestamp`, which on Windows rejects the dates of a camera whose clock was never set.
    """
    return (EPOCH + timedelta(seconds=timestamp)).astimezone(timezone)


def format_iso(timestamp: float, timezone: TimeZone, timespec: str = "seconds") -> str:
    return to_local_datetime(timestamp, timezone).isoformat(timespec=timespec)


def to_wall_clock_s(timestamps: np.ndarray, timezone: TimeZone) -> np.ndarray:
    """Convert `timestamps` to wall-clock seconds since 1970-01-01 00:00 local time in `timezone`."""
    steps, step_indexes = np.unique(timestamps // UTC_OFFSET_STEP_S, return_inverse=True)
    utc_offsets = (
        to_local_datetime(step * UTC_OFFSET_STEP_S, timezone).utcoffset() or timedelta() for step in steps.tolist()
    )
    return timestamps + np.array([offset.total_seconds() for offset in utc_offsets], int)[step_indexes]


class Discontinuity(NamedTuple):
    """A jump in a file's timestamps. Offsets measure recorded footage, so they are continuous across it."""

    offset_s: float
    shift_s: float  # cumulative size of all jumps up to and including this one


class ClockSegment(NamedTuple):
    """A part of a file without discontinuities, as timestamps and as file offsets."""

    start_timestamp: float
    end_timestamp: float
    start_s: float
    end_s: float

    def clip_to_interval(self, since: float, until: float) -> ClockSegment | None:
        """Return the part between the timestamps `since` and `until`, or None if it is empty."""
        start_timestamp, end_timestamp = max(self.start_timestamp, since), min(self.end_timestamp, until)
        if start_timestamp >= end_timestamp:
            return None
        rate = (self.end_s - self.start_s) / (self.end_timestamp - self.start_timestamp)
        return ClockSegment(
            start_timestamp,
            end_timestamp,
            self.start_s + (start_timestamp - self.start_timestamp) * rate,
            self.end_s - (self.end_timestamp - end_timestamp) * rate,
        )


class Clock(NamedTuple):
    """The mapping from one file's offsets to timestamps."""

    start_timestamp: float
    timezone: TimeZone
    length_s: float
    discontinuities: tuple[Discontinuity, ...] = ()
    timelapse_factor: float = 1.0  # real seconds per second of footage; above 1 in a time-lapse

    def to_timestamps(self, offsets_s: np.ndarray) -> np.ndarray:
        if not self.discontinuities:
            return self.start_timestamp + self.timelapse_factor * offsets_s
        starts_s, shifts_s = np.array([(-np.inf, 0.0), *self.discontinuities]).T
        return (
            self.start_timestamp
            + self.timelapse_factor * offsets_s
            + shifts_s[np.searchsorted(starts_s, offsets_s + TIME_TOLERANCE_S) - 1]
        )

    def to_timestamp(self, offset_s: float, *, is_end: bool = False) -> float:
        """Convert `offset_s`. With `is_end`, an offset at a discontinuity belongs to the preceding segment."""
        backoff_s = 2 * TIME_TOLERANCE_S * is_end
        return (
            float(self.to_timestamps(np.array(offset_s - backoff_s))) + backoff_s
            if self.discontinuities
            else self.start_timestamp + self.timelapse_factor * offset_s
        )

    def format_iso(self, offset_s: float, timespec: str = "seconds", *, is_end: bool = False) -> str:
        return format_iso(round(self.to_timestamp(offset_s, is_end=is_end), 4), self.timezone, timespec)

    def list_segments(self) -> list[ClockSegment]:
        if not self.discontinuities:  # fast path: a month of footage can have 100,000 such files
            return [
                ClockSegment(
                    self.start_timestamp,
                    self.start_timestamp + self.timelapse_factor * self.length_s,
                    0.0,
                    self.length_s,
                )
            ]
        ends_s = [*(offset_s for offset_s, _ in self.discontinuities), self.length_s]
        return [
            ClockSegment(
                self.start_timestamp + self.timelapse_factor * start_s + shift_s,
                self.start_timestamp + self.timelapse_factor * end_s + shift_s,
                start_s,
                end_s,
            )
            for (start_s, shift_s), end_s in zip([(0.0, 0.0), *self.discontinuities], ends_s, strict=True)
        ]

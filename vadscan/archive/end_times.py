"""Estimate the end time of a video, including one without a reliable clock."""

from vadscan.archive.start_times import MIN_VALID_TIMESTAMP
from vadscan.core.clock import DAY_S
from vadscan.core.video import CLOCK_RESET, VideoRecord


def estimate_end_timestamp(video: VideoRecord) -> float:
    """Return the end in epoch seconds, from the file system's times if the date is unknown or the clock was reset."""
    if video.start.source == CLOCK_RESET:
        return (
            max(video.file.mtime_ns, video.file.ctime_ns if video.file.mtime_ns / 1e9 < MIN_VALID_TIMESTAMP else 0)
            / 1e9
        )
    if clock := video.clock:
        return max(segment.end_timestamp for segment in clock.list_segments())
    return video.file.mtime_ns / 1e9 if video.start.day_timestamp is None else video.start.day_timestamp + DAY_S

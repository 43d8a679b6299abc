"""Resolve the start times of one camera's files, checking each name against duration, mtime and neighbors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise, zip_longest
from zoneinfo import ZoneInfo

from vadscan.archive.file_groups import ArchiveFile
from vadscan.archive.path_timestamps import (
    DATE_PRECISION,
    DAY_FIRST,
    HOUR_PRECISION,
    MINUTE_PRECISION,
    MONTH_FIRST,
    UNAMBIGUOUS_ORDER,
    YEAR_FIRST,
    ParsedTimestamp,
)
from vadscan.archive.timezone_names import resolve_timezone
from vadscan.config.settings import DEFAULT_CAMERA_SETTINGS, CameraSettings
from vadscan.core.clock import DAY_S, TimeZone, get_timezone_name, to_local_datetime
from vadscan.core.video import CLOCK_RESET, END_IN_NAME, MAYBE_END_IN_NAME, StartTime, VideoRecord
from vadscan.utils.formatting import get_natural_sort_key

# Values of `StartTime.source`.
SOURCE_NAME = "name"
SOURCE_STREAM = "stream"
SOURCE_DATE = "date"
SOURCE_TAGS = "guessed: the file's tags"
SOURCE_TIMELAPSE = "guessed: a time-lapse"
MIN_VALID_YEAR = 2002  # an earlier year indicates an unset clock
MIN_CLOCK_RESET_S = 180 * DAY_S  # min backward jump of a clock reset, in seconds
MIN_VALID_TIMESTAMP = datetime(MIN_VALID_YEAR, 1, 1, tzinfo=UTC).timestamp()

StartTimes = dict[ArchiveFile, StartTime]


@dataclass(frozen=True)
class StartTimeConfig:
    """Origin: set by judgment."""

    mtime_tolerance_s: int = 900  # max seconds between a recording's end and an mtime that confirms it
    name_time_tolerance_s: float = 1.5  # rounding error of times in file names, in seconds
    min_informative_duration_s: float = 5.0  # seconds; a shorter file's start cannot be distinguished from its end
    min_timelapse_factor: float = 5.0  # min wall-clock seconds per second of video in a time-lapse


CONFIG = StartTimeConfig()


def resolve_start_times(
    files: Sequence[ArchiveFile], timezone: TimeZone, camera_settings: CameraSettings = DEFAULT_CAMERA_SETTINGS
) -> StartTimes:
    """Return the start time of each of `files`.

    Times are displayed in `timezone`. The camera's clock is in that zone too, unless `camera_settings` has another.
    """
    camera_timezone = ZoneInfo(camera_settings.timezone) if camera_settings.timezone else timezone
    _discard_counters(files)
    order, is_order_certain = _infer_date_order([file for file in files if file.parsed_path.time], camera_timezone)
    starts = {file: _find_initial_start(file, order, is_order_certain, camera_timezone) for file in files}
    name_timed_files = sorted(
        (file for file in files if starts[file].source == SOURCE_NAME), key=lambda file: _get_timestamp(starts[file])
    )
    starts |= _chain_directory_times({file: starts[file] for file in name_timed_files})
    starts |= _correct_end_times({file: starts[file] for file in name_timed_files})
    starts |= _detect_timelapse({file: starts[file] for file in name_timed_files})
    starts |= _detect_clock_resets(starts, camera_timezone)
    timezone_name = get_timezone_name(timezone)
    return {
        file: start._replace(
            timestamp=None if start.timestamp is None else start.timestamp + camera_settings.clock_offset_s,
            timezone_name=timezone_name,
        )
        for file, start in starts.items()
    }


def _get_timestamp(start: StartTime) -> float:
    return start.timestamp or 0.0


def _get_duration_s(file: ArchiveFile) -> float:
    return file.video.media.expected_duration_s


def _get_mtime(video: VideoRecord) -> float:
    return video.file.mtime_ns / 1e9


def _discard_counters(files: Sequence[ArchiveFile]) -> None:
    """Discard parsed times and UTC offsets that are really sequence numbers.

    For example, 000001 and 000002 are not times, and -0100 between -0099 and -0101 is not a UTC offset.
    """
    candidates = sorted(
        (file for file in files if file.parsed_path.time and file.parsed_path.time.is_possible_counter),
        key=lambda file: file.approximate_start or 0,
    )
    steps = [
        ((next_file.approximate_start or 0) - (file.approximate_start or 0), file)
        for file, next_file in pairwise(candidates)
    ]
    counter_step_count = sum(
        step_s in (1, 60) and step_s < file.video.media.expected_duration_s - CONFIG.name_time_tolerance_s
        for step_s, file in steps
    )
    has_counter_suffix = 2 * sum(bool(re.fullmatch(r"\d{4}", file.parsed_path.suffix)) for file in files) > len(files)
    for file in files:
        if not (time := file.parsed_path.time):
            continue
        if time.is_possible_counter and 2 * counter_step_count > len(steps):
            starts = {order: start.replace(hour=0, minute=0, second=0) for order, start in time.starts.items()}
            file.parsed_path = replace(file.parsed_path, time=ParsedTimestamp(starts, DATE_PRECISION))
        elif has_counter_suffix:
            starts = {
                order: start.replace(tzinfo=start.tzinfo if start.tzinfo is UTC else None)
                for order, start in time.starts.items()
            }
            file.parsed_path = replace(file.parsed_path, time=replace(time, starts=starts))


def _infer_date_order(files: Sequence[ArchiveFile], timezone: TimeZone) -> tuple[str, bool]:
    """Return the camera's date field order, and whether it is certain."""
    times = [(file.parsed_path.time, file.video) for file in files if file.parsed_path.time]
    if not (ambiguous_times := [time for time, _ in times if UNAMBIGUOUS_ORDER not in time.starts]):
        return UNAMBIGUOUS_ORDER, True
    is_american = ambiguous_times[0].has_meridiem or get_timezone_name(timezone).startswith(("America/", "US/"))
    orders = [YEAR_FIRST, *((MONTH_FIRST, DAY_FIRST) if is_american else (DAY_FIRST, MONTH_FIRST))]
    if not (orders := [order for order in orders if all(order in time.starts for time in ambiguous_times)]):
        return DAY_FIRST, False

    def compute_cost(order: str) -> tuple[int, int, float]:
        """Return (files modified before their start, files with no mtime or tag near it, range in days)."""
        starts = [time.starts.get(order, time.starts.get(UNAMBIGUOUS_ORDER)) for time, _ in times]
        timestamps = [start.replace(tzinfo=UTC).timestamp() for start in starts if start]
        pairs = list(zip(timestamps, (video for _, video in times), strict=True))
        early_count = sum(_get_mtime(video) < timestamp - DAY_S for timestamp, video in pairs)
        far_count = sum(
            all(
                abs(file_timestamp - timestamp) > 2 * DAY_S
                for file_timestamp in (_get_mtime(video), video.media.creation_timestamp or 0)
            )
            for timestamp, video in pairs
        )
        return early_count, far_count, (max(timestamps) - min(timestamps)) // DAY_S

    costs = {order: compute_cost(order) for order in orders}
    best_order, *other_orders = sorted(orders, key=costs.__getitem__)
    days = {next(iter(time.starts.values())).date() for time, _ in times}
    is_compact = len(days) >= 3 and all(
        10 * costs[best_order][2] < costs[other_order][2] for other_order in other_orders
    )
    return best_order, is_compact or all(costs[best_order][:2] < costs[other_order][:2] for other_order in other_orders)


def _find_initial_start(file: ArchiveFile, order: str, is_order_certain: bool, timezone: TimeZone) -> StartTime:
    """Return the start of one file from the best available source: its path, its stream's clock, or its tags."""
    video, media, time = file.video, file.video.media, file.parsed_path.time
    path_time = time and (time.starts.get(order) or next(iter(time.starts.values())))
    if (
        time
        and path_time
        and time.precision >= (HOUR_PRECISION if media.wall_clock_timestamp is None else MINUTE_PRECISION)
        and not _has_only_hour_directory(file)
    ):
        is_end = file.parsed_path.is_end_time
        start = _to_start_time(video, path_time, time.timezone_name, timezone, SOURCE_NAME, is_end=is_end)
        if time.precision == HOUR_PRECISION or (
            time.is_possible_counter and (time.precision == MINUTE_PRECISION or path_time.hour == path_time.minute == 0)
        ):
            start = start._replace(source="guessed: the name may hold a counter")
    elif media.wall_clock_timestamp is not None:
        wall_time = datetime.fromtimestamp(media.wall_clock_timestamp, UTC).replace(tzinfo=None)
        start = _to_start_time(video, wall_time, "", timezone, SOURCE_STREAM)
    elif path_time:
        day_start = path_time.replace(hour=0, tzinfo=path_time.tzinfo or timezone).timestamp()
        start = _find_start_within_day(video, day_start)
    elif media.creation_timestamp:  # The tag may hold the end of the recording, or the day of an export.
        start = StartTime(media.creation_timestamp, SOURCE_TAGS)
    else:
        start = StartTime()
    is_date_ambiguous = time and not is_order_certain and len(set(time.starts.values())) > 1
    if is_date_ambiguous and start.source in (SOURCE_NAME, SOURCE_DATE):
        return start._replace(source="guessed: day and month may be the other way round")
    return start


def _has_only_hour_directory(file: ArchiveFile) -> bool:
    """Return whether the only time is an hour directory, which does not give the start within that hour."""
    time = file.parsed_path.time
    return bool(time and time.precision == HOUR_PRECISION and not file.parsed_path.has_time_in_name)


def _to_start_time(
    video: VideoRecord, time: datetime, timezone_name: str, timezone: TimeZone, source: str, *, is_end: bool = False
) -> StartTime:
    """Convert `time`, which is the end of `video` if `is_end`. A guessed time zone or UTC offset replaces `source`."""
    duration_s, guess = video.media.expected_duration_s, None
    if timezone_name:
        named_timezone, is_guess = resolve_timezone(timezone_name, time, timezone)
        time = time.replace(tzinfo=named_timezone)
        guess = f"guessed: several zones are called {timezone_name}" if is_guess else None
    if time.tzinfo:
        timestamp = time.timestamp()
    else:
        timestamp, is_guess = resolve_local_time(time, timezone, _get_mtime(video), 0 if is_end else duration_s)
        guess = "guessed: the clocks changed in this hour" if is_guess else None
    return StartTime(timestamp - duration_s * is_end, guess or source)


def resolve_local_time(wall_time: datetime, timezone: TimeZone, mtime: float, duration_s: float) -> tuple[float, bool]:
    """Return `wall_time` in epoch seconds, and whether a daylight saving transition makes it a guess."""
    first, second = (wall_time.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1))
    if first == second:
        return first, False
    # The local time is ambiguous or nonexistent. The mtime may identify the right candidate.
    consistent_starts = [
        start for start in (first, second) if abs(start + duration_s - mtime) < CONFIG.mtime_tolerance_s
    ]
    return (consistent_starts[0], False) if len(consistent_starts) == 1 else (first, True)


def _find_start_within_day(video: VideoRecord, day_start: float) -> StartTime:
    """Return the start from the creation tag or mtime if it is on the day at `day_start`, or else only the date."""
    media = video.media
    if media.creation_timestamp and 0 <= media.creation_timestamp - day_start < DAY_S:
        return StartTime(media.creation_timestamp, SOURCE_TAGS)
    if 0 <= (timestamp := _get_mtime(video) - media.expected_duration_s) - day_start < DAY_S:
        return StartTime(timestamp, "guessed: the file's date")
    return StartTime(source=SOURCE_DATE, day_timestamp=day_start)


def _chain_directory_times(starts: StartTimes) -> StartTimes:
    """Return the corrections that make files that share their directory's timestamp consecutive, in name order."""
    corrections, ends_by_timestamp = {}, dict[float, float]()
    for file in sorted(
        (file for file in starts if not file.parsed_path.has_time_in_name),
        key=lambda file: get_natural_sort_key(file.video.name),
    ):
        timestamp = _get_timestamp(starts[file])
        if timestamp in ends_by_timestamp:
            corrections[file] = starts[file]._replace(
                timestamp=ends_by_timestamp[timestamp], source="guessed: it follows the other files of its folder"
            )
        ends_by_timestamp[timestamp] = ends_by_timestamp.get(timestamp, timestamp) + _get_duration_s(file)
    return corrections


def _correct_end_times(starts: StartTimes) -> StartTimes:
    """Return the corrections for names that contain the end time. `starts` is in chronological order.

    Such a time follows the previous name's by the file's own duration, and is close to the file's mtime.
    """
    timestamps = {
        file: _get_timestamp(start)
        for file, start in starts.items()
        if start.source == SOURCE_NAME
        and not file.parsed_path.is_end_time
        and not _get_named_duration_s(file)
        and _get_duration_s(file)
    }
    votes = 0
    for previous, file in pairwise(timestamps):
        step_s = timestamps[file] - timestamps[previous]
        errors_s = [abs(step_s - _get_duration_s(candidate)) for candidate in (previous, file)]
        if min(errors_s) <= CONFIG.name_time_tolerance_s < max(errors_s) - CONFIG.name_time_tolerance_s:
            votes += 1 if errors_s[1] < errors_s[0] else -1
    informative = [
        (file.video, timestamp)
        for file, timestamp in timestamps.items()
        if _get_duration_s(file) >= CONFIG.min_informative_duration_s
    ]
    mtime_vote_count = sum(
        -2 <= _get_mtime(video) - timestamp < min(video.media.expected_duration_s - 3, 60)
        for video, timestamp in informative
    )
    tag_vote_count = sum(
        abs(video.media.creation_timestamp + video.media.expected_duration_s - timestamp) <= 2
        for video, timestamp in informative
        if video.media.creation_timestamp
    )
    # Download tools set the mtime to the time in the name, whether that is the start or the end.
    exact_mtime_count = sum(_get_mtime(video) == timestamp for video, timestamp in informative)
    is_end_time = votes > 0 or (
        not votes and 2 * max(tag_vote_count, mtime_vote_count - exact_mtime_count) > len(informative)
    )
    # Among many event clips, a few may fit by chance.
    if is_end_time and not 0 < votes < len(timestamps) / 10:
        return {
            file: starts[file]._replace(timestamp=timestamp - _get_duration_s(file), source=END_IN_NAME)
            for file, timestamp in timestamps.items()
        }
    if not votes and 2 * exact_mtime_count > len(informative):
        return {file: starts[file]._replace(source=MAYBE_END_IN_NAME) for file in timestamps}
    return {}


def _get_named_duration_s(file: ArchiveFile) -> float | None:
    """Return the wall-clock duration of `file`, if its name has both a start time and an end time."""
    return file.parsed_path.time.duration_s if file.parsed_path.time else None


def _detect_timelapse(starts: StartTimes) -> StartTimes:
    """Return the corrections for files that cover far more wall-clock time than their duration.

    That time extends to the end time in the name, or to the next file's start if the mtime or a time-lapse marker in
    the name supports it. `starts` is in chronological order.
    """
    files, corrections = list(starts), {}
    for file, next_file in zip_longest(files, files[1:]):
        start, duration_s, wall_duration_s = starts[file], _get_duration_s(file), _get_named_duration_s(file)
        has_marker = file.parsed_path.has_timelapse_marker
        if not wall_duration_s and next_file:
            next_timestamp = _get_timestamp(starts[next_file])
            if has_marker or abs(_get_mtime(file.video) - next_timestamp) <= 2 * CONFIG.min_informative_duration_s:
                wall_duration_s = next_timestamp - _get_timestamp(start)
        if (
            wall_duration_s
            and duration_s
            and wall_duration_s >= CONFIG.min_timelapse_factor * duration_s + 60
            and not file.video.media.discontinuities
        ):
            corrections[file] = start._replace(source=SOURCE_TIMELAPSE, timelapse_factor=wall_duration_s / duration_s)
        elif has_marker:
            corrections[file] = start._replace(source=SOURCE_TIMELAPSE)
    if len(files) > 1 and not _get_named_duration_s(files[-1]):
        previous, last = (corrections.get(file, starts[file]) for file in files[-2:])
        if last.timelapse_factor == 1 < previous.timelapse_factor:
            corrections[files[-1]] = last._replace(source=previous.source, timelapse_factor=previous.timelapse_factor)
    return corrections


def _detect_clock_resets(starts: StartTimes, timezone: TimeZone) -> StartTimes:
    """Return the corrections for a clock that restarted on 1 January of a long-past year, as after a power failure."""
    timestamps = {file: start.timestamp for file, start in starts.items() if start.timestamp is not None}
    first_valid_timestamp = min(
        (
            timestamp
            for file, timestamp in timestamps.items()
            if timestamp >= MIN_VALID_TIMESTAMP
            and abs(_get_mtime(file.video) - _get_duration_s(file) - timestamp) <= CONFIG.mtime_tolerance_s
        ),
        default=None,
    )
    latest_timestamp, corrections = max(timestamps.values(), default=0.0), {}
    for file, timestamp in timestamps.items():
        if timestamp >= max(latest_timestamp - MIN_CLOCK_RESET_S, MIN_VALID_TIMESTAMP):
            continue
        time, mtime = to_local_datetime(timestamp, timezone), _get_mtime(file.video)
        is_new_year = (time.month == 1 and time.day <= 7) or (time.month, time.day) == (12, 31)
        is_written_later = (
            first_valid_timestamp is not None and timestamp + MIN_CLOCK_RESET_S < first_valid_timestamp < mtime
        )
        if time.year < MIN_VALID_YEAR or (
            is_new_year and (is_written_later or timestamp < latest_timestamp - 2 * 365 * DAY_S)
        ):
            corrections[file] = starts[file]._replace(
                timestamp=mtime - _get_duration_s(file) if is_written_later else timestamp, source=CLOCK_RESET
            )
    return corrections

"""Parse the camera and the start time from a file's path."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from vadscan.archive.path_timestamps import (
    DATE_PRECISION,
    MONTH_REGEX,
    SECOND_PRECISION,
    UNAMBIGUOUS_ORDER,
    ParsedTimestamp,
    find_timestamp,
    strip_timestamp,
)
from vadscan.archive.recorders import load_recorder_config
from vadscan.archive.timezone_names import match_timezone_name
from vadscan.config.settings import PathPattern
from vadscan.core.timestamps import parse_utc_offset
from vadscan.utils.errors import VadscanError
from vadscan.utils.formatting import escape_control_characters

DATE_DIRECTORY_PATTERN = re.compile(
    rf"(?i)(19|20)\d\d([-_.]?\d\d){{0,5}}(am|pm)?|(19|20)\d\d[-_. ]{MONTH_REGEX}|{MONTH_REGEX}[-_. ](19|20)\d\d"
)
# These directories are time levels only below a date directory.
TIME_DIRECTORY_PATTERN = re.compile(
    rf"(?i)\d{{1,2}}([-_.:]?\d\d){{0,2}} ?(h|hour|am|pm)?|am|pm|{MONTH_REGEX}|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
DATETIME_FIELDS = ("year", "month", "day", "hour", "minute", "second")
SEPARATORS = "-_.,~@ ()[]"


@dataclass(frozen=True)
class ParsedPath:
    directory: str  # relative to the archive root; the camera's parent if a layout captures the camera
    prefix: str = ""  # the file name's text before the timestamp, or the camera that a layout captures
    suffix: str = ""
    time: ParsedTimestamp | None = None
    has_time_in_name: bool = False  # False if the whole timestamp is in directory names
    has_explicit_camera: bool = False
    is_end_time: bool = False
    has_timelapse_marker: bool = False


def parse_path(root: str, name: str, user_layouts: Sequence[PathPattern]) -> ParsedPath:
    """Parse the file `name`, relative to `root`. The date may also come from the directories of `root`."""
    root, name = (unicodedata.normalize("NFC", escape_control_characters(text)) for text in (root.rstrip("/"), name))
    path = f"{root}/{name}"
    stem = re.sub(r"\.[^./]{1,5}$", "", path)
    is_timelapse = bool(re.search(r"(?i)time[-_ ]?lapse", name))
    for layout in (*user_layouts, *load_recorder_config().layouts):
        if match := layout.pattern.search(path):
            groups = {key: text for key, text in match.groupdict().items() if text}
            camera = groups.pop("camera", "").strip("/")
            parent_path = path[len(root) + 1 : match.start("camera")] if camera else name
            with suppress(ValueError, OverflowError, OSError):  # An invalid date means that the layout does not match.
                time = _parse_layout_time(groups, layout, stem)
                flags = (True, bool(camera), layout.holds == "end", is_timelapse)
                return ParsedPath(get_camera_directory(parent_path), camera, "", time, *flags)
    name_index, time = stem.rfind("/") + 1, find_timestamp(stem)
    if time and time.end_index <= len(root) and get_camera_directory(f"{root.rpartition('/')[2]}/"):
        time = None  # The date in /backup-2026-03-14 is that of the backup, not of the footage.
    if not time or time.end_index <= name_index:
        return ParsedPath(get_camera_directory(name), time=time, has_timelapse_marker=is_timelapse)
    prefix = stem[name_index : time.start_index].rstrip(SEPARATORS[:-4] + "([")
    suffix = stem[time.end_index :].strip(SEPARATORS)
    return ParsedPath(
        get_camera_directory(name),
        prefix.removesuffix("_00"),
        suffix,
        time,
        has_time_in_name=True,
        has_timelapse_marker=is_timelapse,
    )


def _parse_layout_time(groups: dict[str, str], layout: PathPattern, stem: str) -> ParsedTimestamp | None:
    """Build the timestamp from a layout's regex `groups`. Without a full date, `stem` supplies the other fields."""
    if "epoch" in groups or "epoch_ms" in groups:
        timestamp = int(groups.get("epoch", 0)) + int(groups.get("epoch_ms", 0)) / 1000
        return ParsedTimestamp({UNAMBIGUOUS_ORDER: datetime.fromtimestamp(timestamp, UTC)}, SECOND_PRECISION)
    fields: dict[str, Any] = {name: int(groups[name]) for name in DATETIME_FIELDS if name in groups}
    if fields.get("year", 100) < 100:
        fields["year"] += 2000
    if fields.keys() >= {"year", "month", "day"}:
        time = ParsedTimestamp({UNAMBIGUOUS_ORDER: datetime(**fields)}, DATE_PRECISION)
    elif path_time := find_timestamp(stem):
        time = path_time
    else:
        return None
    starts = {order: start if start.tzinfo else start.replace(**fields) for order, start in time.starts.items()}
    time = replace(time, starts=starts, precision=SECOND_PRECISION if "hour" in fields else time.precision)
    if offset_text := groups.get("utc_offset"):
        timezone_name, end_index = match_timezone_name(offset_text, 0)
        if end_index == len(offset_text) and timezone_name != "UTC":
            return replace(time, timezone_name=timezone_name)
        try:
            offset = parse_utc_offset(offset_text)
        except ValueError as error:
            raise VadscanError(f"layouts: the group utc_offset in {stem}: {error}") from None
    elif layout.clock == "utc" and not time.timezone_name:
        offset = UTC
    else:
        return time
    starts = {order: start.replace(tzinfo=start.tzinfo or offset) for order, start in starts.items()}
    return replace(time, starts=starts, timezone_name="")


def get_camera_directory(name: str) -> str:
    """Return the directory of `name` without its time and storage levels; empty for the archive's top level."""
    return _strip_non_camera_levels(name.rpartition("/")[0])


@functools.lru_cache(maxsize=10_000)
def _strip_non_camera_levels(directory: str) -> str:
    camera_levels, is_below_date = [], False
    levels = directory.split("/")
    for index, level in enumerate(levels):
        # In 14/03/2026, the day and month levels precede the year.
        is_before_year = re.match(r"\d\d?(/\d\d?)?/(19|20)\d\d(/|$)", "/".join(levels[index:])) and re.search(
            r"(^|/)\d\d?/\d\d?/(19|20)\d\d(?!/\d\d/\d\d(/|$))(/|$)", directory
        )
        stripped_level = "" if DATE_DIRECTORY_PATTERN.fullmatch(level) or is_before_year else strip_timestamp(level)
        if stripped_level != level:
            is_below_date = True
        elif (
            is_below_date and TIME_DIRECTORY_PATTERN.fullmatch(level)
        ) or load_recorder_config().storage_folders.fullmatch(level):
            continue
        else:
            is_below_date = False
        if stripped_level:
            camera_levels.append(stripped_level)
    return "/".join(camera_levels)

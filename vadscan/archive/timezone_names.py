"""Parse time zone names in file names, such as PDT or Europe_Berlin."""

import functools
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from vadscan.core.clock import TimeZone

TIMEZONE_PATTERN = re.compile(
    r"[-_ (\[]*(?:(?P<area>Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)[-_. ][-\w. ]+"
    r"|(?P<short>[zZ]|utc|gmt|[A-Z]{1,4}[TCK])(?![A-Za-z])[)\]]?)"
)
MIN_AGREEMENT_FRACTION = 0.8  # of the time zones that use an abbreviation, for it to be unambiguous


def _normalize_timezone_name(name: str) -> str:
    return re.sub(r"[\W_]", "/", name).lower()


@functools.cache
def _load_iana_names() -> dict[str, str]:
    return {_normalize_timezone_name(name): name for name in available_timezones()}


@functools.cache
def _count_offsets_by_abbreviation() -> dict[str, Counter[timedelta]]:
    offsets = defaultdict[str, Counter[timedelta]](Counter)
    for name in available_timezones():
        for month in (1, 7):
            sample_time = datetime(datetime.now().year, month, 15, tzinfo=ZoneInfo(name))
            offsets[sample_time.tzname() or ""][sample_time.utcoffset() or timedelta()] += 1
    return dict(offsets)


def match_timezone_name(path: str, index: int) -> tuple[str, int]:
    """Return the time zone name at `index` of `path` and its end index, or ("", index) if there is none."""
    if not (match := TIMEZONE_PATTERN.match(path, index)):
        return "", index
    if abbreviation := (match["short"] or "").upper():
        if abbreviation == "Z":  # A Z that is not adjacent to the time may be a camera's letter.
            return ("UTC", match.end()) if match.start("short") == index else ("", index)
        return (
            (abbreviation, match.end())
            if abbreviation == "UTC" or abbreviation in _count_offsets_by_abbreviation()
            else ("", index)
        )
    start_index = match.start("area")
    end_indexes = (
        end_index
        for end_index in range(match.end(), start_index, -1)
        if _normalize_timezone_name(path[start_index:end_index]) in _load_iana_names()
    )
    return next(
        (
            (_load_iana_names()[_normalize_timezone_name(path[start_index:end_index])], end_index)
            for end_index in end_indexes
        ),
        ("", index),
    )


def resolve_timezone(name: str, wall_time: datetime, camera_timezone: TimeZone) -> tuple[tzinfo, bool]:
    """Return the time zone that `name` denotes at `wall_time`, and whether it is a guess.

    Abbreviations can be ambiguous: CST is used in both Chicago and China.
    """
    if name == "UTC" or "/" in name:
        return UTC if name == "UTC" else ZoneInfo(name), False
    for fold in (0, 1):
        local_time = (
            wall_time.replace(tzinfo=camera_timezone, fold=fold)
            if camera_timezone
            else wall_time.replace(fold=fold).astimezone()
        )
        if local_time.tzname() == name:
            return timezone(local_time.utcoffset() or timedelta()), False
    ((offset, timezone_count),) = _count_offsets_by_abbreviation()[name].most_common(1)
    return timezone(offset), timezone_count < MIN_AGREEMENT_FRACTION * _count_offsets_by_abbreviation()[name].total()

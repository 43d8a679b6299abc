"""Formatting, parsing and hashing of numbers, durations and names."""

import functools
import hashlib
import re
import unicodedata
from datetime import date, timedelta

from vadscan.utils.errors import UsageError

CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
DECIMAL = r"(?:\d{1,12}(?:[.,]\d+)?|[.,]\d+)(?:[eE][+-]?\d{1,2})?"
DURATION_TERM = rf"({DECIMAL}) ?([a-z]+)(?:\.?(?:,? and |,? |,|$))?"
UNIT_ABBREVIATIONS = {  # the largest first
    "year": "y yr yrs",
    "month": "mo mos mth mths",
    "week": "w wk wks",
    "day": "d",
    "hour": "h hr hrs",
    "minute": "m min mins",
    "second": "s sec secs",
    "millisecond": "ms",
}
UNITS = {
    unit_name: unit
    for unit, abbreviations in UNIT_ABBREVIATIONS.items()
    for unit_name in (unit, f"{unit}s", *abbreviations.split())
}
UNIT_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1, "millisecond": 0.001}
CALENDAR_UNIT_MONTHS = {"year": 12, "month": 1}


def escape_control_characters(text: object) -> str:
    """Escape control characters, so that untrusted `text` cannot control the terminal or forge a line."""
    return CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


@functools.lru_cache(maxsize=10_000)
def normalize_name(name: str) -> str:
    """Normalize the letter case and Unicode composition of `name`, for comparisons."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def format_offset(seconds: float) -> str:
    """Format `seconds` as M:SS or H:MM:SS."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_local_time(iso: str | None, *, is_guess: bool = False) -> str:
    if iso is None:
        return "time unknown"
    return iso[:19].replace("T", " ") + (" (guessed)" if is_guess else "" if "T" in iso else ", time unknown")


def format_day_and_time(iso: str | None, *, is_guess: bool = False) -> str:
    """Format `iso` like "Sat 14 Mar 2026, 03:10:01", in English regardless of the system locale."""
    if iso is None:
        return "time unknown"
    weekday, month, day, _, year = date.fromisoformat(iso[:10]).ctime().split()
    return f"{weekday} {day} {month} {year}, {iso[11:19] or 'time unknown'}" + (" (guessed)" if is_guess else "")


def parse_decimal(text: str) -> float:
    """Parse a non-negative number with a decimal point or a decimal comma."""
    normalized = text.strip()
    if not re.fullmatch(DECIMAL, normalized):
        raise ValueError(f"{text!r} is not a number")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", normalized):
        raise ValueError(f"{normalized!r} is ambiguous: the comma may separate thousands or decimals")
    return float(normalized.replace(",", "."))


def parse_offset(text: str) -> float:
    """Parse text such as 90, 90.5, 90,5, 1:30 or 0:01:30 to seconds."""
    normalized = text.strip().removesuffix("s").strip()
    try:
        return _parse_sexagesimal(normalized) if ":" in normalized else parse_decimal(normalized)
    except ValueError as error:
        raise UsageError(f"{text!r} is not a time in a video: {error}; write seconds, or minutes:seconds") from None


def _parse_sexagesimal(text: str) -> float:
    if not re.fullmatch(r"(\d{1,9}:){1,2}\d\d?([.,]\d+)?", text):
        raise ValueError("expected M:SS or H:MM:SS")
    fields = [float(field) for field in text.replace(",", ".").split(":")]
    if max(fields[1:]) >= 60:
        raise ValueError("minutes and seconds after a colon must be below 60")
    return sum(field * 60**index for index, field in enumerate(reversed(fields)))


def parse_duration_terms(text: str) -> dict[str, float]:
    """Return the count of each unit in lowercase `text` such as "1h 30m", or {} unless all of it is such terms."""
    terms = re.findall(DURATION_TERM, text) if re.fullmatch(f"(?>{DURATION_TERM})+", text) else []
    if not all(unit_name in UNITS for _, unit_name in terms):
        return {}
    units = [UNITS[unit_name] for _, unit_name in terms]
    if units != [unit for unit in UNIT_ABBREVIATIONS if unit in units]:
        raise ValueError("each unit must occur once, the largest first")
    return {UNITS[unit_name]: parse_decimal(number) for number, unit_name in terms}


def parse_duration(value: object) -> float:
    """Parse a number, a timedelta, or text such as 90, 30s, 2 minutes, 1h 30m or 0:01:30 to seconds."""
    text = str(value.total_seconds() if isinstance(value, timedelta) else value)
    normalized = " ".join(text.lower().split())
    try:
        if re.fullmatch(DECIMAL, normalized):
            return parse_decimal(normalized)
        if re.fullmatch(r"\d+:\d+", normalized):
            raise ValueError("it could be hours:minutes or minutes:seconds")
        if ":" in normalized:
            return _parse_sexagesimal(normalized)
        if not (terms := parse_duration_terms(normalized)):
            raise ValueError("expected numbers that each have a unit: s, min, h or d")
        if terms.keys() & CALENDAR_UNIT_MONTHS.keys():
            raise ValueError("months and years have no fixed length")
    except ValueError as error:
        raise ValueError(f"{text!r} is not a length of time: {error}; write 30s, 2 minutes or 1h 30m") from None
    return sum(count * UNIT_SECONDS[unit] for unit, count in terms.items())


def format_list(items: list[str]) -> str:
    """Join `items` like "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that orders "camera 2" before "camera 10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name.casefold()))]


def make_slug(text: str, max_length: int = 60) -> str:
    """Convert `text` to a name that is valid on every file system, keeping its last `max_length` characters."""
    return re.sub(r"[^\w-]+", "-", text).strip("-")[-max_length:]


def hash_values(*values: object) -> str:
    """Return a 20-character hash of `repr(values)` that is stable across processes."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


def format_names_or_count(names: list[str], noun: str) -> str:
    """List up to four `names`; for more, return their count with `noun`."""
    return format_list(names) if len(names) <= 4 else pluralize(len(names), noun)

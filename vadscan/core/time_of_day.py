"""Parsing a time of day: 22:00, 2200, 22h30, 10 pm, noon."""

import re
from typing import NamedTuple

from vadscan.core.clock import DAY_S

MERIDIEM = r"[ap]\.?m\b\.?"
TIME_OF_DAY = re.compile(
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?"
    rf" ?(?:(?P<meridiem>{MERIDIEM})|(?P<hour_suffix>h))?"
)
NAMED_TIMES = {"noon": "12pm", "12 noon": "12pm", "midnight": "24:00"}


class TimeOfDay(NamedTuple):
    seconds: float  # after midnight, up to DAY_S
    has_meridiem: bool
    is_24_hour: bool  # The notation rules out a 12-hour clock: 09, 17, 0 or 9h.
    is_hh_mm: bool


def parse_time_of_day(text: str) -> TimeOfDay:
    """Parse the lowercase `text`. Raise ValueError if it is invalid."""
    if not (match := TIME_OF_DAY.fullmatch(NAMED_TIMES.get(text, text))):
        raise ValueError(f"{text!r} is not a time of day")
    hour, minute, second = (
        int(match["hour"]),
        int(match["minute"] or 0),
        float((match["second"] or "0").replace(",", ".")),
    )
    if minute >= 60 or second >= 60:
        raise ValueError(f"minutes and seconds must be below 60 in {text!r}")
    if meridiem := match["meridiem"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"an hour with am or pm must be from 1 to 12 in {text!r}")
        hour = hour % 12 + 12 * meridiem.startswith("p")
    if (seconds := 3600 * hour + 60 * minute + second) > DAY_S:
        raise ValueError(f"{text!r} is later than 24:00")
    is_24_hour = not meridiem and (text.startswith("0") or hour > 12 or "h" in text)
    return TimeOfDay(seconds, bool(meridiem), is_24_hour, len(match["hour"]) == 2 and bool(match["minute"]))

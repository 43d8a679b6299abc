"""Parsing and evaluating weekly schedules such as "Mon-Fri 08:00-12:00, 13:00-17:00; Sat 9am-1pm"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, combinations, groupby, pairwise, permutations
from typing import NamedTuple

import numpy as np

from vadscan.core.clock import DAY_S, TimeZone, to_wall_clock_s
from vadscan.core.time_of_day import MERIDIEM, TimeOfDay, parse_time_of_day

DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
WEEK_S = 7 * DAY_S
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday; Monday is 0.
NOON_S = DAY_S // 2
EVERY_DAY = frozenset(range(7))
DAY_GROUPS = {"weekday": range(5), "workday": range(5), "weekend": (5, 6), "daily": EVERY_DAY, "everyday": EVERY_DAY}
SYNONYMS = {"every day": "daily", "24/7": "daily 0-24", "all day": "0-24", "[\u2010-\u2015\u2212]": "-"}
TIME_PATTERN = rf"noon|12 noon|midnight|\d+(?:[:.h]\d+)*(?: ?(?:{MERIDIEM}|h\b))?"
HOURS_PATTERN = (
    rf"(?:from ?)?(?P<start>{TIME_PATTERN}) ?(?:-|to|until|till|through|thru) ?(?P<end>{TIME_PATTERN})(?!\w)"
)
TOKEN = re.compile(
    r"(?P<separator>[ ,/&+]|:(?! ?(?:mo|tu|we|th|fr|sa|su))|(?<=\d):|(?:and|on)\b)"
    rf"|(?P<hours>{HOURS_PATTERN})|(?P<closed>(?:closed|off)\b)"
    r"|(?P<days>(?P<first>[a-z]+)\.?(?:(?: ?- ?| (?:to|through|thru) )(?P<last>[a-z]+)\.?)?)"
)
# An earlier start without a leading zero is ambiguous: "Sat 1-5" may be afternoon or night.
EARLIEST_UNPADDED_START_S = 6 * 3600

DayHours = tuple[int, int]  # (start, end) in seconds after midnight; if end <= start, the end is on the next day
ALL_DAY: DayHours = (0, DAY_S)


class _Clause(NamedTuple):
    days: frozenset[int] | None  # None if the clause has no days
    hours: list[DayHours] | None  # None if the clause has no hours; empty if it says "closed"


def compute_weekday(wall_clock_s: np.ndarray) -> np.ndarray:
    """Return the weekday (Monday is 0) of each value of `wall_clock_s`, as from `to_wall_clock_s`."""
    return (wall_clock_s // DAY_S + EPOCH_WEEKDAY).astype(int) % 7


def _normalize_text(text: str) -> str:
    normalized = " ".join(text.lower().split())
    for pattern, replacement in SYNONYMS.items():
        normalized = re.sub(pattern, replacement, normalized)
    return normalized


def _may_be_12_hour(time: TimeOfDay) -> bool:
    return not (time.has_meridiem or time.is_24_hour or time.is_hh_mm)


def _make_ambiguity_error(match: re.Match[str]) -> ValueError:
    return ValueError(f"{match[0]!r} is ambiguous: give both times am or pm, or two digits as in 09:00-17:00")


def _parse_range(match: re.Match[str]) -> DayHours:
    start, end = parse_time_of_day(match["start"]), parse_time_of_day(match["end"])
    start_s, end_s = int(start.seconds), int(end.seconds)
    if start.seconds % 60 or end.seconds % 60:
        raise ValueError(f"{match[0]!r} must be in whole minutes")
    if start_s == DAY_S and match["start"] != "midnight":
        raise ValueError(f"{match[0]!r} cannot start at 24:00; write 00:00")
    if end.has_meridiem and not (start.has_meridiem or start.is_24_hour):
        # In 9-5pm and 1-5pm, the start is in whichever half of the day makes the range shorter.
        start_s = min(start_s % NOON_S, start_s % NOON_S + NOON_S, key=lambda seconds: (end_s - seconds - 1) % DAY_S)
        if start_s > end_s:  # 11-1am may start in the morning.
            raise _make_ambiguity_error(match)
    elif _may_be_12_hour(end):
        is_single_digit = end_s < 10 * 3600
        if start.has_meridiem or (end_s < start_s < NOON_S + 3600 and (is_single_digit or not start.is_hh_mm)):
            raise _make_ambiguity_error(match)
    elif _may_be_12_hour(start) and match["end"] == "midnight":
        raise _make_ambiguity_error(match)
    if start_s == end_s or (start_s, end_s) == (DAY_S, 0):
        raise ValueError(f"{match[0]!r} starts when it ends; a whole day is 00:00-24:00")
    return start_s % DAY_S, end_s


def parse_hours(text: str) -> DayHours:
    if not (match := re.fullmatch(HOURS_PATTERN, _normalize_text(text))):
        raise ValueError(f"{text!r} is not a range of hours: write it like 22:00-06:00")
    return _parse_range(match)


def _parse_range_list(matches: list[re.Match[str]]) -> list[DayHours]:
    ranges = [_parse_range(match) for match in matches]
    previous_starts_s = [0, *(start_s for start_s, _ in ranges)]
    for match, (start_s, _), previous_start_s in zip(matches, ranges, previous_starts_s, strict=False):
        start, end = parse_time_of_day(match["start"]), parse_time_of_day(match["end"])
        is_early = start_s < max(EARLIEST_UNPADDED_START_S, previous_start_s)
        if is_early and _may_be_12_hour(start) and not (end.has_meridiem or end.is_24_hour):
            raise _make_ambiguity_error(match)
    if any(_hours_overlap(*pair) for pair in combinations(ranges, 2)):
        raise ValueError(f"the hours {', '.join(match[0] for match in matches)} overlap")
    return ranges


def _hours_overlap(first: DayHours, second: DayHours) -> bool:
    """Return whether two ranges that start on the same day overlap."""
    ends_s = [end_s if end_s > start_s else end_s + DAY_S for start_s, end_s in (first, second)]
    return max(first[0], second[0]) < min(ends_s)


def _parse_days(match: re.Match[str]) -> frozenset[int]:
    first, last = match["first"], match["last"]
    if not last and first.removesuffix("s") in DAY_GROUPS:
        return frozenset(DAY_GROUPS[first.removesuffix("s")])
    matching_indexes = [
        [index for index, day in enumerate(DAY_NAMES) if f"{day}s".startswith(prefix)]
        for prefix in (first, last or first)
    ]
    if any(len(indexes) != 1 for indexes in matching_indexes):
        raise ValueError(f"{match[0]!r} is not a day or a range of days")
    return frozenset(
        (matching_indexes[0][0] + step) % 7 for step in range((matching_indexes[1][0] - matching_indexes[0][0]) % 7 + 1)
    )


def _parse_day_list(matches: list[re.Match[str]]) -> frozenset[int]:
    day_sets = [_parse_days(match) for match in matches]
    if len(days := frozenset[int]().union(*day_sets)) < sum(map(len, day_sets)):
        raise ValueError(f"{', '.join(match[0] for match in matches)} names a day twice")
    return days


def _tokenize_section(section: str) -> Iterator[re.Match[str]]:
    index = 0
    while index < len(section):
        if not (match := TOKEN.match(section, index)):
            raise ValueError(f"expected days or a range of hours at {section[index : index + 30]!r}")
        if match.lastgroup != "separator":
            yield match
        index = match.end()


def _parse_section(section: str) -> Iterator[_Clause]:
    """Parse the text between semicolons. Each run of days pairs with the adjacent hours or "closed"."""
    runs = []
    for kind, group in groupby(_tokenize_section(section), lambda match: match.lastgroup):
        if kind == "days":
            runs.append(_Clause(_parse_day_list(list(group)), None))
        else:
            runs.append(_Clause(None, _parse_range_list(list(group)) if kind == "hours" else []))
    if len(runs) == 1 and runs[0].hours != []:
        yield runs[0]
        return
    for pair in batched(runs, 2, strict=False):
        if len(pair) < 2 or not (days := pair[0].days or pair[1].days):
            raise ValueError(f"it is ambiguous which days have which hours in {section.strip()!r}; separate them by ;")
        yield _Clause(days, pair[1].hours if pair[0].days else pair[0].hours)


def _combine_clauses(clauses: list[_Clause]) -> list[tuple[frozenset[int], DayHours]]:
    """Return (days, hours) pairs.

    A clause for a subset of another's days overrides it on those days, if it says "closed" or their hours overlap.
    """
    if any(previous.days and not clause.days for previous, clause in pairwise(clauses)):
        raise ValueError("hours after a semicolon need their own days")
    if any(clause.hours is None for clause in clauses) and any(clause.hours for clause in clauses):
        raise ValueError("some days have no hours; give them hours, 'all day' or 'closed'")
    schedule = [(days or EVERY_DAY, [ALL_DAY] if hours is None else hours) for days, hours in clauses]
    remaining_days = [days for days, _ in schedule]
    for index, other_index in permutations(range(len(schedule)), 2):
        (days, hours), (other_days, other_hours) = schedule[index], schedule[other_index]
        if days.isdisjoint(other_days) or days < other_days or hours == other_hours:
            continue
        is_overlap = any(_hours_overlap(first, second) for first in hours for second in other_hours)
        if other_days < days and (is_overlap or not other_hours):
            remaining_days[index] -= other_days
        elif days != other_days or is_overlap or not (hours and other_hours):
            raise ValueError(f"{DAY_NAMES[min(days & other_days)].title()} has conflicting hours; name it once")
    return [
        (days, hours) for days, (_, ranges) in zip(remaining_days, schedule, strict=True) for hours in ranges if days
    ]


@dataclass(frozen=True)
class WeeklySchedule:
    # Hours that extend past midnight belong to the day on which they start.
    ranges: tuple[tuple[frozenset[int], DayHours], ...]

    @classmethod
    def from_text(cls, text: str) -> WeeklySchedule:
        try:
            clauses = [clause for section in _normalize_text(text).split(";") for clause in _parse_section(section)]
            if not (ranges := _combine_clauses(clauses)):
                raise ValueError("it names no open days or hours")
        except ValueError as error:
            raise ValueError(f"cannot read {text!r}: {error} (example: Mon-Fri 08:00-19:00)") from None
        return cls(tuple(ranges))

    def contains_timestamps(self, timestamps: np.ndarray, timezone: TimeZone) -> np.ndarray:
        wall_clock_s, is_in_schedule = to_wall_clock_s(timestamps, timezone), np.zeros(len(timestamps), bool)
        for days, (start_s, end_s) in self.ranges:
            is_open = (wall_clock_s - start_s) % DAY_S < ((end_s - start_s) % DAY_S or DAY_S)
            is_in_schedule |= is_open & np.isin(compute_weekday(wall_clock_s - start_s), list(days))
        return is_in_schedule

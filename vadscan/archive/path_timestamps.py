"""Find a date and time anywhere in a path. Regular expressions locate the text, and dateutil parses it."""

import functools
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from datetime import time as TimeOfDay
from typing import NamedTuple

from dateutil import parser

from vadscan.archive.timezone_names import match_timezone_name
from vadscan.core.clock import DAY_S, UTC_OFFSET_STEP_S

YEAR_FIRST = "year first"
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
UNAMBIGUOUS_ORDER = "plain"
MIN_EPOCH_TIMESTAMP = 1_262_304_000  # 2010-01-01 in epoch seconds; smaller values are more likely serial numbers
MIN_SHORT_YEAR = 2005  # two-digit years before this are more likely serial numbers
MAX_UTC_OFFSET_S = 14 * 3600  # the largest UTC offset of any time zone, in seconds
# The finest field that a timestamp contains.
DATE_PRECISION, HOUR_PRECISION, MINUTE_PRECISION, SECOND_PRECISION = range(4)

YEAR_REGEX = r"(?:19|20)\d\d"
MONTH_REGEX = (
    "(?<![a-z])(?:" + "|".join(name for names in parser.parserinfo.MONTHS for name in names[::-1]) + ")(?![a-su-z])"
)
DAY_REGEX = r"(\d\d?)(?:st|nd|rd|th)?"
DIGIT_PAIRS_LOOKAHEAD = r"(?=(?:\d\d){0,3}(?!\d)|\d{9}(?!\d))"  # A time may follow without a separator.
# (pattern with three groups, possible field orders). Earlier patterns win ties.
DATE_PATTERNS = [
    (re.compile(pattern, re.IGNORECASE), orders)
    for pattern, orders in (
        (rf"(?<!\d)({YEAR_REGEX})(\d\d)(\d\d){DIGIT_PAIRS_LOOKAHEAD}", (UNAMBIGUOUS_ORDER,)),
        (
            rf"(?<!\d)({YEAR_REGEX})(?:[-_./ Y年]|Y/)(\d\d?|{MONTH_REGEX})(?:[-_./ M月]|M/)(\d\d?)(?!\d)[D日]?",
            (UNAMBIGUOUS_ORDER,),
        ),
        (rf"(?<!\d)({YEAR_REGEX})[-_/]?(\d\d|{MONTH_REGEX})[-_/]?(\d\d)(?!\d)", (UNAMBIGUOUS_ORDER,)),
        (rf"(?<!\d){DAY_REGEX}[-_./ ]*({MONTH_REGEX})[-_.,/ ]*({YEAR_REGEX})(?!\d)", (UNAMBIGUOUS_ORDER,)),
        (rf"({MONTH_REGEX})[-_./ ]*{DAY_REGEX}[-_.,/ ]+({YEAR_REGEX})(?!\d)", (UNAMBIGUOUS_ORDER,)),
        (rf"(?<!\d)(\d\d?)[-_./ ](\d\d?)[-_./ ]({YEAR_REGEX})(?!\d)", (DAY_FIRST, MONTH_FIRST)),
        (rf"(?<!\d)(\d\d)(\d\d)({YEAR_REGEX}){DIGIT_PAIRS_LOOKAHEAD}", (DAY_FIRST, MONTH_FIRST)),
        (
            rf"(?<=\d)({YEAR_REGEX})(\d\d)(\d\d)(?=[-_T]\d{{6}}(?!\d))",
            (UNAMBIGUOUS_ORDER,),
        ),  # directly after a camera number
    )
]
SHORT_DATE_PATTERN = re.compile(
    rf"(?i)(?<![\da-z])(?:(\d\d?)[-_.](\d\d?|{MONTH_REGEX})[-_.](\d\d)(?!\d)|(\d\d)(\d\d)(\d\d)(?=\D|\d{{6}}(?!\d)))"
)
COLON_REGEX = "[-_.:\ua789\u2236\uf03a\uf022 ]"  # includes the substitutes that file systems use
MERIDIEM_REGEX = r"(?:[-_ \u202f]?(?P<half>[ap])\.?m\b\.?|[-_ \u202f]?(?P<half_>[ap])m(?![a-z]))?"
TIME_REGEX = (
    rf"(?:(?P<hour>\d\d?)(?:{COLON_REGEX}|[h时])(?P<minute>\d\d)(?:(?:{COLON_REGEX}|[m分])(?P<second>\d\d)[s秒]?|m)?"
    rf"|(?P<digits>\d{{6}}|\d{{4}})|(?P<hour_>\d\d?)(?= ?[ap]m))"
    rf"(?:(?<=\d{{6}})\d{{3}}|[.,]\d{{3}}(?:\d{{3}})?)?(?!\d){MERIDIEM_REGEX}"
)
ADJACENT_TIME_PATTERN = re.compile(rf"(?i)(?:[-_.,~@T ]|at|to)*{TIME_REGEX}")
STANDALONE_TIME_PATTERN = re.compile(
    rf"(?i)(?<!\d)(?=\d\d?(?:{COLON_REGEX}|h)\d\d(?:{COLON_REGEX}|m)\d\d(?!{COLON_REGEX}\d\d?(?!\d|{COLON_REGEX}\d))"
    rf"|\d{{6}}|\d\d?{COLON_REGEX}\d\d ?[ap]m){TIME_REGEX}"
)
ADJACENT_HOUR_PATTERN = re.compile(r"(?i)[-_ T/]*(\d\d?)(?:h|hour|时|[-.:]?00)?( ?[ap]m)?(?=/|$)")
NESTED_MINUTE_PATTERN = re.compile(r"(?i)(\d\d)m(\d\d)s|/(\d\d)(?:[-_./:]?(\d\d))?(?![\da-z])")
UTC_OFFSET_PATTERN = re.compile(
    r"(?i)[ _]?(?:-?(?:UTC|GMT))?(?:(?P<east>\+[01]\d)[-:_.]?(?P<east_>00|30|45)"
    r"|(?P<west>-(?:0\d|1[0-2]))[:_]?(?P<west_>00|30)"
    r"|(?:(?<=UTC)|(?<=GMT)|(?=\+))(?P<short>[-+](?:0?\d|1[0-4])))(?![.:]?\d)"
)
EPOCH_PATTERN = re.compile(r"(?<!\d)(?<![\d][a-f])(1\d{9})(?:\.?(\d{3})(?:\d{3})?|\.\d{1,6})?(?![\da-f])")


@dataclass(frozen=True)
class ParsedTimestamp:
    """A timestamp found in a path. A naive start is in the camera's local time."""

    starts: dict[str, datetime]  # by possible date field order
    precision: int
    start_index: int = 0  # the position of its text in the path
    end_index: int = 0
    timezone_name: str = ""  # as written in the path
    duration_s: float | None = None  # until an end time in the file name
    has_meridiem: bool = False  # a 12-hour clock
    is_possible_counter: bool = False  # The time of day is bare digits with no adjacent date.


class _ParsedTime(NamedTuple):
    time_of_day: TimeOfDay
    precision: int
    start_index: int
    end_index: int
    has_meridiem: bool = False
    is_bare: bool = False


def find_timestamp(path: str) -> ParsedTimestamp | None:
    """Return the deepest timestamp in `path`, which has forward slashes and no extension, or None."""
    name_index = path.rfind("/") + 1
    parsed = _find_in_range(path, name_index, len(path)) or _find_in_directories(path, name_index)
    if epoch_timestamp := _find_epoch_timestamp(path, name_index, parsed):
        return epoch_timestamp
    if not parsed or (parsed.precision == DATE_PRECISION and parsed.end_index < name_index):
        return _find_short_year_timestamp(path, name_index) or parsed
    return parsed


def _find_in_directories(path: str, name_index: int) -> ParsedTimestamp | None:
    end_index = name_index - 1
    while end_index > 0:
        start_index = path.rfind("/", 0, end_index) + 1
        if re.search(r"\d{4}", path[start_index:end_index]) and (
            parsed := _find_in_range(path, start_index, end_index, allow_multilevel=True)
        ):
            return parsed
        end_index = start_index - 1
    return None


def _find_in_range(
    path: str, start_index: int, end_index: int, allow_multilevel: bool = False
) -> ParsedTimestamp | None:
    """Return the best timestamp whose date overlaps `path[start_index:end_index]`.

    With `allow_multilevel`, the date may start up to two directory levels earlier, as in 14/03/2026.
    """
    best, best_rank = None, (-1, False, False)
    for pattern, orders in DATE_PATTERNS:
        search_index = (
            path.rfind("/", 0, max(0, path.rfind("/", 0, max(0, start_index - 1)))) + 1
            if allow_multilevel
            else start_index
        )
        for match in _iter_overlapping_matches(pattern, path, search_index):
            if (
                match.start() < end_index
                and match.end() > start_index
                and (dates := _parse_dates(match.groups(), orders))
            ):
                parsed = _combine_date_and_time(path, match, dates)
                # In cam2_13-04-2026_07-01-38, the year also starts a date whose time precedes it; that one ranks lower.
                rank = (
                    parsed.precision,
                    len(set(re.findall("[-_./]", match[0]))) <= 1,
                    parsed.start_index >= match.start(),
                )
                if rank > best_rank:
                    best, best_rank = parsed, rank
                break
        if best_rank == (SECOND_PRECISION, True, True):
            break
    return best


def _iter_overlapping_matches(pattern: re.Pattern[str], text: str, start_index: int) -> Iterator[re.Match[str]]:
    """Yield all matches from `start_index`, including overlapping ones, since the first may be an invalid date."""
    while match := pattern.search(text, start_index):
        yield match
        start_index = match.start() + 1


@functools.lru_cache(maxsize=10_000)
def _parse_dates(parts: tuple[str, ...], orders: tuple[str, ...]) -> dict[str, date]:
    """Return the date that the three `parts` denote in each of `orders` for which they are valid."""
    dates = {}
    for order in orders:
        with suppress(ValueError, OverflowError):
            parsed_date = parser.parse(
                "-".join(parts), dayfirst=order == DAY_FIRST, yearfirst=order == YEAR_FIRST
            ).date()
            # dateutil swaps fields that do not fit the requested order, so the result is verified.
            check_fields = {
                UNAMBIGUOUS_ORDER: (parsed_date.month, 1),
                YEAR_FIRST: (parsed_date.day, 2),
                DAY_FIRST: (parsed_date.day, 0),
                MONTH_FIRST: (parsed_date.day, 1),
            }
            value, index = check_fields[order]
            if (order == UNAMBIGUOUS_ORDER and not all(map(str.isdigit, parts))) or parts[index].lstrip("0") == str(
                value
            ):
                dates[order] = parsed_date
    return dates


@functools.lru_cache(maxsize=100_000)
def _parse_time_of_day(hour: str, minute: str | None, second: str | None, meridiem: str | None) -> TimeOfDay | None:
    with suppress(ValueError):
        meridiem = f"{meridiem.strip()[0]}m" if meridiem and int(hour) <= 12 else ""
        return parser.parse(f"{hour}:{minute or '00'}:{second or '00'} {meridiem}").time()
    return None


def _parse_time_match(match: re.Match[str] | None) -> _ParsedTime | None:
    if not match:
        return None
    digits, meridiem = match["digits"] or "", match["half"] or match["half_"]
    hour = match["hour"] or match["hour_"] or digits[:2]
    minute, second = match["minute"] or digits[2:4], match["second"] or digits[4:]
    if (time_of_day := _parse_time_of_day(hour, minute, second, meridiem)) is None:
        return None
    return _ParsedTime(
        time_of_day,
        SECOND_PRECISION if second else MINUTE_PRECISION,
        match.start(),
        match.end(),
        bool(meridiem),
        bool(digits),
    )


def _find_time_for_date(path: str, date_match: re.Match[str]) -> _ParsedTime | None:
    """Return the time that belongs to `date_match`: after it, elsewhere in the file name, or deeper in `path`."""
    name_index = path.rfind("/") + 1
    adjacent_time = _parse_time_match(ADJACENT_TIME_PATTERN.match(path, date_match.end()))
    hour_match = ADJACENT_HOUR_PATTERN.match(path, date_match.end())
    name_times = (
        _parse_time_match(match)
        for match in STANDALONE_TIME_PATTERN.finditer(
            path[: date_match.start()] + "#" * len(date_match[0]) + path[date_match.end() :], name_index
        )
    )
    if adjacent_time and date_match.end() >= name_index:
        return adjacent_time._replace(is_bare=False)
    if (standalone_time := next(filter(None, name_times), None)) and not (
        hour_match and int(hour_match[1]) % 12 != standalone_time.time_of_day.hour % 12
    ):
        return standalone_time
    minute_match = hour_match and NESTED_MINUTE_PATTERN.search(path, hour_match.end())
    if (
        hour_match
        and minute_match
        and (
            time_of_day := _parse_time_of_day(
                hour_match[1], minute_match[1] or minute_match[3], minute_match[2] or minute_match[4], hour_match[2]
            )
        )
    ):
        return _ParsedTime(
            time_of_day,
            SECOND_PRECISION if minute_match[2] or minute_match[4] else MINUTE_PRECISION,
            minute_match.start(),
            minute_match.end(),
        )
    if adjacent_time := adjacent_time or _parse_time_match(
        ADJACENT_TIME_PATTERN.match(path, date_match.end() + path.startswith("/", date_match.end()))
    ):
        return adjacent_time
    if hour_match and (time_of_day := _parse_time_of_day(hour_match[1], None, None, hour_match[2])):
        return _ParsedTime(time_of_day, HOUR_PRECISION, hour_match.start(), hour_match.end())
    return None


def _combine_date_and_time(path: str, date_match: re.Match[str], dates: dict[str, date]) -> ParsedTimestamp:
    if not (parsed_time := _find_time_for_date(path, date_match)):
        return ParsedTimestamp(
            {order: datetime.combine(day, TimeOfDay()) for order, day in dates.items()},
            DATE_PRECISION,
            *date_match.span(),
        )
    name_index = path.rfind("/") + 1
    end_index = max(parsed_time.end_index, date_match.end())
    timezone_name = ""
    offset = None
    # In 0900-1000, the second number is the end time and not a UTC offset.
    if (match := UTC_OFFSET_PATTERN.match(path, end_index)) and (
        parsed_time.precision == SECOND_PRECISION or not match["west"] or "T" in path[date_match.end() : end_index]
    ):
        hours, minutes = match["east"] or match["west"] or match["short"], match["east_"] or match["west_"] or "00"
        offset = datetime.strptime(f"{hours[0]}{hours[1:]:0>2}{minutes}", "%z").tzinfo
        end_index = match.end()
    else:
        timezone_name, end_index = match_timezone_name(path, end_index)
    starts = {order: datetime.combine(day, parsed_time.time_of_day, offset) for order, day in dates.items()}
    name_start_indexes = [
        max(name_index, start)
        for start, end in (date_match.span(), (parsed_time.start_index, parsed_time.end_index))
        if end > name_index
    ]
    start_index = min(name_start_indexes, default=date_match.start())
    duration_s, end_index = _parse_duration(path, end_index, starts, parsed_time.precision)
    return ParsedTimestamp(
        starts,
        parsed_time.precision,
        start_index,
        end_index,
        timezone_name,
        duration_s,
        parsed_time.has_meridiem,
        parsed_time.is_bare,
    )


def _parse_duration(path: str, end_index: int, starts: dict[str, datetime], precision: int) -> tuple[float | None, int]:
    """Return the seconds until an end time after `end_index`, or None, and the new end index."""
    if "/" in path[end_index:] or not re.search(r"\d\d\D?\d\d", path[end_index:]):
        return None, end_index
    if (end := _find_in_range(path, end_index, len(path))) and end.precision == precision:
        orders = [order for order in starts if order in end.starts]
        durations = (end.starts[order].replace(tzinfo=None) - starts[order].replace(tzinfo=None) for order in orders)
        return min(
            (duration.total_seconds() for duration in durations if duration.total_seconds() > 0), default=None
        ), end.end_index
    if (
        end_time := _parse_time_match(ADJACENT_TIME_PATTERN.match(path, end_index))
    ) and end_time.precision == precision:
        start = next(iter(starts.values()))
        duration_s = (datetime.combine(start, end_time.time_of_day, start.tzinfo) - start).total_seconds() % DAY_S
        if duration_s <= DAY_S / 4:  # A larger value is more likely a counter.
            return duration_s, end_time.end_index
    return None, end_index


def _find_epoch_timestamp(path: str, name_index: int, parsed: ParsedTimestamp | None) -> ParsedTimestamp | None:
    """Return the Unix timestamp in `path`, unless it contradicts the calendar timestamp `parsed`."""
    start_index = name_index if parsed else path.rfind("/", 0, max(0, name_index - 1)) + 1
    matches = [
        match
        for match in EPOCH_PATTERN.finditer(path, start_index)
        if MIN_EPOCH_TIMESTAMP < int(match[1]) < time.time() + DAY_S
    ]
    if not (matches := [match for match in matches if match.start() >= name_index] or matches):
        return None
    start, end = (int(match[1]) + int(match[2] or 0) / 1000 for match in (matches[0], matches[-1]))
    if parsed and not any(_is_same_instant(start, wall_time, parsed.precision) for wall_time in parsed.starts.values()):
        return None
    indexes = [*matches[0].span(), matches[-1].end()]
    indexes += [parsed.start_index, parsed.end_index] if parsed and parsed.end_index > name_index else []
    duration_s = end - start if 0 < end - start <= 31 * DAY_S else None
    return ParsedTimestamp(
        {UNAMBIGUOUS_ORDER: datetime.fromtimestamp(start, UTC)},
        SECOND_PRECISION,
        min(indexes),
        max(indexes),
        duration_s=duration_s,
    )


def _is_same_instant(timestamp: float, wall_time: datetime, precision: int) -> bool:
    """Return whether `timestamp` equals `wall_time`, to `precision`, in some time zone."""
    offset_s = timestamp - wall_time.replace(tzinfo=UTC).timestamp()
    if precision < SECOND_PRECISION:
        return -MAX_UTC_OFFSET_S <= offset_s <= MAX_UTC_OFFSET_S + DAY_S
    return abs(offset_s) <= MAX_UTC_OFFSET_S and (offset_s + 2) % UTC_OFFSET_STEP_S <= 4


def _find_short_year_timestamp(path: str, name_index: int) -> ParsedTimestamp | None:
    """Return a timestamp with a two-digit year. Such digits count as a date only if a time accompanies them."""
    for match in _iter_overlapping_matches(SHORT_DATE_PATTERN, path, path.rfind("/", 0, max(0, name_index - 1)) + 1):
        dates = _parse_dates(tuple(filter(None, match.groups())), (YEAR_FIRST, DAY_FIRST, MONTH_FIRST))
        dates = {order: day for order, day in dates.items() if MIN_SHORT_YEAR <= day.year <= date.today().year}
        if dates and (parsed := _combine_date_and_time(path, match, dates)).precision >= (
            SECOND_PRECISION if match[4] else MINUTE_PRECISION
        ):
            return replace(parsed, is_possible_counter=False)
    return None


@functools.lru_cache(maxsize=10_000)
def strip_timestamp(directory: str) -> str:
    """Remove the date and time from one path level: gate_2026-03-14 becomes gate."""
    parsed = find_timestamp(f"/{directory}")
    return (
        (directory[: parsed.start_index - 1] + directory[parsed.end_index - 1 :]).strip("-_., ")
        if parsed
        else directory
    )

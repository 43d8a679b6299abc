"""Parsing user-typed timestamps: 2026-03-14 22:00, March 2026, friday, last night, 7d.

Text is parsed completely or rejected. A weekday, or a day or month without a year, means the most recent one that has
started.
"""

import calendar
import re
from datetime import UTC, date, datetime, time, timedelta, timezone

from vadscan.core.clock import TimeZone, to_local_datetime
from vadscan.core.time_of_day import MERIDIEM, parse_time_of_day
from vadscan.core.weekly_schedule import DAY_NAMES
from vadscan.utils.errors import UsageError
from vadscan.utils.formatting import CALENDAR_UNIT_MONTHS, UNIT_SECONDS, parse_duration_terms

TIMESTAMP_EXAMPLES = "2026-03-14, '2026-03-14 22:00', 'March 2026', yesterday, friday, 'last night' or 7d"
MIN_YEAR = 1900
ONE_DAY = timedelta(days=1)
NIGHT_START = time(18)  # local time at which "last night" or "friday night" starts
NIGHT_END = time(8)  # local time at which it ends on the next day
DAYS_AGO = {"today": 0, "yesterday": 1}
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: index for index, name in enumerate(MONTH_NAMES.split(), 1) for length in range(3, 10)}
WEEKDAYS = {name[:length]: index for index, name in enumerate(DAY_NAMES) for length in range(3, 10)}

UTC_OFFSET = r"(?:(?:utc|gmt) ?)?(?P<sign>[-+])(?P<hours>\d\d?(?!\d)|\d\d)(?:[-:_.]?(?P<minutes>\d\d))?|utc|gmt|z"
TIME_WITH_OFFSET = re.compile(
    r"(?:^|,? (?:at )?|(?<=\d)(?P<iso_separator>[t_]))"
    rf"(?P<time>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?{MERIDIEM})?|(?:\.\d\d)? ?{MERIDIEM}|h(?:\d\d)?)|noon|midnight)"
    rf"(?: ?(?P<offset>{UTC_OFFSET}))?(?:,? (?:on )?|$)"
)
COMPACT_TIMESTAMP = re.compile(r"^(\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)?(?!\d)")
YEAR, DAY, MONTH_NAME = r"(?P<year>\d{4})", r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]+)"
DATE_PATTERNS = (
    rf"{YEAR}(?P<separator>[-/. ])(?P<month>\d\d?|[a-z]+)(?:(?P=separator){DAY})?",
    rf"{YEAR}(?:(?P<month>\d\d)(?P<day>\d\d))?",
    rf"(?P<month>\d\d?|[a-z]+)(?:[-/. ]|[.,] ){YEAR}",
    rf"{DAY}(?:[-/. ]?|\. | of ){MONTH_NAME}\.?(?:(?:[-/ ]?|, ){YEAR})?",
    rf"{MONTH_NAME}\.?(?:[-/ ]?{DAY}(?:(?:[-/ ]|, ?){YEAR})?)?",
    rf"(?P<first>\d\d?)(?P<separator>[-/. ])(?P<second>\d\d?)(?P=separator){YEAR}",
)


def parse_timestamp(
    value: str | date,
    time_zone: TimeZone,
    *,
    option: str = "time",
    is_end: bool = False,
    allow_bare_m: bool = True,
    now: datetime | None = None,
) -> float:
    """Parse `value` to epoch seconds. A night, day, month or year means its start or, with `is_end`, its end.

    `option` names the value in errors. Without `allow_bare_m`, an age such as 6m is rejected as ambiguous.
    """
    text, now = value.isoformat() if isinstance(value, date) else value, now or datetime.now(time_zone)
    try:
        if not isinstance(text, str):
            raise ValueError(f"expected text, a date or a datetime, not {type(value).__name__}")
        normalized = " ".join(re.sub("[\u2010-\u2015\u2212]", "-", text.lower()).split())
        if normalized == "now":
            return now.timestamp()
        if (timestamp := _parse_age(normalized, now, time_zone, allow_bare_m)) is None:
            timestamp = _parse_absolute(normalized, now.date(), time_zone, is_end)
        if timestamp < datetime(MIN_YEAR, 1, 1, tzinfo=UTC).timestamp():
            raise ValueError(f"it is before the year {MIN_YEAR}")
        return timestamp
    except (ValueError, OverflowError, OSError) as error:
        raise UsageError(f"{option}: {text!r} is not a time: {error}") from None


def parse_utc_offset(text: str) -> timezone:
    """Parse Z, UTC, +02, -0530 or UTC+2, where positive is east of Greenwich. Raise ValueError if invalid."""
    if not (match := re.fullmatch(UTC_OFFSET, text.strip().lower())):
        raise ValueError(f"{text!r} is not a UTC offset such as Z, +02:00 or -0500")
    hours, minutes = int(match["hours"] or 0), int(match["minutes"] or 0)
    offset = timedelta(hours=hours, minutes=minutes) * (-1 if match["sign"] == "-" else 1)
    if minutes % 15 or minutes >= 60 or not timedelta(hours=-12) <= offset <= timedelta(hours=14):
        raise ValueError(f"the UTC offset {text!r} must be a multiple of 15 minutes from -12:00 to +14:00")
    return timezone(offset)


def _parse_age(text: str, now: datetime, time_zone: TimeZone, allow_bare_m: bool) -> float | None:
    """Return the timestamp for an age such as "7d", or None if `text` is not an age."""
    if not (terms := parse_duration_terms(text.removesuffix(" ago"))):
        return None
    if re.search(r"\d ?m(?![a-z])", text) and (not allow_bare_m or "year" in terms):
        raise ValueError("m is ambiguous: write min for minutes or mo for months")
    month_count = sum(terms.get(unit, 0) * months for unit, months in CALENDAR_UNIT_MONTHS.items())
    if month_count % 1:
        raise ValueError("the number of months must be whole")
    if month_count:
        year, month_index = divmod(12 * now.year + now.month - 1 - int(month_count), 12)
        day = min(now.day, calendar.monthrange(year, month_index + 1)[1])
        now = datetime.combine(date(year, month_index + 1, day), now.time(), time_zone)
    return now.timestamp() - sum(terms.get(unit, 0) * seconds for unit, seconds in UNIT_SECONDS.items())


def _parse_absolute(text: str, today: date, time_zone: TimeZone, is_end: bool) -> float:
    text = {"last night": "yesterday night", "tonight": "today night"}.get(text, text)
    if text.endswith(" night"):
        day = _parse_day(text.removesuffix(" night"), today)
        return datetime.combine(day + ONE_DAY * is_end, NIGHT_END if is_end else NIGHT_START, time_zone).timestamp()
    text = COMPACT_TIMESTAMP.sub(lambda match: f"{match[1]}t{match[2]}:{match[3]}:{match[4] or '00'}", text)
    if not (match := TIME_WITH_OFFSET.search(text)):
        return datetime.combine(_parse_period(text, today)[is_end], time(), time_zone).timestamp()
    if not (date_text := f"{text[: match.start()]} {text[match.end() :]}".strip()):
        raise ValueError(f"it has no date; write 'today {text}' or '2026-03-14 {text}'")
    if match["time"] == "midnight":
        raise ValueError("midnight is ambiguous: write 00:00 for the start of the day or 24:00 for its end")
    wall_time = datetime.combine(_parse_day(date_text, today), time())
    wall_time += timedelta(seconds=parse_time_of_day(match["time"]).seconds)
    if not (offset := match["offset"]):
        return _localize(wall_time, time_zone)
    if re.fullmatch(r"-\d\d?([:.]\d\d)?", offset) and not match["iso_separator"] and match["time"].count(":") < 2:
        raise ValueError(f"{offset} could be a UTC offset or the end of a range; for an offset, write UTC{offset}")
    return wall_time.replace(tzinfo=parse_utc_offset(offset)).timestamp()


def _localize(wall_time: datetime, time_zone: TimeZone) -> float:
    first, second = (wall_time.replace(tzinfo=time_zone, fold=fold).timestamp() for fold in (0, 1))
    if first > second:
        raise ValueError(f"{wall_time:%H:%M} does not exist on {wall_time:%Y-%m-%d}, when the clocks go forward")
    if first < second:
        choices = " or ".join(to_local_datetime(timestamp, time_zone).isoformat() for timestamp in (first, second))
        raise ValueError(f"it occurs twice, when the clocks go back; write {choices}")
    return first


def _parse_day(text: str, today: date) -> date:
    start, end = _parse_period(text, today)
    if end - start != ONE_DAY:
        raise ValueError(f"{text!r} names no day")
    return start


def _parse_period(text: str, today: date) -> tuple[date, date]:
    """Return the first day of the day, month or year in `text`, and the day after its last."""
    if text in DAYS_AGO:
        day = today - timedelta(DAYS_AGO[text])
    elif (weekday := WEEKDAYS.get(text.removeprefix("last "))) is not None:
        day = today - timedelta((today.weekday() - weekday) % 7 or 7 * text.startswith("last "))
    elif (match := re.fullmatch(r"([a-z]+)\.?,? (.+)", text)) and match[1] in WEEKDAYS:
        day = _parse_day(match[2], today)
        if day.weekday() != WEEKDAYS[match[1]]:
            raise ValueError(f"{day} is a {DAY_NAMES[day.weekday()].title()}")
    else:
        return _parse_calendar_period(text, today)
    return day, day + ONE_DAY


def _parse_calendar_period(text: str, today: date) -> tuple[date, date]:
    for word in re.findall(r"[a-z]{3,}", text):
        if word not in MONTHS:
            raise ValueError(
                f"cannot read {word!r}; write {TIMESTAMP_EXAMPLES}, and a time zone as a UTC offset such as +02:00"
            )
    matches = (re.fullmatch(pattern, text) for pattern in DATE_PATTERNS)
    fields = next((match.groupdict() for match in matches if match), None)
    month_text = (fields or {}).get("month") or ""
    if fields is None or (month_text.isalpha() and month_text not in MONTHS):
        raise ValueError(
            f"expected a date with a four-digit year or a month's name, or an age; write {TIMESTAMP_EXAMPLES}"
        )
    month, day = MONTHS.get(month_text) or _parse_optional_int(month_text), _parse_optional_int(fields.get("day"))
    if "first" in fields:
        month, day = sorted((int(fields["first"]), int(fields["second"])))
        if month != day <= 12:
            raise ValueError("it is ambiguous whether the day or the month is first; write it like 2026-03-14")
    if month is None:
        if (year := int(fields["year"])) > today.year:
            raise ValueError(f"it could be a year or a time of day; write {TIMESTAMP_EXAMPLES}")
        return date(year, 1, 1), date(year + 1, 1, 1)
    first_day = 1 if day is None else day
    year = int(fields["year"]) if fields["year"] else _find_latest_year(month, first_day, today)
    start = date(year, month, first_day)
    return start, start + timedelta(calendar.monthrange(year, month)[1] if day is None else 1)


def _parse_optional_int(text: str | None) -> int | None:
    return int(text) if text else None


def _find_latest_year(month: int, day: int, today: date) -> int:
    year = today.year - ((month, day) > (today.month, today.day))
    while (month, day) == (2, 29) and not calendar.isleap(year):
        year -= 1
    return year

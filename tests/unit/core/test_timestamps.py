import calendar
from datetime import date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from helpers.text_strategies import generate_duration_case, insert_word, invalid_words, letter_cases
from hypothesis import assume, given
from hypothesis import strategies as st

import vadscan
from vadscan.config.options import ScopeOptions
from vadscan.core.timestamps import parse_timestamp
from vadscan.utils.formatting import parse_duration

TOKYO = ZoneInfo("Asia/Tokyo")  # no daylight saving time
TIME_FORMATS = [" %H:%M", "T%H:%M:%S", ", %H:%M:%S", " at %I:%M %p", " %I:%M%p", " %Hh%M", "T%H:%M:%S.000"]
MONTH_FORMATS = ["%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%b %Y", "%Y %B"]
dates = st.dates(date(1971, 1, 1), date(2099, 1, 1))
PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize("text", ["2026-03-14 09:05", "2026/3/14 9:05", "2026-03-14t09:05:00", "2026-03-14T08:05Z"])
def test_parse_timestamp_accepts_absolute_formats(text):
    assert parse_timestamp(text, PARIS) == datetime(2026, 3, 14, 9, 5, tzinfo=PARIS).timestamp()


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("friday", "03-13 00:00", "03-14 00:00"),
        ("Monday", "03-16 00:00", "03-17 00:00"),
        ("last monday", "03-09 00:00", "03-10 00:00"),
        ("Fri 10pm", "03-13 22:00", "03-13 22:00"),
        ("last night", "03-15 18:00", "03-16 08:00"),
        ("Saturday night", "03-14 18:00", "03-15 08:00"),
        ("yesterday 22:00", "03-15 22:00", "03-15 22:00"),
        ("yesterday noon", "03-15 12:00", "03-15 12:00"),
        ("14 March", "03-14 00:00", "03-15 00:00"),
        ("Sat 7 Mar", "03-07 00:00", "03-08 00:00"),
        ("14.03.2026", "03-14 00:00", "03-15 00:00"),
        ("20260302", "03-02 00:00", "03-03 00:00"),
        ("2026-03-02", "03-02 00:00", "03-03 00:00"),
        ("2 days ago", "03-14 09:30", "03-14 09:30"),
        ("90m", "03-16 08:00", "03-16 08:00"),
        ("1w", "03-09 09:30", "03-09 09:30"),
    ],
)
def test_parse_timestamp_accepts_relative_and_natural_language_formats(text, start, end):
    monday = datetime(2026, 3, 16, 9, 30, tzinfo=PARIS)
    timestamps = (parse_timestamp(text, PARIS, is_end=is_end, now=monday) for is_end in (False, True))
    assert [f"{datetime.fromtimestamp(timestamp, PARIS):%Y-%m-%d %H:%M}" for timestamp in timestamps] == [
        f"2026-{start}",
        f"2026-{end}",
    ]


@pytest.mark.parametrize("text", ["7", "soon", "03/02/2026", "night", ""])
def test_parse_timestamp_rejects_invalid_or_ambiguous_text(text):
    with pytest.raises(vadscan.UsageError, match="is not a time"):
        parse_timestamp(text, PARIS)


NOW = datetime(2026, 3, 16, 9, 30, tzinfo=PARIS)

DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%d-%b-%Y", "%d. %B %Y", "%B %d, %Y", "%b %d %Y"),
    *("%a %d %b %Y", "%A, %Y-%m-%d"),
]

current_times = st.datetimes(datetime(2026, 1, 1), datetime(2030, 1, 1)).map(lambda now: now.replace(tzinfo=TOKYO))


@st.composite
def generate_timestamp_case(draw):
    """Return a timestamp text, and the start and end that it denotes in TOKYO."""
    day = draw(dates)
    start = datetime.combine(day, time(), TOKYO)
    match draw(st.sampled_from(["month", "day", "time", "time with offset"])):
        case "month":
            start, text = start.replace(day=1), day.strftime(draw(st.sampled_from(MONTH_FORMATS)))
            end = start + timedelta(calendar.monthrange(day.year, day.month)[1])
        case "day":
            numeric_formats = ["%d.%m.%Y", "%m/%d/%Y"] if day.day > 12 else []
            text, end = day.strftime(draw(st.sampled_from(DATE_FORMATS + numeric_formats))), start + timedelta(1)
        case kind:
            start += timedelta(minutes=draw(st.integers(0, 1439)))
            text_format = draw(st.sampled_from(DATE_FORMATS)) + draw(st.sampled_from(TIME_FORMATS))
            if kind == "time with offset":
                start = start.replace(tzinfo=timezone(timedelta(minutes=15 * draw(st.integers(-48, 56)))))
                text_format += draw(st.sampled_from(["%z", " %z", " UTC%:z", " GMT%z"]))
            text, end = start.strftime(text_format), start
    return draw(letter_cases)(text), start.timestamp(), end.timestamp()


@given(generate_timestamp_case(), current_times)
def test_a_timestamp_round_trips_regardless_of_the_current_date(case, now):
    text, start, end = case
    assert [parse_timestamp(text, TOKYO, is_end=is_end, now=now) for is_end in (False, True)] == [start, end]


@given(generate_duration_case(), st.sampled_from(["", " ago"]))
def test_a_duration_and_an_age_round_trip(case, suffix):
    text, seconds = case
    assert parse_duration(text) == seconds
    assert parse_timestamp(text + suffix, PARIS, now=NOW) == NOW.timestamp() - seconds


@given(generate_timestamp_case() | generate_duration_case(), invalid_words, st.integers(0, 20))
def test_an_invalid_word_in_a_timestamp_or_an_age_is_rejected(case, word, index):
    with pytest.raises(vadscan.UsageError, match="--since"):
        parse_timestamp(insert_word(case[0], word, index), TOKYO, option="--since")


@given(dates, current_times)
def test_a_date_without_a_year_resolves_to_its_most_recent_occurrence(day, now):
    assume((day.month, day.day) != (2, 29))
    result = datetime.fromtimestamp(parse_timestamp(f"{day:%d %B}", TOKYO, now=now), TOKYO)
    assert (result.month, result.day, result.hour) == (day.month, day.day, 0)
    assert result <= now < result.replace(year=result.year + 1)


@pytest.mark.parametrize(
    ("value", "start", "end"),
    [
        ("2025", "2025-01-01T00:00+01:00", "2026-01-01T00:00+01:00"),
        ("March", "2026-03-01T00:00+01:00", "2026-04-01T00:00+02:00"),
        ("April", "2025-04-01T00:00+02:00", "2025-05-01T00:00+02:00"),
        ("29 Feb", "2024-02-29T00:00+01:00", "2024-03-01T00:00+01:00"),
        ("14th of March night", "2026-03-14T18:00+01:00", "2026-03-15T08:00+01:00"),
        (date(2026, 3, 29), "2026-03-29T00:00+01:00", "2026-03-30T00:00+02:00"),
        (datetime(2026, 3, 14, 9, 5), "2026-03-14T09:05+01:00", None),
        (datetime(2026, 3, 14, 9, 5, 0, 250, TOKYO), "2026-03-14T09:05:00.000250+09:00", None),
        ("2026-03-14 22:00 UTC+2", "2026-03-14T22:00+02:00", None),
        ("2026-10-25T02:30+01:00", "2026-10-25T02:30+01:00", None),
        ("Sat Mar 14 22:00:00 UTC 2026", "2026-03-14T22:00Z", None),
        ("20260314_220000", "2026-03-14T22:00+01:00", None),
        ("10pm yesterday", "2026-03-15T22:00+01:00", None),
        ("friday 24:00", "2026-03-14T00:00+01:00", None),
        ("6 months", "2025-09-16T09:30+02:00", None),
        ("6mo", "2025-09-16T09:30+02:00", None),
        ("1 year", "2025-03-16T09:30+01:00", None),
        ("6min", "2026-03-16T09:24+01:00", None),
        ("1.5h", "2026-03-16T08:00+01:00", None),
    ],
)
def test_timestamps_parse_to_the_expected_start_and_end(value, start, end):
    results = [parse_timestamp(value, PARIS, is_end=is_end, allow_bare_m=False, now=NOW) for is_end in (False, True)]
    assert results == [datetime.fromisoformat(text).timestamp() for text in (start, end or start)]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("22:00", "no date"),
        ("14th", "expected a date"),
        ("14/03/26", "four-digit year"),
        ("2200", "a year or a time of day"),
        ("March 2026 22:00", "names no day"),
        ("Friday 14 March 2026", "is a Saturday"),
        ("2026-02-30", "day"),
        ("2026-00", "month"),
        ("2026-03-14 22:00 PST", "'pst'"),
        ("2026-03-14 22:00 +25:00", "UTC offset"),
        ("2026-03-14 08:00-10:00", "end of a range"),
        ("2026-03-14 13:00 am", "from 1 to 12"),
        ("2026-03-14 22:75", "below 60"),
        ("2026-03-29 02:30", "does not exist"),
        ("2026-10-25 02:30", "2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00"),
        ("friday midnight", "ambiguous"),
        ("1y 6m", "ambiguous"),
        ("1.5 months", "whole"),
        ("1,000s", "ambiguous"),
        ("1h 30", "expected a date"),
        ("99999999w", "before the year"),
        ("", "expected a date"),
        (1773500000, "not int"),
    ],
)
def test_a_timestamp_error_names_the_option_the_value_and_the_cause(value, cause):
    with pytest.raises(vadscan.UsageError) as raised:
        ScopeOptions(until=value).parse_scope(PARIS)
    assert str(raised.value).startswith(f"--until: {value!r}")
    assert cause in str(raised.value)


@pytest.mark.parametrize("text", ["6m", "6 M", "6m ago"])
def test_the_unit_m_is_rejected_without_allow_bare_m(text):
    with pytest.raises(vadscan.UsageError, match="min for minutes or mo for months"):
        parse_timestamp(text, PARIS, allow_bare_m=False)

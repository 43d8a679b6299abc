from datetime import UTC, datetime, time
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from helpers.text_strategies import insert_word, invalid_words, letter_cases
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.weekly_schedule import DAY_NAMES, WeeklySchedule, parse_hours

MONDAY_TIMESTAMP = datetime(2026, 3, 9, tzinfo=UTC).timestamp()
HALF_HOUR_TIMESTAMPS = MONDAY_TIMESTAMP + 900 + 1800 * np.arange(7 * 48)


def get_open_slots(text):
    return WeeklySchedule.from_text(text).contains_timestamps(HALF_HOUR_TIMESTAMPS, ZoneInfo("UTC")).reshape(7, 48)


@pytest.mark.parametrize(
    "text",
    [
        "mon-fri 8-17",
        "Monday to Friday, 8am to 5pm",
        "Weekdays 8.00 \u2013 17.00",
        "Mo-Fr 0800-1700",
        "8-5pm Mon-Fri",
        "MON, TUE, Wed, Thurs & Fri: 08:00-12:00, noon-17:00; Sat-Sun closed",
    ],
)
def test_equivalent_opening_hours_formats_parse_to_the_same_schedule(text):
    assert np.array_equal(get_open_slots(text), get_open_slots("Mon-Fri 08:00-17:00"))


@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 47), st.integers(1, 47))
def test_hours_past_midnight_belong_to_their_start_day(first_day, extra_day_count, start_slot, slot_count):
    hours_text = "-".join(f"{slot // 2 % 24:02}:{slot % 2 * 30:02}" for slot in (start_slot, start_slot + slot_count))
    expected = np.zeros(7 * 48, bool)
    for day in range(first_day, first_day + extra_day_count + 1):
        expected[(48 * day + start_slot + np.arange(slot_count)) % (7 * 48)] = True
    assert np.array_equal(
        get_open_slots(
            f"{DAY_NAMES[first_day][:3]}-{DAY_NAMES[(first_day + extra_day_count) % 7]} {hours_text}"
        ).ravel(),
        expected,
    )


@given(st.text("MonFriSat-to,;: 0123456789apm", max_size=25))
def test_arbitrary_schedule_text_parses_or_raises_an_error_with_an_example(text):
    try:
        assert get_open_slots(text).shape == (7, 48)
    except ValueError as error:
        assert "Mon-Fri 08:00-19:00" in str(error)


@st.composite
def generate_schedule_case(draw):
    """Return a schedule text, and the expected mask of the week's open half hours."""
    boundaries = sorted(draw(st.sets(st.integers(0, 7), min_size=2)))
    first_day, name_length = draw(st.integers(0, 6)), draw(st.sampled_from([2, 3, 9]))
    time_format = draw(st.sampled_from(["%H:%M", "%H.%M", "%H%M", "%Hh%M", "%I:%M %p", "%I:%M%p"]))
    range_separator, is_days_first = draw(st.sampled_from(["-", " \u2013 ", " to "])), draw(st.booleans())
    clauses, expected = [], np.zeros(7 * 48, bool)
    for start_day, end_day in pairwise(boundaries):
        days = [(first_day + day) % 7 for day in range(start_day, end_day)]
        names = [DAY_NAMES[day][:name_length].title() for day in days]
        days_text = (
            range_separator.join([names[0], names[-1]]) if len(days) > 1 and draw(st.booleans()) else ", ".join(names)
        )
        if clauses and draw(st.booleans()):
            hours_text = "closed"
        else:
            slots = sorted(draw(st.sets(st.integers(0, 47), min_size=2, max_size=4)))
            ranges = list(zip(slots[::2], slots[1::2], strict=False))
            if len(ranges) == 1 and draw(st.booleans()):
                ranges = [(slots[1], slots[0] + 48)]
            hours_text = ", ".join(
                range_separator.join(time(slot // 2 % 24, slot % 2 * 30).strftime(time_format) for slot in pair)
                for pair in ranges
            )
            for day in days:
                for start, end in ranges:
                    expected[(48 * day + np.arange(start, end)) % len(expected)] = True
        clauses.append(f"{days_text} {hours_text}" if is_days_first else f"{hours_text} {days_text}")
    return draw(letter_cases)(draw(st.sampled_from(["; ", ", ", "\n"])).join(clauses)), expected.reshape(7, 48)


@given(generate_schedule_case())
def test_opening_hours_round_trip(case):
    text, expected = case
    assert np.array_equal(get_open_slots(text), expected)


@given(generate_schedule_case(), invalid_words, st.integers(0, 40))
def test_an_invalid_word_in_opening_hours_is_rejected(case, word, index):
    with pytest.raises(ValueError, match="cannot read"):
        WeeklySchedule.from_text(insert_word(case[0], word, index))


@pytest.mark.parametrize(
    ("text", "equivalent"),
    [
        ("daily 9-17; Sun closed", "Mon-Sat 09:00-17:00"),
        ("closed Sun; 9-17 daily", "Mon-Sat 09:00-17:00"),
        ("9-17; weekends closed", "Mon-Fri 09:00-17:00"),
        ("Mon-Fri 9-17, closed on Wed", "Mon, Tue, Thu, Fri 09:00-17:00"),
        ("9-17 Mon-Fri; 10-14 Sat", "Mon-Fri 09:00-17:00; Sat 10:00-14:00"),
        ("Mon-Fri 9-17; Fri 9-13", "Mon-Thu 09:00-17:00; Fri 09:00-13:00"),
        ("Mon 8-12; Mon 13-17", "Mon 08:00-12:00, 13:00-17:00"),
        ("Mon: noon to midnight", "Mon 12:00-24:00"),
        ("Mon midnight-6", "Mon 00:00-06:00"),
        ("Mon 0-5pm", "Mon 00:00-17:00"),
        ("M-F 1-5pm", "Mon-Fri 13:00-17:00"),
        ("22-6", "daily 22:00-06:00"),
        ("24/7", "Mon-Sun all day"),
        ("Sat; Sun", "Sat-Sun 00:00-24:00"),
    ],
)
def test_opening_hours_parse_like_their_explicit_equivalent(text, equivalent):
    assert np.array_equal(get_open_slots(text), get_open_slots(equivalent))


@pytest.mark.parametrize(
    "text", ["9-5", "9:30-5:30", "09:00-5:00", "9am-5", "noon-10", "11-10", "6-midnight", "11-1am"]
)
def test_ambiguous_12_hour_ranges_are_rejected(text):
    for parse in (parse_hours, WeeklySchedule.from_text):
        with pytest.raises(ValueError, match="is ambiguous"):
            parse(text)

from datetime import timedelta

import pytest
from helpers.text_strategies import generate_duration_case, insert_word, invalid_words
from hypothesis import given
from hypothesis import strategies as st

import vadscan
from vadscan.utils.formatting import format_offset, parse_duration, parse_offset


@given(st.integers(0, 10**6))
def test_parse_offset_inverts_format_offset(seconds):
    assert parse_offset(format_offset(seconds)) == seconds


@pytest.mark.parametrize("text", ["90", "90s", "1.5 min", "1,5 minutes", "1m 30s", "1 Minute, 30 Seconds"])
def test_equivalent_duration_formats_parse_to_the_same_value(text):
    assert parse_duration(text) == 90


@given(generate_duration_case(), invalid_words, st.integers(0, 20))
def test_an_invalid_word_in_a_duration_is_rejected(case, word, index):
    with pytest.raises(ValueError, match="is not a length of time"):
        parse_duration(insert_word(case[0], word, index))


@pytest.mark.parametrize(("value", "seconds"), [("5 ms", 0.005), (timedelta(days=1), 86_400), (1e-05, 1e-05)])
def test_milliseconds_timedeltas_and_floats_parse_to_seconds(value, seconds):
    assert parse_duration(value) == seconds


@pytest.mark.parametrize("text", ["1:75", "1:60:00", "1:30e2", "1,000", "1:2:3:4", ""])
def test_a_malformed_offset_is_rejected(text):
    with pytest.raises(vadscan.UsageError, match="is not a time in a video"):
        parse_offset(text)

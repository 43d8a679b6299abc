"""Hypothesis strategies for text that several parsers accept."""

from hypothesis import strategies as st

UNITS = {
    604_800: ["w", " weeks"],
    86_400: ["d", " day", " days"],
    3600: ["h", " hrs", " hours"],
    60: ["m", "min", " minutes"],
    1: ["s", " sec", " seconds"],
}

letter_cases = st.sampled_from([str, str.lower, str.upper])
invalid_words = st.sampled_from(["xyz", "PST", "CEST", "?", "99999", "ish", "not", "123:456", "(1)", "before"])


@st.composite
def generate_duration_case(draw):
    counts = draw(st.dictionaries(st.sampled_from(list(UNITS)), st.integers(0, 999), min_size=1))
    terms = [f"{counts[unit]}{draw(st.sampled_from(UNITS[unit]))}" for unit in UNITS if unit in counts]
    text = draw(st.sampled_from(["", " ", ", ", " and "])).join(terms)
    return draw(letter_cases)(text), sum(unit * count for unit, count in counts.items())


def insert_word(text, word, index):
    words = text.split(" ")
    words.insert(index % (len(words) + 1), word)
    return " ".join(words)

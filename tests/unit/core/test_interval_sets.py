from hypothesis import given
from hypothesis import strategies as st

from vadscan.core import interval_sets

INTERVAL_LISTS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@given(INTERVAL_LISTS, INTERVAL_LISTS)
def test_interval_operations_match_set_operations(first, second):
    def to_integer_set(intervals):
        return {value for start, end in intervals for value in range(int(start), int(end))}

    first_merged, second_merged = interval_sets.merge_intervals(first), interval_sets.merge_intervals(second)
    assert to_integer_set(interval_sets.intersect_intervals(first_merged, second_merged)) == to_integer_set(
        first
    ) & to_integer_set(second)
    assert to_integer_set(interval_sets.subtract_intervals(first_merged, second_merged)) == to_integer_set(
        first
    ) - to_integer_set(second)
    assert interval_sets.compute_overlap_lengths(first_merged, second_merged).sum() == len(
        to_integer_set(first) & to_integer_set(second)
    )

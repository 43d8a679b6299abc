import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.clock import Clock, Discontinuity


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(-9999, 9999)), max_size=4, unique_by=lambda pair: pair[0]))
def test_offsets_and_timestamps_round_trip(jumps):
    clock, offsets_s = Clock(1e9, None, 100.0, tuple(Discontinuity(*jump) for jump in sorted(jumps))), np.arange(100.0)
    round_trip_offsets = [
        [
            clipped.start_s
            for segment in clock.list_segments()
            if (clipped := segment.clip_to_interval(timestamp, timestamp + 0.5))
        ]
        for timestamp in clock.to_timestamps(offsets_s)
    ]
    assert all(offset_s in candidates for offset_s, candidates in zip(offsets_s, round_trip_offsets, strict=True))
    assert [clock.to_timestamp(segment.end_s, is_end=True) for segment in clock.list_segments()] == pytest.approx(
        [segment.end_timestamp for segment in clock.list_segments()], abs=1e-4
    )

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.media.loudness import detect_onsets


@given(st.integers(0, 2**16), st.integers(0, 590))
def test_level_jump_is_an_onset_at_any_offset_and_slow_rise_is_not(seed, onset_index):
    offsets_s, levels_db = 0.1 * np.arange(600), np.random.default_rng(seed).normal(-60, 2, 600)
    assert not len(detect_onsets(offsets_s, levels_db + 25 * np.sin(offsets_s * np.pi / 60)))
    levels_db[onset_index : onset_index + 3] = -20
    assert detect_onsets(offsets_s, levels_db).tolist() == [(pytest.approx(0.1 * onset_index), -20)]

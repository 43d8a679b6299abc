import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.run_lengths import MAX_RUN_LENGTH, expand_runs, find_runs


@given(st.integers(0, 2**16), st.integers(1, 3000), st.sampled_from([0.0, 0.01, 0.5]))
def test_run_length_encoding_restores_offsets_and_merges_only_repeats(seed, sample_count, jitter_s):
    rng = np.random.default_rng(seed)
    offsets_s = np.cumsum(0.5 + jitter_s * rng.random(sample_count))
    is_repeat = rng.random(sample_count) < rng.choice([0.5, 1.0])
    start_indices, run_lengths, steps_s = find_runs(offsets_s, is_repeat, tolerance_s=0.1)
    assert np.abs(expand_runs(offsets_s[start_indices], run_lengths, steps_s) - offsets_s).max() <= 0.1
    assert set(np.flatnonzero(~is_repeat)) <= set(start_indices)
    assert run_lengths.max() <= MAX_RUN_LENGTH

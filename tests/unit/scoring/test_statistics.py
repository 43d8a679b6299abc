import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.scoring import statistics
from vadscan.scoring.statistics import RobustStats


def test_eq11_is_relative_distance_to_next_frame_and_spans_no_gap():
    embeddings = np.array([[3.0, 4.0], [3.0, 3.0], [0.0, 2.0], [0.0, 1.0], [9.0, 9.0]])
    differences = statistics.compute_temporal_difference(embeddings, np.array([True, False, True, False]))
    assert differences == pytest.approx([0.2, 0.2, 0.5, 0.5, 0.0])


@given(st.lists(st.tuples(st.floats(0.05, 4), st.floats(-5, 5)), min_size=1, max_size=30))
def test_smoothing_is_gaussian_over_time(samples):
    times_s, values = np.cumsum([gap_s for gap_s, _ in samples]), np.array([value for _, value in samples])
    weights = [
        [math.exp(-0.5 * ((time_s - other_time_s) / 0.7) ** 2) for other_time_s in times_s] for time_s in times_s
    ]
    assert statistics.smooth_gaussian(values, times_s, 0.7) == pytest.approx(
        np.dot(weights, values) / np.sum(weights, 1), abs=0.05
    )


def test_robust_stats_ignore_an_outlier():
    assert RobustStats.from_values(np.array([0.0, 1, 2, 3, 1e9]), 0.1) == RobustStats(2, pytest.approx(1.4826))

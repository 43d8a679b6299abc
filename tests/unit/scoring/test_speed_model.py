import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.features import FLOW_VECTOR_DTYPE
from vadscan.scoring.speed_model import CONFIG, SpeedModel, compute_top_cell_means

SEEDS = st.integers(0, 2**16)


def make_flow_vectors(cell, log_speed, direction, count=1):
    flow_vectors = np.zeros(count, FLOW_VECTOR_DTYPE)
    flow_vectors["cell"], flow_vectors["log_speed"], flow_vectors["direction"] = cell, log_speed, direction
    return flow_vectors


def test_speed_z_score_depends_on_cell():
    far_cell, near_cell = 40, 600
    model = SpeedModel.from_flow_vectors(
        np.concatenate([make_flow_vectors(far_cell, 30, 0, 2000), make_flow_vectors(near_cell, 90, 128, 2000)])
    )
    assert model.compute_z_scores(make_flow_vectors(far_cell, 90, 0))[0] > 4
    assert abs(model.compute_z_scores(make_flow_vectors(near_cell, 90, 0))[0]) < 0.5


@given(SEEDS, st.integers(0, 60))
def test_top_cell_means_average_largest_z_scores_per_sample(seed, count):
    rng = np.random.default_rng(seed)
    sample_indexes, z_scores = np.sort(rng.integers(5, size=count)), rng.uniform(-3, 7, count)
    expected = [
        np.sort(z_scores[sample_indexes == sample_index].clip(0))[-CONFIG.top_cell_count :].sum()
        / CONFIG.top_cell_count
        for sample_index in range(5)
    ]
    assert compute_top_cell_means(z_scores, sample_indexes, 5) == pytest.approx(expected, abs=0.07)

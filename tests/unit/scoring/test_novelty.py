import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from vadscan.scoring import novelty

SEEDS = st.integers(0, 2**16)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 8))
def test_windows_cover_every_sample_and_span_no_gap(run_lengths, window_length):
    times_s = np.concatenate([1000 * run_index + 0.5 * np.arange(count) for run_index, count in enumerate(run_lengths)])
    window_indexes = novelty.compute_window_indexes(times_s, window_length)
    assert set(window_indexes.ravel()) == set(range(len(times_s)))
    assert (np.ptp(times_s[window_indexes], axis=1) < 100).all()


def make_windows(points):
    return novelty.WindowFeatures(
        {"subject": points}, np.arange(len(points))[:, None], np.arange(len(points), dtype=float)
    )


@given(SEEDS, st.integers(1, 3))
def test_novelty_is_mean_knn_distance_outside_exclusion_radius(seed, neighbor_count):
    points = np.random.default_rng(seed).normal(size=(30, 4))
    distances = cdist(points, points) / np.sqrt(points.var(axis=0).sum())
    distances[cdist(*[np.arange(30)[:, None]] * 2) < 5] = np.inf
    actual = novelty.MemoryBank(make_windows(points), neighbor_count).compute_distances(
        make_windows(points), exclusion_radius_s=5
    )
    assert actual == pytest.approx(np.sort(distances)[:, :neighbor_count].mean(axis=1))


def test_memory_bank_is_bounded_and_returns_nan_without_neighbors():
    points = np.random.default_rng(0).normal(size=(5000, 2))
    assert len(novelty.MemoryBank(make_windows(points), 2).times_s) == novelty.CONFIG.max_memory_bank_size
    assert np.isnan(
        novelty.MemoryBank(make_windows(points[:3]), 2).compute_distances(
            make_windows(points[:3]), exclusion_radius_s=5
        )
    ).all()


def test_window_scores_are_averaged_onto_samples():
    sample_scores = novelty.average_onto_samples(np.array([1.0, 3.0, np.nan]), np.array([[0, 1], [1, 2], [2, 3]]), 4)
    assert sample_scores == pytest.approx([1, 2, 3, np.nan], nan_ok=True)

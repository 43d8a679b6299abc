import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.scoring import fusion, peaks, signals

SEEDS = st.integers(0, 2**16)


def make_camera_signals(rng, count):
    values = {
        signal: rng.normal(0, 0.05, count).astype(np.float32) for signal in (*signals.SIGNALS, signals.ZERO_SHOT_SIGNAL)
    }
    return values, fusion.SampleSeries(0.5 * np.arange(count), np.ones(count, bool), np.zeros(count, bool))


def compute_fused_scores(*cameras):
    values, series = map(list, zip(*cameras, strict=True))
    return [
        model.compute_scores(model.compute_contributions(signal_values), sample_series)
        for model, (signal_values, sample_series) in zip(fusion.fit_fusion_models(values, series), cameras, strict=True)
    ]


@given(SEEDS)
def test_low_noise_is_always_graded_faint(seed):
    (scores,) = compute_fused_scores(make_camera_signals(np.random.default_rng(seed), 2000))
    assert peaks.get_grade(peaks.compute_rank_score(scores.max(), 1000)) == peaks.FAINT


def test_fusion_does_not_mutate_its_inputs():
    camera = make_camera_signals(np.random.default_rng(0), 500)
    for values in camera[0].values():
        values.flags.writeable = False
    assert np.array_equal(compute_fused_scores(camera), compute_fused_scores(camera))
    assert set(camera[0]) == {*signals.SIGNALS, signals.ZERO_SHOT_SIGNAL}


def test_equal_deviation_scores_equally_on_cameras_with_different_medians():
    rng = np.random.default_rng(0)
    cameras = [make_camera_signals(rng, 50_000), make_camera_signals(rng, 50_000)]
    cameras[1][0][signals.MOTION_REGION_SIGNAL] += 1
    for values, _ in cameras:
        values[signals.MOTION_REGION_SIGNAL][100:110] += 2.5
    first_score, second_score = (scores[105] for scores in compute_fused_scores(*cameras))
    assert first_score > 3
    assert second_score == pytest.approx(first_score, rel=0.1)

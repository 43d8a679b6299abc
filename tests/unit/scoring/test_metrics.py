import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from vadscan.scoring import metrics


def test_eq13_is_ratio_of_within_video_to_between_video_separation():
    videos = [(np.array([True, False]), np.array([0.9, 0.3])), (np.array([False, False]), np.array([0.0, 0.2]))]
    assert metrics.compute_score_ratio(videos) == pytest.approx((0.9 - 0.3) / (0.3 - 0.1))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2, max_size=30))
def test_auc_equals_probability_that_abnormal_frame_outscores_normal_frame(frames):
    labels, scores = map(np.array, zip(*frames, strict=True))
    wins = [
        (abnormal_score > normal_score) + (abnormal_score == normal_score) / 2
        for abnormal_score in scores[labels]
        for normal_score in scores[~labels]
    ]
    assert metrics.compute_metrics([(labels, scores)])["micro_auc"] == (
        pytest.approx(100 * np.mean(wins)) if wins else None
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_average_precision_matches_scikit_learn(frames):
    labels, scores = map(np.array, zip(*frames, (True, 2), (False, 3), strict=True))
    assert metrics.compute_average_precision(labels, scores) == pytest.approx(average_precision_score(labels, scores))

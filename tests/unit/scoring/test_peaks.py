import numpy as np

from vadscan.scoring import peaks


def test_high_scores_merge_into_peaks_with_bounded_idle_extension():
    z_scores, is_idle = np.zeros(200), np.zeros(200, bool)
    z_scores[[10, 11, 15]], z_scores[100:], z_scores[101], is_idle[103:] = [2, 4, 3], 2, 5, True
    actual = peaks.find_peaks(z_scores, 0.5 * np.arange(200), is_idle, 1.0, max_count=9)
    assert actual == [(100, 101, 122), (10, 11, 15)]


def test_grade_threshold_rises_with_activity_duration():
    assert [peaks.get_grade(peaks.compute_rank_score(4.0, active_s)) for active_s in (60, 36_000, 2_000_000)] == [
        "strong",
        "notable",
        "faint",
    ]

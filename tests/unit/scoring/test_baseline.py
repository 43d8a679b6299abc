import numpy as np
from helpers.timelines import make_timeline

from vadscan.scoring import baseline


def test_repeated_extreme_peaks_all_reach_the_peak_threshold():
    scores = np.append(np.linspace(1, 4, 200), [8.0, 9.0, 12.0, 20.0])
    assert 4 < baseline.compute_peak_threshold(make_timeline(8 * 86_400), scores) <= 8

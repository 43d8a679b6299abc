from types import SimpleNamespace

import numpy as np
import pytest

from vadscan.events.audio import compute_threshold_db


@pytest.mark.parametrize(("period_s", "is_ordinary"), [(300, True), (3600, False)])
def test_only_onsets_throughout_the_footage_raise_the_threshold(period_s, is_ordinary):
    timeline = SimpleNamespace(starts_s=np.zeros(1), ends_s=np.full(1, 86_400.0))
    times_s, level_histogram_s = np.arange(0.0, 86_400, period_s), np.eye(101)[30] * 86_400
    assert compute_threshold_db(timeline, level_histogram_s, times_s, np.full(len(times_s), -20.0)) == (
        -14 if is_ordinary else -40
    )

import numpy as np
import pytest
from helpers.timelines import make_timeline

from vadscan.verification.margins import compute_margin_thresholds
from vadscan.verification.verifier import VerificationResults


@pytest.mark.parametrize(
    ("hour_count", "active_fraction", "period_s", "margins", "expected"),
    [
        pytest.param(6, 0.5, 100, [0.9, 1.3], 1.9, id="ordinary activity resembles it"),
        pytest.param(6, 0.5, 100, [3.0], 2.5, id="a plain incident is never hidden"),
        pytest.param(6, 0.5, 100, [-0.5, 2.0, 2.0], 1.0, id="frequent alarms beside ordinary activity"),
        pytest.param(6, 0.5, 3600, [2.0], 1.0, id="an alarm every hour"),
        pytest.param(6, 0.02, 500, [2.0], 1.0, id="alarms are the only activity"),
        pytest.param(3, 0.5, 100, [1.3], 1.0, id="too little footage"),
    ],
)
def test_only_normal_activity_raises_the_margin_threshold(hour_count, active_fraction, period_s, margins, expected):
    times_s = np.arange(0.0, 3600 * hour_count, period_s)
    verifications = VerificationResults(
        times_s, np.resize(margins, len(times_s))[:, None].repeat(2, 1), np.zeros(len(times_s), bool)
    )
    timeline = make_timeline(3600 * hour_count, active_fraction)
    assert compute_margin_thresholds(timeline, verifications, np.array([False, True])) == pytest.approx([expected, 1])

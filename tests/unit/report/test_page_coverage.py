from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from vadscan.report.coverage import CameraIntervals, Coverage
from vadscan.report.page_coverage import build_page_coverage
from vadscan.report.summary import Summary

PARIS = ZoneInfo("Europe/Paris")


def test_repeated_dst_hour_is_analyzed_only_if_both_occurrences_are():
    start_timestamp = datetime(
        2026, 10, 24, 23, tzinfo=UTC
    ).timestamp()  # 01:00 in Paris, two hours before 03:00 becomes 02:00
    requested, analyzed = (
        start_timestamp + 3600 * np.array([[0, 4]]),
        start_timestamp + 3600 * np.array([[0, 2], [3, 4]]),
    )
    summary = Summary(None, None, "", "", "", [Coverage("a")], [], [], {})
    summary.intervals["a"] = CameraIntervals(requested, analyzed)
    wall_analyzed = np.array(build_page_coverage(summary, PARIS)["cameras"]["a"]["analyzed"])
    assert (wall_analyzed % 86_400 / 3600).tolist() == [[1, 2], [3, 4]]

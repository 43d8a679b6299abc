"""Coverage intervals that the page intersects with its filters, so that its claims match the terminal's."""

from typing import Any

import numpy as np

from vadscan.core import interval_sets
from vadscan.core.clock import DAY_S, UTC_OFFSET_STEP_S, TimeZone, to_wall_clock_s
from vadscan.core.interval_sets import Intervals
from vadscan.report.availability import MIN_GAP_S
from vadscan.report.claims import assess_coverage, has_unlocated_limitations
from vadscan.report.summary import Summary


def build_page_coverage(summary: Summary, timezone: TimeZone) -> dict[str, Any]:
    """Return the coverage page data. Intervals are in wall-clock seconds since 1970 in `timezone`."""
    cameras = {}
    for camera in summary.cameras:
        requested, analyzed = summary.intervals[camera.camera]
        # An hour that repeats at a clock change counts as analyzed only if both occurrences were.
        wall_unanalyzed = _convert_to_wall_clock(interval_sets.subtract_intervals(requested, analyzed), timezone)
        wall_analyzed = interval_sets.subtract_intervals(_convert_to_wall_clock(analyzed, timezone), wall_unanalyzed)
        camera_summary = summary.select_camera(camera)
        cameras[camera.camera] = {
            "requested": _convert_to_wall_clock(requested, timezone).round(1).tolist(),
            "analyzed": wall_analyzed.round(1).tolist(),
            "analyzedSeconds": camera.looked_at_s,
            "isComplete": assess_coverage(camera_summary).is_complete,
            "isLocated": not has_unlocated_limitations(camera_summary),
            "knowsVisits": not camera.visits_unknown_s,
        }
    return {"cameras": cameras, "maxGapSeconds": MIN_GAP_S}


def _convert_to_wall_clock(intervals: Intervals, timezone: TimeZone) -> Intervals:
    """Convert `intervals` (shape (n, 2), epoch seconds) to wall-clock seconds.

    Intervals are split where the UTC offset changes. A skipped hour is included in an interval that spans it.
    """
    if not len(intervals):
        return intervals
    day_starts = np.arange(intervals[0, 0] // DAY_S, intervals[-1, 1] // DAY_S + 2) * DAY_S
    split_points = day_starts[:-1][np.diff(to_wall_clock_s(day_starts, timezone) - day_starts) != 0, None] + np.arange(
        0, DAY_S + 1, UTC_OFFSET_STEP_S
    )
    edges = np.union1d(intervals, split_points)
    subintervals = np.column_stack([edges[:-1], edges[1:]])
    subintervals = subintervals[
        interval_sets.compute_overlap_lengths(intervals, subintervals) > np.diff(subintervals).ravel() / 2
    ]
    starts = to_wall_clock_s(subintervals[:, 0], timezone)
    ends = np.maximum(starts + np.diff(subintervals).ravel(), to_wall_clock_s(subintervals[:, 1], timezone))
    return interval_sets.merge_intervals(np.column_stack([starts, ends]))

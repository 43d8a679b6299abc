"""Per-camera alarm thresholds, estimated from normal activity. They do not depend on how often alarms occurred."""

import numpy as np

from vadscan.core.clock import DAY_S
from vadscan.core.timeline import Timeline
from vadscan.core.weekly_schedule import WEEK_S
from vadscan.scoring import peaks

BLOCK_S = 600.0  # duration of the blocks over which a baseline is estimated
MIN_BASELINE_FOOTAGE_S = 4 * 3600.0  # With less footage, one long incident could become the baseline.
# A peak of this many times the camera's median peak is anomalous, however often it recurs.
MAX_PEAK_CONTRAST = 2.0


def estimate_baseline(timeline: Timeline, block_indexes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the level that is reached in more than half of a camera's footage, or -inf if there is none.

    `values` has a row for each of `block_indexes`, which number the timeline in steps of BLOCK_S.
    """
    durations_s = timeline.ends_s - timeline.starts_s
    total_s = float(durations_s.sum())
    if total_s < MIN_BASELINE_FOOTAGE_S or not len(values):
        return np.full(values.shape[1:], -np.inf)
    weights = sum_per_block(timeline, block_indexes, durations_s)
    descending_order = np.argsort(-values, axis=0)
    is_reached = weights[descending_order].cumsum(axis=0) > total_s / 2
    return np.where(is_reached, np.take_along_axis(values, descending_order, axis=0), -np.inf).max(axis=0)


def sum_per_block(timeline: Timeline, block_indexes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return the sum per block of `amounts`, which holds one value per stored segment, spread evenly over it."""
    edges_s = np.column_stack([timeline.starts_s, timeline.ends_s]).ravel()
    totals = np.repeat(np.cumulative_sum(amounts, include_initial=True), 2)[1:-1]
    return np.diff(np.interp(BLOCK_S * np.add.outer(block_indexes, [0, 1]), edges_s, totals))[:, 0]


def compute_peak_threshold(timeline: Timeline, peak_scores: np.ndarray) -> float:
    """Return the score from which speed or novelty alone is notable. It is infinite below a week of footage.

    It is the score that this camera reaches about once a week, capped at MAX_PEAK_CONTRAST times its median peak, and
    at least STRONG_RANK_SCORE.
    """
    days = {video.start.timestamp // DAY_S for video in timeline.videos if video.start.timestamp is not None}
    recorded_s = max(float((timeline.ends_s - timeline.starts_s).sum()), len(days) * DAY_S - 1)
    if not (week_count := int(recorded_s // WEEK_S)):
        return np.inf
    if len(peak_scores) < week_count:
        return peaks.STRONG_RANK_SCORE
    weekly_score = np.sort(peak_scores)[-week_count]
    return float(max(peaks.STRONG_RANK_SCORE, min(weekly_score, MAX_PEAK_CONTRAST * np.median(peak_scores))))

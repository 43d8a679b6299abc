"""Set operations on time intervals, stored as (N, 2) arrays of sorted, disjoint [start, end) rows."""

from collections.abc import Sequence

import numpy as np

type Intervals = np.ndarray


def merge_intervals(pairs: Sequence[tuple[float, float]] | np.ndarray, max_gap_s: float = 0.0) -> Intervals:
    """Return the union of the (start, end) `pairs`, with gaps of up to `max_gap_s` closed."""
    intervals = np.reshape(np.asarray(pairs, float), (-1, 2))
    intervals = intervals[intervals[:, 0] < intervals[:, 1]]
    starts, ends = intervals[np.argsort(intervals[:, 0])].T
    running_max_ends = np.maximum.accumulate(ends)
    is_interval_start = starts > np.append(-np.inf, running_max_ends)[:-1] + max_gap_s
    return np.column_stack([starts[is_interval_start], running_max_ends[np.roll(is_interval_start, -1)]])


def _contains_times(intervals: Intervals, times: np.ndarray) -> np.ndarray:
    return np.searchsorted(intervals.ravel(), times, "right") % 2 == 1


def _filter_by_membership(first: Intervals, second: Intervals, is_in_second: bool) -> Intervals:
    """Return the parts of `first` that are inside `second` if `is_in_second`, otherwise those outside it."""
    boundaries = np.union1d(first, second)
    is_retained = _contains_times(first, boundaries[:-1]) & (_contains_times(second, boundaries[:-1]) == is_in_second)
    return merge_intervals(np.column_stack([boundaries[:-1], boundaries[1:]])[is_retained])


def intersect_intervals(first: Intervals, second: Intervals) -> Intervals:
    return _filter_by_membership(first, second, True)


def subtract_intervals(first: Intervals, second: Intervals) -> Intervals:
    return _filter_by_membership(first, second, False)


def compute_total_length(intervals: Intervals) -> float:
    return float(np.diff(intervals).sum())


def compute_overlap_lengths(intervals: Intervals, pairs: Sequence[tuple[float, float]] | np.ndarray) -> np.ndarray:
    """Return the length of each (start, end) pair's intersection with `intervals`. The pairs may overlap."""
    pairs = np.reshape(pairs, (-1, 2))
    if not len(intervals):
        return np.zeros(len(pairs))
    cumulative_lengths = np.repeat(np.cumulative_sum(np.diff(intervals).ravel(), include_initial=True), 2)[1:-1]
    return np.diff(np.interp(pairs, intervals.ravel(), cumulative_lengths))[:, 0]

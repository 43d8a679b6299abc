"""Run-length encoding of evenly spaced samples with equal values."""

from typing import NamedTuple

import numpy as np

MAX_RUN_LENGTH = 1024  # in samples


class RunLengths(NamedTuple):
    start_indexes: np.ndarray
    counts: np.ndarray
    steps_s: np.ndarray


def find_runs(offsets_s: np.ndarray, is_repeat: np.ndarray, tolerance_s: float) -> RunLengths:
    """Group samples into evenly spaced runs, so that no decoded offset is off by more than `tolerance_s`.

    `is_repeat` marks the samples whose values equal those of the preceding sample.
    """
    is_run_start = ~is_repeat
    is_run_start[:1] = True
    while True:
        start_indexes = np.flatnonzero(is_run_start)
        counts = np.diff(start_indexes, append=len(offsets_s))
        steps_s = (offsets_s[start_indexes + counts - 1] - offsets_s[start_indexes]) / np.maximum(1, counts - 1)
        errors_s = np.abs(expand_runs(offsets_s[start_indexes], counts, steps_s) - offsets_s)
        needs_split = (np.maximum.reduceat(errors_s, start_indexes) > tolerance_s) | (counts > MAX_RUN_LENGTH)
        if not needs_split.any():
            return RunLengths(start_indexes, counts, steps_s)
        is_run_start[(start_indexes + counts // 2)[needs_split]] = True


def expand_runs(offsets_s: np.ndarray, counts: np.ndarray, steps_s: np.ndarray) -> np.ndarray:
    """Return the offset of every sample. `offsets_s` holds the offset of each run's first sample."""
    indexes_in_run = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(offsets_s, counts) + indexes_in_run * np.repeat(steps_s, counts)


def compute_max_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique `keys`, and the maximum of `values` for each."""
    order = np.argsort(keys, kind="stable")
    start_indexes = np.flatnonzero(np.diff(keys[order], prepend=-np.inf))
    return keys[order][start_indexes], np.maximum.reduceat(values[order], start_indexes)

"""Peak detection in a score series, and the mapping of scores to grades."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

PEAK_RADIUS_S = 1.0  # radius of the window of samples that describes a peak
MAX_CANDIDATE_COUNT = 3000  # peak budget of a ranking, divided among its partitions
PEAK_THRESHOLD = 1.0  # z-score above which a sample belongs to a peak
STRONG, NOTABLE, FAINT = "strong", "notable", "faint"
NOTABLE_RANK_SCORE = 3.0  # lowest rank score graded notable. Incidents of all detectors are ordered on this scale.
STRONG_RANK_SCORE = 4.25  # lowest rank score graded strong
MAX_FAINT_RANK_SCORE = NOTABLE_RANK_SCORE - 0.05
MAX_EVENT_GAP_S = 6.0  # Detections this close together belong to one event.
GRADE_THRESHOLDS = {STRONG: STRONG_RANK_SCORE, NOTABLE: NOTABLE_RANK_SCORE, FAINT: -math.inf}


@dataclass(frozen=True)
class PeakConfig:
    """Origin: set by judgment."""

    max_merge_gap_s: float = 3.0  # Runs above the threshold are merged across gaps up to this long.
    max_idle_extension_s: float = 10.0  # how long a peak may continue after the last non-idle sample
    decorrelation_time_s: float = 3.0  # duration of activity that counts as one independent sample
    min_notable_z_score: float = 2.25  # floor of compute_notable_threshold


CONFIG = PeakConfig()


class Peak(NamedTuple):
    """Sample indexes of a peak's start, maximum and inclusive end."""

    first_index: int
    peak_index: int
    last_index: int


def find_peaks(
    z_scores: np.ndarray, times_s: np.ndarray, is_idle: np.ndarray, threshold: float, max_count: int
) -> list[Peak]:
    """Return the `max_count` highest runs of `z_scores` above `threshold`, highest first.

    The maximum of each run is taken over its non-idle samples.
    """
    high_indexes, non_idle_indexes = np.flatnonzero(z_scores > threshold), np.flatnonzero(~is_idle)
    last_non_idle_s = np.append(-np.inf, times_s[non_idle_indexes])[
        np.searchsorted(non_idle_indexes, high_indexes, "right")
    ]
    high_indexes = high_indexes[times_s[high_indexes] - last_non_idle_s <= CONFIG.max_idle_extension_s]
    if not len(high_indexes):
        return []
    boundaries = np.flatnonzero(np.diff(times_s[high_indexes], prepend=-np.inf, append=np.inf) > CONFIG.max_merge_gap_s)
    eligible_scores = np.where(is_idle[high_indexes], -np.inf, z_scores[high_indexes])
    run_maxima = np.maximum.reduceat(eligible_scores, boundaries[:-1])
    return [
        Peak(
            int(high_indexes[boundaries[run_index]]),
            int(
                high_indexes[
                    boundaries[run_index] + eligible_scores[boundaries[run_index] : boundaries[run_index + 1]].argmax()
                ]
            ),
            int(high_indexes[boundaries[run_index + 1] - 1]),
        )
        for run_index in np.argsort(-run_maxima, kind="stable")[:max_count]
        if np.isfinite(run_maxima[run_index])
    ]


def compute_notable_threshold(active_s: float) -> float:
    """Return about the highest z-score that chance reaches in `active_s` seconds of activity."""
    return max(
        CONFIG.min_notable_z_score, math.sqrt(2 * math.log(max(1.0, active_s / CONFIG.decorrelation_time_s))) - 0.75
    )


def compute_rank_score(z_score: float, active_s: float) -> float:
    return NOTABLE_RANK_SCORE + z_score - compute_notable_threshold(active_s)


def get_grade(rank_score: float) -> str:
    return next(grade for grade, threshold in GRADE_THRESHOLDS.items() if rank_score >= threshold)

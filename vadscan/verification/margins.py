"""Per-camera thresholds for verification margins, and the margins' effect on frame scores."""

from dataclasses import dataclass, replace

import numpy as np

from vadscan.core.run_lengths import compute_max_by_key
from vadscan.core.timeline import Timeline
from vadscan.core.verification import VerificationResults
from vadscan.scoring.baseline import BLOCK_S, estimate_baseline, sum_per_block
from vadscan.scoring.partition_scores import PartitionScores


@dataclass(frozen=True)
class MarginConfig:
    """Origin: set by judgment; no labeled footage is long enough to choose them on."""

    min_active_fraction: float = 0.1  # of a block's samples. With less, one event may be all of its activity.
    max_margin_threshold: float = 2.5  # No baseline suppresses a margin above this: a fire may last for hours.
    margin_smoothing_sigma_s: float = 2.0  # sigma of the Gaussian that spreads margins over nearby samples
    zero_margin_prior_weight: float = 0.3  # weight of a zero margin in that weighted mean


CONFIG = MarginConfig()


def compute_margin_thresholds(
    timeline: Timeline, verifications: VerificationResults, is_site_specific: np.ndarray
) -> np.ndarray:
    """Return each kind's margin threshold on this camera: its baseline plus 1, from 1 to `max_margin_threshold`.

    Some junctions resemble a crash all day. A block's lowest margin represents its normal activity. The threshold of a
    site-specific kind is always 1.
    """
    if not len(verifications.times_s):
        return np.ones(len(is_site_specific))
    margins = np.where(verifications.is_close_up[:, None], np.inf, verifications.margins)
    block_indexes, negated_minima = compute_max_by_key(verifications.times_s // BLOCK_S, -margins)
    counts = np.array([(segment.active_count, segment.sample_count) for segment in timeline.stored_segments], float)
    active_counts, sample_counts = (sum_per_block(timeline, block_indexes, column) for column in counts.T)
    is_usable = (active_counts >= CONFIG.min_active_fraction * sample_counts) & np.isfinite(negated_minima).all(axis=1)
    baseline = estimate_baseline(timeline, block_indexes[is_usable], -negated_minima[is_usable])
    return np.where(is_site_specific, 1.0, np.clip(baseline + 1, 1.0, CONFIG.max_margin_threshold))


def add_verification_margins(partition_scores: PartitionScores, verifications: VerificationResults) -> PartitionScores:
    """Add the Gaussian-weighted mean of nearby margins to the scores. It decays to 0 away from verifications."""
    times_s = partition_scores.series.times_s
    sums = np.zeros(len(partition_scores.scores), np.float32)
    weights = np.full_like(sums, CONFIG.zero_margin_prior_weight)
    for time_s, margin in zip(verifications.times_s, verifications.margins.max(axis=1), strict=True):
        window = slice(*np.searchsorted(times_s, time_s + 4 * CONFIG.margin_smoothing_sigma_s * np.array([-1, 1])))
        kernel_weights = np.exp(-0.5 * ((times_s[window] - time_s) / CONFIG.margin_smoothing_sigma_s) ** 2)
        sums[window] += max(0.0, margin) * kernel_weights
        weights[window] += kernel_weights
    score_increments = sums / weights
    return replace(
        partition_scores,
        verifications=verifications,
        scores=partition_scores.scores + score_increments,
        z_scores=partition_scores.z_scores + score_increments,
    )

"""Time series operations and robust statistics."""

from dataclasses import dataclass

import numpy as np

SMOOTHING_SIGMA_S = 0.75  # sigma of the Gaussian that smooths scores
PAPER_SMOOTHING_SIGMA_S = 21 / 30  # Table 4's 21 frames, at UCF-Crime's frame rate
MAX_NEIGHBOR_COUNT = 100  # limits the samples on each side that smoothing uses
CAMERA_PRIOR_COUNT = 1000  # default of NormalizationConfig.camera_prior_count


def smooth_gaussian(values: np.ndarray, times_s: np.ndarray, sigma_s: float) -> np.ndarray:
    """Smooth `values` with a Gaussian over `times_s`, truncated at 4 `sigma_s`.

    Weights depend on time, not on index, so samples may be unevenly spaced and nothing is smoothed across a gap.
    """
    sums, weights = values.astype(np.float32), np.ones(len(values), np.float32)
    for lag in range(1, min(MAX_NEIGHBOR_COUNT, len(values))):
        scaled_gaps = ((times_s[lag:] - times_s[:-lag]) / sigma_s).astype(np.float32)
        if scaled_gaps.min() > 4:
            break
        weight = np.exp(-0.5 * np.minimum(scaled_gaps, 10) ** 2) * (scaled_gaps <= 4)
        sums[lag:] += weight * values[:-lag]
        sums[:-lag] += weight * values[lag:]
        weights[lag:] += weight
        weights[:-lag] += weight
    return sums / weights


def compute_temporal_difference(embeddings: np.ndarray, is_contiguous: np.ndarray) -> np.ndarray:
    """Eq. 11 without Z: return each embedding's relative distance to the next.

    `is_contiguous[t]` is whether sample t + 1 directly follows t. The last sample of a run repeats the previous value.
    """
    differences = (
        np.linalg.norm(np.diff(embeddings, axis=0), axis=1) / np.linalg.norm(embeddings[:-1], axis=1) * is_contiguous
    )
    return np.where(np.append(is_contiguous, False), np.pad(differences, (0, 1)), np.pad(differences, (1, 0)))


def normalize_min_max(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values - low) / (high - low) if high > low else np.ones_like(values)


def compute_shrinkage_weight(count: float, prior_count: float) -> float:
    """Return the weight, from 0 to 1, of an estimate from `count` samples against its prior."""
    return count / (count + prior_count)


@dataclass(frozen=True)
class RobustStats:
    """A median, and a median absolute deviation (MAD) scaled to estimate the standard deviation."""

    median: float
    mad: float

    @classmethod
    def from_values(cls, values: np.ndarray, min_mad: float) -> RobustStats:
        """Estimate from `values`. The floor `min_mad` keeps noise in uneventful footage from getting high z-scores."""
        if not len(values):
            return cls(0.0, min_mad)
        median = float(np.median(values))
        return cls(median, max(min_mad, 1.4826 * float(np.median(np.abs(values - median)))))

    def shrink_toward(self, prior: RobustStats, weight: float) -> RobustStats:
        """Interpolate between `prior` (`weight` 0) and these statistics (`weight` 1)."""
        return RobustStats(
            prior.median + weight * (self.median - prior.median), prior.mad + weight * (self.mad - prior.mad)
        )

    def compute_z_scores(self, values: np.ndarray) -> np.ndarray:
        return (values - self.median) / self.mad


@dataclass(frozen=True)
class NormalizationConfig:
    """Parameters for converting a signal to robust z-scores."""

    min_mad: float
    # sample count at which a camera's statistics weigh as much as the archive's
    camera_prior_count: float = CAMERA_PRIOR_COUNT
    archive_prior_count: float = 0.0  # sample count at which the archive's MAD weighs as much as `min_mad`
    # Floor of the median. If positive, only positive values are used, so that motion is compared with motion however
    # many samples have none.
    min_median: float = -np.inf

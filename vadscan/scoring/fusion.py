"""Fusion of the signals into one score that is comparable across cameras."""

from dataclasses import dataclass, replace

import numpy as np

from vadscan.scoring.signals import NOVELTY_SIGNAL, SIGNALS, Signal, SignalValues
from vadscan.scoring.statistics import (
    CAMERA_PRIOR_COUNT,
    SMOOTHING_SIGMA_S,
    NormalizationConfig,
    RobustStats,
    compute_shrinkage_weight,
    smooth_gaussian,
)

# The archive's MAD is shrunk toward its floor because, in a few minutes of footage, the incidents themselves inflate
# it.
FUSED_NORMALIZATION = NormalizationConfig(1.5, archive_prior_count=CAMERA_PRIOR_COUNT, min_median=0.0)
IDENTITY_STATS = RobustStats(0.0, 1.0)


@dataclass(frozen=True)
class FusionConfig:
    """Origin: set so that noise and a few seconds of footage give no incident."""

    max_statistic_sample_count: int = 200_000  # Statistics of more samples are estimated from a strided subsample.
    black_frame_score: float = -3.0  # z-score assigned to black frames
    learned_signal_prior_count: int = 240  # active sample count at which a learned signal has half its weight
    # Contributions of learned signals grow logarithmically above about this value. An insect near the lens has extreme
    # speed and novelty, but must not outrank a fire.
    compression_scale: float = 4.0


CONFIG = FusionConfig()


@dataclass(frozen=True)
class SampleSeries:
    """Times and flags of one camera's samples. All arrays have shape (sample_count,)."""

    times_s: np.ndarray
    is_active: np.ndarray
    is_black: np.ndarray
    typicality: float = 1.0  # see adaptation.compute_typicality
    sampling_fraction: float = 1.0  # fraction of the camera's active samples that this series contains

    @property
    def active_count(self) -> float:
        """The estimated number of active samples of the whole camera."""
        return float(self.is_active.sum()) / self.sampling_fraction


def _estimate_pooled_stats(camera_values: list[np.ndarray], config: NormalizationConfig) -> RobustStats:
    step = 1 + sum(map(len, camera_values)) // CONFIG.max_statistic_sample_count
    pooled_values = np.concatenate([values[::step] for values in camera_values])
    stats = RobustStats.from_values(
        pooled_values[pooled_values > 0 if config.min_median > 0 else np.isfinite(pooled_values)], config.min_mad
    )
    return replace(stats, median=max(stats.median, config.min_median))


def estimate_camera_stats(
    camera_values: list[np.ndarray], camera_series: list[SampleSeries], config: NormalizationConfig
) -> list[RobustStats]:
    """Return each camera's statistics over its active samples, shrunk toward the archive's if it has few."""
    active_values = [values[series.is_active] for values, series in zip(camera_values, camera_series, strict=True)]
    archive_stats = _estimate_pooled_stats(active_values, config)
    shrinkage_weight = compute_shrinkage_weight(
        sum(series.active_count for series in camera_series) + 1, config.archive_prior_count
    )
    archive_stats = archive_stats.shrink_toward(replace(archive_stats, mad=config.min_mad), shrinkage_weight)
    neutral_stats, camera_stats = RobustStats(0.0, config.min_mad), []
    for values, series in zip(active_values, camera_series, strict=True):
        stats = _estimate_pooled_stats([values], config).shrink_toward(
            archive_stats, compute_shrinkage_weight(series.active_count, config.camera_prior_count)
        )
        # Motion signals (min_median > 0) have no neutral level: with no motion to compare with, none is anomalous.
        camera_stats.append(stats.shrink_toward(neutral_stats, 1.0 if config.min_median > 0 else series.typicality))
    return camera_stats


@dataclass(frozen=True)
class FusionModel:
    """The statistics and weights that combine one camera's signals."""

    signal_stats: dict[Signal, RobustStats]
    shrinkage_weights: dict[Signal, float]  # applied only to signals with `is_learned`
    total_stats: RobustStats = IDENTITY_STATS

    def compute_contributions(self, values: SignalValues) -> SignalValues:
        """Return each signal's weighted contribution to the score, per sample."""
        contributions = {}
        for signal, stats in self.signal_stats.items():
            contribution = signal.weight * np.fmax(
                stats.compute_z_scores(values[signal]) - signal.z_score_offset, signal.min_z_score
            )
            if signal.is_learned:
                contribution = CONFIG.compression_scale * np.arcsinh(
                    self.shrinkage_weights[signal] * contribution / CONFIG.compression_scale
                )
            contributions[signal] = contribution
        return contributions

    def compute_scores(self, contributions: SignalValues, series: SampleSeries) -> np.ndarray:
        """Return the smoothed sum of `contributions` as robust z-scores."""
        total = smooth_gaussian(np.sum(list(contributions.values()), axis=0), series.times_s, SMOOTHING_SIGMA_S)
        return np.where(series.is_black, CONFIG.black_frame_score, self.total_stats.compute_z_scores(total))


def fit_fusion_models(
    camera_signal_values: list[SignalValues], camera_series: list[SampleSeries], has_normal_footage: bool = False
) -> list[FusionModel]:
    """Fit one model per camera from the signal values of a subsample of its footage."""
    models = [FusionModel({}, {}) for _ in camera_series]
    for signal in SIGNALS:
        camera_values = [signal_values[signal] for signal_values in camera_signal_values]
        camera_stats = (
            estimate_camera_stats(camera_values, camera_series, signal.normalization)
            if signal.normalization
            else [IDENTITY_STATS] * len(camera_series)
        )
        for model, stats, series in zip(models, camera_stats, camera_series, strict=True):
            model.signal_stats[signal] = stats
            model.shrinkage_weights[signal] = (
                1.0
                if signal is NOVELTY_SIGNAL and has_normal_footage
                else compute_shrinkage_weight(series.active_count, CONFIG.learned_signal_prior_count)
            )
    totals = [
        model.compute_scores(model.compute_contributions(signal_values), series)
        for model, signal_values, series in zip(models, camera_signal_values, camera_series, strict=True)
    ]
    return [
        replace(model, total_stats=stats)
        for model, stats in zip(models, estimate_camera_stats(totals, camera_series, FUSED_NORMALIZATION), strict=True)
    ]

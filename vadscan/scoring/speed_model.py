"""A per-cell model of the optical flow speed in one camera's frame."""

from dataclasses import dataclass

import numpy as np

from vadscan.core.features import GRID_COLUMNS, GRID_ROWS, LOG_SPEED_SCALE

CELL_COUNT = GRID_ROWS * GRID_COLUMNS


@dataclass(frozen=True)
class SpeedModelConfig:
    """Origin: set by judgment."""

    blur_sigma_cells: float = 1.5  # sigma of the Gaussian that pools the statistics of neighboring cells
    prior_vector_count: int = 5  # weight of the whole frame's statistics in each cell, in flow vectors
    min_log_speed_std: float = (
        0.15  # floor of a cell's standard deviation, in log speed before scaling by LOG_SPEED_SCALE
    )
    top_cell_count: int = 6  # cells averaged per sample
    levels_per_z_score: int = 8  # Z-scores are quantized, so that an integer sort finds each sample's largest.
    max_z_score: int = 8  # Quantized z-scores saturate just below this.


CONFIG = SpeedModelConfig()


def _blur_cells(cell_values: np.ndarray) -> np.ndarray:
    """Apply a Gaussian blur over the grid to `cell_values`, which has one row per cell."""

    def build_kernel(length: int) -> np.ndarray:
        weights = np.exp(
            -0.5 * (np.subtract.outer(np.arange(length), np.arange(length)) / CONFIG.blur_sigma_cells) ** 2
        )
        return weights / weights.sum(axis=1, keepdims=True)

    grid = cell_values.reshape(GRID_ROWS, GRID_COLUMNS, -1)
    return (build_kernel(GRID_COLUMNS) @ np.tensordot(build_kernel(GRID_ROWS), grid, 1)).reshape(cell_values.shape)


@dataclass(frozen=True)
class SpeedModel:
    cell_means: np.ndarray
    cell_stds: np.ndarray

    @classmethod
    def from_flow_vectors(cls, flow_vectors: np.ndarray) -> SpeedModel:
        cells = flow_vectors["cell"].astype(np.intp)
        log_speeds = flow_vectors["log_speed"].astype(float)
        counts = _blur_cells(np.bincount(cells, minlength=CELL_COUNT))
        global_mean, global_variance = (log_speeds.mean(), log_speeds.var()) if len(flow_vectors) else (0.0, 0.0)
        means = (_blur_cells(np.bincount(cells, log_speeds, CELL_COUNT)) + CONFIG.prior_vector_count * global_mean) / (
            counts + CONFIG.prior_vector_count
        )
        squared_errors = _blur_cells(np.bincount(cells, (log_speeds - means[cells]) ** 2, CELL_COUNT))
        stds = np.sqrt(
            (squared_errors + CONFIG.prior_vector_count * global_variance) / (counts + CONFIG.prior_vector_count)
        )
        stds = np.maximum(stds, CONFIG.min_log_speed_std * LOG_SPEED_SCALE)
        return cls(means.astype(np.float32), stds.astype(np.float32))

    def compute_z_scores(self, flow_vectors: np.ndarray) -> np.ndarray:
        """Return the z-score of each flow vector's log speed within its cell."""
        return (flow_vectors["log_speed"] - self.cell_means.take(flow_vectors["cell"])) / self.cell_stds.take(
            flow_vectors["cell"]
        )


def compute_top_cell_means(z_scores: np.ndarray, sample_indexes: np.ndarray, sample_count: int) -> np.ndarray:
    """Return the mean of each sample's `top_cell_count` largest `z_scores`, which limits the effect of one outlier.

    `sample_indexes` holds the sample of each z-score. Negative and absent values count as 0.
    """
    level_count = CONFIG.levels_per_z_score * CONFIG.max_z_score
    positive_indexes = np.flatnonzero(z_scores > 0.5 / CONFIG.levels_per_z_score)
    keys = sample_indexes[positive_indexes] * level_count + np.minimum(
        z_scores[positive_indexes] * CONFIG.levels_per_z_score + 0.5, level_count - 1
    ).astype(np.intp)
    keys = np.sort(keys.astype(np.uint32))
    sorted_sample_indexes, sorted_levels = np.divmod(keys, level_count)
    is_top = np.ones(len(keys), bool)
    is_top[: -CONFIG.top_cell_count] = (
        sorted_sample_indexes[CONFIG.top_cell_count :] != sorted_sample_indexes[: -CONFIG.top_cell_count]
    )
    return np.bincount(sorted_sample_indexes[is_top], sorted_levels[is_top], sample_count) / (
        CONFIG.levels_per_z_score * CONFIG.top_cell_count
    )

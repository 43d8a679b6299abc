"""The second paper's method: pool features over windows, and score by distance to the nearest normal windows.

Pooling discards temporal order, so a window also holds the change of its embedding from its first half to its second,
and motion features. The paper uses video networks for that purpose.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vadscan.core.features import LOG_SPEED_SCALE, NO_CROP, Features, SampleFlag

MAX_SAMPLE_GAP_S = 10.0  # No window spans a longer gap between samples.
COMPONENT_WEIGHTS = {"scene": 0.5, "subject": 1.0, "order": 1.0, "motion": 1.0}  # weights after standardization
MIN_COMPONENT_STDS = {"scene": 0.1, "subject": 0.2, "order": 0.1, "motion": 0.5}  # floors for standardization
POOLING_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {"max": np.max, "mean": np.mean}


@dataclass(frozen=True)
class MemoryBankConfig:
    """Origin: set by judgment."""

    projection_dimension: int = 96  # maximum dimension of projected embeddings
    direction_bin_count: int = 4  # bins of the flow direction histogram
    max_memory_bank_size: int = 1024  # in windows


CONFIG = MemoryBankConfig()


@dataclass(frozen=True)
class WindowConfig:
    length: int  # in samples
    pooling: str
    includes_global_changes: bool = False


@dataclass(frozen=True)
class WindowFeatures:
    components: dict[str, np.ndarray]
    sample_indexes: np.ndarray  # shape (window_count, window_length)
    times_s: np.ndarray


@functools.cache
def _get_projection_matrix(dimension: int) -> np.ndarray:
    """Return a fixed random orthogonal projection, which approximately preserves all distances.

    PCA would discard exactly the directions in which novel samples differ.
    """
    gaussian_matrix = np.random.default_rng(0).standard_normal((dimension, min(CONFIG.projection_dimension, dimension)))
    return (np.linalg.qr(gaussian_matrix)[0] * np.sqrt(dimension / gaussian_matrix.shape[1])).astype(np.float32)


def compute_window_indexes(times_s: np.ndarray, length: int) -> np.ndarray:
    """Return the sample indexes, shape (window_count, length), of half-overlapping windows over all samples.

    No window spans a gap above MAX_SAMPLE_GAP_S. A run shorter than `length` is stretched into one window.
    """
    run_boundaries = np.concatenate([[0], np.flatnonzero(np.diff(times_s) > MAX_SAMPLE_GAP_S) + 1, [len(times_s)]])
    indexes = np.arange(len(times_s))
    preceding_counts = indexes - np.repeat(run_boundaries[:-1], np.diff(run_boundaries))
    remaining_counts = np.repeat(run_boundaries[1:], np.diff(run_boundaries)) - indexes
    is_on_stride = (preceding_counts % max(1, length // 2) == 0) & (remaining_counts > length)
    start_indexes = np.flatnonzero(is_on_stride | (remaining_counts == length) | (preceding_counts == 0))
    return (
        start_indexes[:, None]
        + np.arange(length) * np.minimum(remaining_counts[start_indexes], length)[:, None] // length
    )


def build_windows(
    features: Features, embeddings: np.ndarray, times_s: np.ndarray, config: WindowConfig
) -> WindowFeatures:
    """Return the pooled features of the windows that contain an active sample and no unusable one."""
    window_indexes = compute_window_indexes(times_s, config.length)
    is_unusable = features.has_flag(
        SampleFlag.BLACK if config.includes_global_changes else SampleFlag.BLACK | SampleFlag.GLOBAL_CHANGE
    )
    window_indexes = window_indexes[
        features.get_active_mask()[window_indexes].any(axis=1) & ~is_unusable[window_indexes].any(axis=1)
    ]
    projected_embeddings = embeddings @ _get_projection_matrix(embeddings.shape[1])
    full_frame_indexes = features.samples["full_frame"]
    region_indexes = np.where(
        features.samples["motion_region"] == NO_CROP, full_frame_indexes, features.samples["motion_region"]
    )
    frame_embeddings, half_length = projected_embeddings[full_frame_indexes[window_indexes]], max(1, config.length // 2)
    pool = POOLING_FUNCTIONS[config.pooling]
    components = {
        "scene": pool(frame_embeddings, axis=1),
        "subject": pool(projected_embeddings[region_indexes[window_indexes]], axis=1),
        "order": frame_embeddings[:, -half_length:].mean(axis=1) - frame_embeddings[:, :half_length].mean(axis=1),
        "motion": _compute_motion_features(features)[window_indexes].mean(axis=1),
    }
    return WindowFeatures(components, window_indexes, times_s[window_indexes].mean(axis=1))


def _compute_motion_features(features: Features) -> np.ndarray:
    """Return one row per sample: the flow to the right, down, left and up, the mean speed, and flow irregularity."""
    flow_vectors = features.flow_vectors
    sample_indexes = features.get_flow_sample_indexes()
    sample_count = len(features.samples)
    direction_bins = (flow_vectors["direction"] + np.uint8(128 // CONFIG.direction_bin_count)) // (
        256 // CONFIG.direction_bin_count
    )
    flow_histogram = (
        np.bincount(
            sample_indexes * CONFIG.direction_bin_count + direction_bins,
            flow_vectors["log_speed"],
            sample_count * CONFIG.direction_bin_count,
        ).reshape(sample_count, -1)
        / LOG_SPEED_SCALE
    )
    # Scaled so that speed weighs as much as the direction bins.
    speed = (
        CONFIG.direction_bin_count * flow_histogram.sum(axis=1) / np.maximum(1, features.samples["flow_vector_count"])
    )
    return np.column_stack([np.log1p(flow_histogram), speed, features.samples["flow_irregularity"]]).astype("f4")


class MemoryBank:
    """A bounded set of normal windows, which keeps scoring time linear in the size of the archive."""

    def __init__(self, normal_windows: WindowFeatures, neighbor_count: int) -> None:
        retained_indexes = np.unique(
            np.linspace(
                0,
                len(normal_windows.sample_indexes) - 1,
                min(CONFIG.max_memory_bank_size, len(normal_windows.sample_indexes)),
            ).astype(int)
        )
        self._neighbor_count, self.times_s = neighbor_count, normal_windows.times_s[retained_indexes]
        self._centers = {
            name: component[retained_indexes].mean(axis=0) for name, component in normal_windows.components.items()
        }
        self._weights = {
            name: COMPONENT_WEIGHTS[name]
            / max(MIN_COMPONENT_STDS[name], float(np.sqrt(component[retained_indexes].var(axis=0).sum())))
            for name, component in normal_windows.components.items()
        }
        self._points = self._embed_windows(normal_windows)[retained_indexes]
        self._squared_norms = (self._points**2).sum(axis=1)

    def compute_self_distances(self, exclusion_radius_s: float) -> np.ndarray:
        """Return `compute_distances` for the bank's own windows."""
        return self._compute_knn_distances(self._points, self.times_s, exclusion_radius_s)

    def _embed_windows(self, windows: WindowFeatures) -> np.ndarray:
        return np.hstack(
            [(component - self._centers[name]) * self._weights[name] for name, component in windows.components.items()]
        )

    def compute_distances(self, windows: WindowFeatures, exclusion_radius_s: float = 0.0) -> np.ndarray:
        """Return each window's mean distance to its nearest normal windows, or NaN if it has none.

        Normal windows less than `exclusion_radius_s` away in time are excluded, because in unlabeled footage an event's
        nearest neighbors are its own frames.
        """
        return self._compute_knn_distances(self._embed_windows(windows), windows.times_s, exclusion_radius_s)

    def _compute_knn_distances(self, points: np.ndarray, times_s: np.ndarray, exclusion_radius_s: float) -> np.ndarray:
        partial_squared_distances = (-2 * points) @ self._points.T
        partial_squared_distances += self._squared_norms
        if exclusion_radius_s:
            start_indexes = np.searchsorted(self.times_s, times_s - exclusion_radius_s, "right").tolist()
            stop_indexes = np.searchsorted(self.times_s, times_s + exclusion_radius_s).tolist()
            for row, start, stop in zip(partial_squared_distances, start_indexes, stop_indexes, strict=True):
                row[start:stop] = np.inf
        rows, squared_norms, neighbor_distances = np.arange(len(points)), (points**2).sum(axis=1), []
        for _ in range(min(self._neighbor_count, len(self._points))):
            columns = partial_squared_distances.argmin(axis=1)
            neighbor_distances.append(np.sqrt(np.maximum(partial_squared_distances[rows, columns] + squared_norms, 0)))
            partial_squared_distances[rows, columns] = np.inf
        is_finite = np.isfinite(neighbor_distances)
        with np.errstate(invalid="ignore"):
            return np.where(is_finite, neighbor_distances, 0).sum(axis=0) / is_finite.sum(axis=0)


def average_onto_samples(window_scores: np.ndarray, window_indexes: np.ndarray, sample_count: int) -> np.ndarray:
    """Return, per sample, the mean finite score of the windows that contain it, or NaN if there is none."""
    is_finite = np.isfinite(window_scores)
    sample_indexes = window_indexes[is_finite].ravel()
    with np.errstate(invalid="ignore"):
        return np.bincount(
            sample_indexes, np.repeat(window_scores[is_finite], window_indexes.shape[1]), sample_count
        ) / np.bincount(sample_indexes, None, sample_count)

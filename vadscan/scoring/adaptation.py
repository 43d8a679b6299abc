"""Unsupervised closed-form fit of A and b in Eq. 1, used by the default method.

A minimizes the variance of each prompt's logit over the camera's footage, plus a ridge penalty on the change of the
text embedding. b then centers that logit on zero.
"""

from dataclasses import dataclass, replace

import numpy as np

from vadscan.core.features import LIGHTING_MODE_COUNT
from vadscan.scoring.similarity import SimilarityModel
from vadscan.scoring.statistics import compute_shrinkage_weight


@dataclass(frozen=True)
class AdaptationConfig:
    """Origin: tried on the labeled sets in docs/accuracy.md, where nearby values do about as well."""

    temperature: float = 1 / 30  # softmax temperature, T in Eq. 1
    archive_prior_count: int = 4  # crop count at which the archive's mean embedding weighs as much as its prior, zero
    camera_prior_count: int = 200  # crop count at which a camera's mean embedding weighs as much as the archive's
    scale_prior_count: int = 1000  # crop count at which the covariance estimate has a shrinkage weight of 0.5
    min_crop_count_for_scale: int = 200  # With fewer crops, A stays the identity.
    ridge_penalty: float = 0.003  # weight of the squared change of a text embedding
    episode_gap_s: float = 20.0  # A longer gap between active samples starts a new episode.
    typical_episode_count: int = 5  # effective episode count at which typicality reaches 1


CONFIG = AdaptationConfig()


@dataclass(frozen=True)
class AdaptationResult:
    similarity: SimilarityModel
    center: np.ndarray  # mean image embedding, shrunk toward the prior


def fit_adaptation(
    image_embeddings: np.ndarray,
    lighting_modes: np.ndarray,
    text_embeddings: np.ndarray,
    is_abnormal: np.ndarray,
    archive_result: AdaptationResult | None = None,
) -> AdaptationResult:
    """Fit the whole archive, or one camera if `archive_result` holds the archive's fit.

    `image_embeddings` has shape (crop_count, dimension), `lighting_modes` (crop_count,), `text_embeddings`
    (prompt_count, dimension) and `is_abnormal` (prompt_count,). With few crops, the fit stays near its prior.
    """
    prior, prior_count = (
        (archive_result.center, CONFIG.camera_prior_count)
        if archive_result
        else (np.zeros(text_embeddings.shape[1], np.float32), CONFIG.archive_prior_count)
    )
    center, scale = _compute_shrunk_mean(image_embeddings, prior, prior_count), np.ones_like(text_embeddings)
    lighting_centers = np.tile(center, (LIGHTING_MODE_COUNT, 1))
    for lighting_mode in np.unique(lighting_modes) if archive_result else ():
        lighting_centers[lighting_mode] = _compute_shrunk_mean(
            image_embeddings[lighting_modes == lighting_mode], prior, prior_count
        )
    if archive_result and len(image_embeddings) >= CONFIG.min_crop_count_for_scale:
        scale = fit_variance_minimizing_scale(image_embeddings - lighting_centers[lighting_modes], text_embeddings)
    bias = -lighting_centers @ (scale * text_embeddings).T / CONFIG.temperature
    return AdaptationResult(SimilarityModel(text_embeddings, is_abnormal, scale, bias, CONFIG.temperature), center)


def _compute_shrunk_mean(image_embeddings: np.ndarray, prior: np.ndarray, prior_count: float) -> np.ndarray:
    return (image_embeddings.sum(axis=0) + prior_count * prior) / (len(image_embeddings) + prior_count)


def fit_variance_minimizing_scale(centered_embeddings: np.ndarray, text_embeddings: np.ndarray) -> np.ndarray:
    """Return, for each text embedding f, the diagonal a that minimizes var(x . a f) + `ridge_penalty` |a f - f|^2.

    x ranges over the rows of `centered_embeddings`. The result has the shape of `text_embeddings`.
    """
    covariance = (
        centered_embeddings.T
        @ centered_embeddings
        * (compute_shrinkage_weight(len(centered_embeddings), CONFIG.scale_prior_count) / len(centered_embeddings))
    )
    scaled_text_embeddings = np.linalg.solve(
        covariance / CONFIG.ridge_penalty + np.eye(len(covariance), dtype=np.float32), text_embeddings.T
    ).T
    return np.divide(
        scaled_text_embeddings, text_embeddings, out=np.ones_like(text_embeddings), where=text_embeddings != 0
    )


def compute_typicality(active_times_s: np.ndarray, active_fraction: float) -> float:
    """Return a weight from 0 to 1 for using a camera's activity as its baseline: 1 if it is constant or recurring.

    A single fire in an otherwise static night is all of the activity, and must not become the baseline.
    """
    episode_sizes = np.diff(
        np.flatnonzero(np.diff(active_times_s, prepend=-np.inf, append=np.inf) > CONFIG.episode_gap_s)
    ).astype(float)
    episode_sizes = episode_sizes[episode_sizes > 1]
    # Effective sample size: an episode far longer than the others makes this about 1.
    effective_episode_count = episode_sizes.sum() ** 2 / max(1.0, (episode_sizes**2).sum())
    return float(
        np.clip(max(2 * active_fraction, (effective_episode_count - 1) / (CONFIG.typical_episode_count - 1)), 0, 1)
    )


def shrink_toward_static_scene(
    model: SimilarityModel, static_embedding: np.ndarray, typicality: float
) -> SimilarityModel:
    """Blend `model`, with weight `typicality`, with an unscaled model that is centered on `static_embedding`."""
    scale = 1 + typicality * (model.scale - 1)
    bias = typicality * model.bias - (1 - typicality) * static_embedding @ model.text_embeddings.T / model.temperature
    return replace(model, scale=scale, bias=bias)

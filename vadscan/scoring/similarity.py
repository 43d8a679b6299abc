"""Text-conditional similarity (Eq. 1 to 3 of the first paper)."""

from dataclasses import dataclass
from typing import Any

import numpy as np


def compute_similarity(image_embeddings: Any, text_embeddings: Any, scale: Any, bias: Any, temperature: float) -> Any:
    """Eq. 1: return logits of shape (image_count, prompt_count), from NumPy arrays or torch tensors.

    Row i of `scale` is the diagonal of prompt i's matrix A.
    """
    return image_embeddings @ (scale * text_embeddings / temperature).T + bias


def compute_log_odds(logits: np.ndarray, is_abnormal: np.ndarray) -> np.ndarray:
    """Eq. 2 and 3: return the anomaly score s of each row of `logits` as log(s / (1 - s)), which does not saturate."""
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    sums = weights @ np.stack([is_abnormal, ~is_abnormal], axis=1).astype(weights.dtype)
    abnormal_log_sum, normal_log_sum = np.log(np.maximum(sums, np.finfo(weights.dtype).tiny)).T
    return abnormal_log_sum - normal_log_sum


@dataclass(frozen=True)
class SimilarityModel:
    """Prompt embeddings with their fitted `scale` and `bias`. `bias` has one row per lighting mode."""

    text_embeddings: np.ndarray
    is_abnormal: np.ndarray
    scale: np.ndarray
    bias: np.ndarray
    temperature: float

    def compute_logits(self, image_embeddings: np.ndarray, lighting_modes: np.ndarray) -> np.ndarray:
        return compute_similarity(
            image_embeddings, self.text_embeddings, self.scale, self.bias[lighting_modes], self.temperature
        )

    def compute_log_odds(self, image_embeddings: np.ndarray, lighting_modes: np.ndarray) -> np.ndarray:
        return compute_log_odds(self.compute_logits(image_embeddings, lighting_modes), self.is_abnormal)

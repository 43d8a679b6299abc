"""The first paper's training (Eq. 4 to 10) with the values of its Table 4."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from vadscan.core.features import LIGHTING_MODE_COUNT
from vadscan.scoring.similarity import SimilarityModel, compute_similarity


@dataclass(frozen=True)
class PaperConfig:
    """Origin: the first paper's Table 4. It names no optimizer, so that one's settings are set by judgment."""

    temperature: float = 0.01  # softmax temperature, T in Eq. 1
    abnormal_weight: float = 0.1  # weight in Eq. 6 of a sample whose best prompt is abnormal
    alpha: float = 0.1  # score above which a pseudo-normal sample is penalized
    pseudo_normal_fraction: float = 0.8  # score quantile below which a sample is pseudo-normal
    identity_weight: float = 0.1  # weight of the penalty in Eq. 9
    step_count: int = 300  # Adam steps. The paper specifies no optimizer, learning rate or training length.
    batch_size: int = 256  # image embeddings per step
    learning_rate: float = 1e-3
    seed: int = 0


CONFIG = PaperConfig()


def compute_anomaly_scores(logits: Tensor, is_abnormal: Tensor) -> Tensor:
    """Eq. 2 and 3: return the softmax probability of the abnormal prompts, for each row of `logits`."""
    return logits.softmax(dim=1)[:, is_abnormal].sum(dim=1)


def select_triplet_pairs(logits: Tensor, is_abnormal: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 4 and 5: return the indexes of each row's best prompt, and of its best prompt in the opposite class."""
    positive = logits.argmax(dim=1)
    is_same_class = is_abnormal[positive, None] == is_abnormal
    return positive, logits.masked_fill(is_same_class, -torch.inf).argmax(dim=1)


def compute_triplet_loss(logits: Tensor, is_abnormal: Tensor) -> Tensor:
    """Eq. 6: return the weighted cross-entropy of each positive prompt against its negative."""
    positive, negative = select_triplet_pairs(logits, is_abnormal)
    pair_logits = logits.gather(1, torch.stack([positive, negative], dim=1))
    return -(
        torch.where(is_abnormal[positive], CONFIG.abnormal_weight, 1.0) * pair_logits.log_softmax(dim=1)[:, 0]
    ).mean()


def compute_regularization_loss(scores: Tensor) -> Tensor:
    """Eq. 7 and 8: return the mean excess of pseudo-normal scores over `alpha`."""
    is_pseudo_normal = scores < scores.detach().quantile(CONFIG.pseudo_normal_fraction)
    return ((scores - CONFIG.alpha).clamp(min=0) * is_pseudo_normal).mean()


def compute_identity_loss(scale: Tensor) -> Tensor:
    """Eq. 9, with the norm taken over each diagonal."""
    return CONFIG.identity_weight * (scale - 1).norm(dim=1).sum()


def compute_total_loss(logits: Tensor, is_abnormal: Tensor, penalty: Tensor) -> Tensor:
    """Eq. 10 if `penalty` is Eq. 9; Eq. 15 if it is WiseFT's."""
    return (
        compute_triplet_loss(logits, is_abnormal)
        + compute_regularization_loss(compute_anomaly_scores(logits, is_abnormal))
        + penalty
    )


def create_untrained_model(text_embeddings: np.ndarray, is_abnormal: np.ndarray) -> SimilarityModel:
    return SimilarityModel(
        text_embeddings,
        is_abnormal,
        np.ones_like(text_embeddings),
        np.zeros((LIGHTING_MODE_COUNT, len(text_embeddings)), np.float32),
        CONFIG.temperature,
    )


def train_model(
    image_embeddings: np.ndarray, initial_model: SimilarityModel, step_count: int = CONFIG.step_count
) -> SimilarityModel:
    text_embeddings = torch.tensor(initial_model.text_embeddings)
    is_abnormal = torch.tensor(initial_model.is_abnormal)
    scale = torch.tensor(initial_model.scale, requires_grad=True)
    bias = torch.tensor(initial_model.bias[0], requires_grad=True)

    def compute_loss(batch: Tensor) -> Tensor:
        return compute_total_loss(
            compute_similarity(batch, text_embeddings, scale, bias, initial_model.temperature),
            is_abnormal,
            compute_identity_loss(scale),
        )

    minimize_loss(compute_loss, [scale, bias], image_embeddings, step_count)
    return replace(
        initial_model, scale=scale.detach().numpy(), bias=np.tile(bias.detach().numpy(), (LIGHTING_MODE_COUNT, 1))
    )


def minimize_loss(
    compute_loss: Callable[[Tensor], Tensor], parameters: list[Tensor], image_embeddings: np.ndarray, step_count: int
) -> None:
    dataset, generator = torch.tensor(image_embeddings), torch.Generator().manual_seed(CONFIG.seed)
    optimizer = torch.optim.Adam(parameters, lr=CONFIG.learning_rate)
    for _ in range(step_count if len(dataset) else 0):
        optimizer.zero_grad()
        compute_loss(dataset[torch.randperm(len(dataset), generator=generator)[: CONFIG.batch_size]]).backward()
        optimizer.step()

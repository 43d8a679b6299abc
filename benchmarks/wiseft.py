"""The first paper's WiseFT comparison (Eq. 14 to 16), which accuracy.py measures."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from vadscan.scoring.paper import CONFIG, compute_total_loss, minimize_loss
from vadscan.scoring.similarity import SimilarityModel, compute_similarity

WISEFT_WEIGHT = 0.1  # weight of the penalty on the distance from the original text embeddings


def train_wiseft(
    image_embeddings: np.ndarray, initial_model: SimilarityModel, mix: float, step_count: int = CONFIG.step_count
) -> SimilarityModel:
    """Eq. 14 to 16: fine-tune the text embeddings, then blend them, with weight `mix`, with the originals."""
    text_embeddings = torch.tensor(initial_model.text_embeddings)
    is_abnormal = torch.tensor(initial_model.is_abnormal)
    tuned_embeddings = text_embeddings.clone().requires_grad_()

    def compute_loss(batch: Tensor) -> Tensor:
        penalty = WISEFT_WEIGHT * (text_embeddings - tuned_embeddings).norm(dim=1).sum()
        return compute_total_loss(
            compute_similarity(batch, tuned_embeddings, 1, 0, initial_model.temperature), is_abnormal, penalty
        )

    minimize_loss(compute_loss, [tuned_embeddings], image_embeddings, step_count)
    return replace(
        initial_model, text_embeddings=((1 - mix) * text_embeddings + mix * tuned_embeddings).detach().numpy()
    )

"""DETR in torch, for its conversion and for a GPU."""

from typing import Any

import torch
import transformers
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from vadscan.models.detr import INPUT_SIZE
from vadscan.models.torch_encoders import load_from_hub


class TorchDetector(torch.nn.Module):
    """Map uint8 RGB images (batch, height, width, 3) to (batch, queries, 4 box values + class probabilities)."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, detr_model: Any) -> None:
        super().__init__()
        self.detr_model = detr_model
        self.register_buffer("mean", torch.tensor(IMAGENET_DEFAULT_MEAN))
        self.register_buffer("std", torch.tensor(IMAGENET_DEFAULT_STD))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        pixels = (images.to(self.mean.dtype) / 255 - self.mean) / self.std
        outputs = self.detr_model(pixel_values=pixels.permute(0, 3, 1, 2))
        return torch.cat([outputs.pred_boxes, outputs.logits.softmax(dim=-1)], dim=-1)


def load_torch_detector(name: str) -> tuple[TorchDetector, dict[str, Any]]:
    """Return the detector `name`, and its input size and labels."""
    transformers.logging.disable_progress_bar()
    model: Any = load_from_hub(name, name, lambda: transformers.DetrForObjectDetection.from_pretrained(name))
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
    return TorchDetector(model).eval(), {"input_size": INPUT_SIZE, "labels": labels}

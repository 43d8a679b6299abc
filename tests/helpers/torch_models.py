"""A tiny model for the inference server."""

import torch

from vadscan.models.devices import GpuModel
from vadscan.models.spec import ModelSpec

MEAN_COLOR_MODEL = GpuModel(ModelSpec("mean color", "mean-color"), "helpers.torch_models:load_mean_color_model")


class MeanColor(torch.nn.Module):
    def forward(self, images):
        if images.shape[1] == 1:
            raise RuntimeError("out of memory")
        return images.float().mean(dim=(1, 2))


def load_mean_color_model(name):
    return MeanColor(), {"input_size": 32}

"""The protocols that encoders and object detectors implement. `registry.py` lists the implementations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from vadscan.core.geometry import Box
from vadscan.models.devices import CPU, Device, GpuModel
from vadscan.models.image_encoder import ImageEncoder
from vadscan.models.spec import ModelSpec
from vadscan.models.text_encoder import TextEmbeddings


class Encoder(Protocol):
    """An image encoder and its text encoder. Creating an instance loads nothing."""

    model: ModelSpec

    def __init__(self, model: ModelSpec) -> None:
        self.model = model

    def is_supported(self) -> bool:
        """Return whether this class can run `model`."""

    @property
    def gpu_model(self) -> GpuModel | None:
        """What the inference server loads for this model, or None if it cannot run there."""
        return None

    def prepare(self) -> str:
        """Download and convert the image encoder for the CPU, if necessary. Return its precision, such as "int8"."""

    def load_image_encoder(self, device: Device) -> ImageEncoder:
        """Load the image encoder, once per process."""

    def embed_texts(self, texts: Sequence[str]) -> TextEmbeddings:
        """Embed `texts`, or raise ModelUnavailableError if the model has no text encoder."""


class Detection(NamedTuple):
    box: Box
    label: str
    confidence: float


DetectFunction = Callable[[np.ndarray], list[Detection]]  # takes a uint8 RGB image, shape (height, width, 3)


class ObjectDetector(Protocol):
    """An object detector. Creating an instance loads nothing."""

    weights_path: Path | None  # None selects the built-in detector

    def __init__(self, weights_path: Path | None) -> None:
        self.weights_path = weights_path

    def is_supported(self) -> bool:
        """Return whether this class can run `weights_path`."""

    @property
    def gpu_model(self) -> GpuModel | None:
        """What the inference server loads for this model, or None if it cannot run there."""
        return None

    def prepare(self) -> None:
        """Download and convert the model if necessary, or raise VadscanError if it is unavailable."""

    def load(self, device: Device = CPU) -> DetectFunction:
        """Load the model, once per process."""


@dataclass(frozen=True)
class Models:
    """The models of a scan. Stages receive them from the pipeline, and jobs carry them to the workers."""

    encoder: Encoder  # embeds the crops of every sample and track
    builtin_detector: ObjectDetector  # confirms the class of a track
    user_detector: ObjectDetector | None = None  # runs on every changed sample

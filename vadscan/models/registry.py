"""The registries of encoders and object detectors. The first class that supports a model runs it."""

from pathlib import Path

import numpy as np

from vadscan.core.feature_set import VERIFICATION_SPACE, EmbeddingSpace
from vadscan.models.base import Encoder, Models, ObjectDetector
from vadscan.models.converted_encoder import ConvertedEncoder
from vadscan.models.detr import DetrDetector
from vadscan.models.spec import DEFAULT_MODEL, ModelSpec
from vadscan.models.ultralytics_detector import UltralyticsDetector

ENCODERS: list[type[Encoder]] = [ConvertedEncoder]
OBJECT_DETECTORS: list[type[ObjectDetector]] = [DetrDetector, UltralyticsDetector]


def get_encoder(model: ModelSpec) -> Encoder:
    return next(encoder for encoder_type in ENCODERS if (encoder := encoder_type(model)).is_supported())


def get_object_detector(weights_path: Path | None = None) -> ObjectDetector:
    """Return the detector for the user's `weights_path`, or the built-in one for None."""
    return next(
        detector for detector_type in OBJECT_DETECTORS if (detector := detector_type(weights_path)).is_supported()
    )


def create_models(model_name: str | None, detector_path: Path | str | None) -> Models:
    """Return the models for the options --model and --detector, or raise VadscanError if the detector is unusable."""
    user_detector = None
    if detector_path:
        get_object_detector(Path(detector_path)).prepare()
        user_detector = get_object_detector(Path(detector_path).resolve())
    return Models(get_encoder(ModelSpec.from_name(model_name or DEFAULT_MODEL)), get_object_detector(), user_detector)


def embed_texts(space: EmbeddingSpace, texts: list[str]) -> np.ndarray:
    """Return unit vectors, shape (text_count, dimensions), that are comparable with the features of `space`."""
    return get_encoder(ModelSpec.from_space(space)).embed_texts(texts).embeddings


def get_verification_encoder() -> Encoder:
    return get_encoder(ModelSpec.from_space(VERIFICATION_SPACE))

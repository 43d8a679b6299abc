"""Image preprocessing, and embedding in int8 with ONNX Runtime."""

import functools
import json
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vadscan.models import cache
from vadscan.models.isolation import run_with_model
from vadscan.models.spec import ModelSpec
from vadscan.utils.files import write_text
from vadscan.utils.formatting import hash_values

MAX_STRETCH_FACTOR = 1.3  # Largest factor by which preprocessing distorts the aspect ratio.
# The key of each field of ConversionResult in the cached JSON file. Changing a value needs a new CONVERSION_VERSION.
STORED_KEYS = {
    "input_size": "side",
    "patch_size": "patch",
    "precision": "precision",
    "cosine_to_float32": "cosine_to_float32",
    "frame_count": "frames",
}


@dataclass(frozen=True)
class ConversionResult:
    """Metadata of a converted encoder. Sizes are in pixels."""

    input_size: int
    patch_size: int | None
    precision: str
    cosine_to_float32: float
    frame_count: int = 1

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in STORED_KEYS.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> ConversionResult:
        return cls(**{name: stored[key] for name, key in STORED_KEYS.items() if key in stored})


@dataclass(frozen=True)
class ImageEncoder:
    """A loaded encoder. `embed_images` maps uint8 RGB (batch, height, width, 3) to unit vectors (batch, dimensions)."""

    embed_images: Callable[[np.ndarray], np.ndarray]
    input_size: int
    patch_size: int | None
    batch_size: int
    precision: str
    frame_count: int = 1  # Frames per input of a video model, stacked vertically into one image.

    def preprocess_clip(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Stack `frame_count` evenly spaced, preprocessed `images` vertically, repeating some if there are too few."""
        return np.vstack(
            [
                self.preprocess_image(images[index * len(images) // self.frame_count])
                for index in range(self.frame_count)
            ]
        )

    def preprocess_image(self, image: np.ndarray) -> np.ndarray:
        """Resize an RGB `image`, without cropping, to a size that the model accepts.

        The shorter side is stretched by up to MAX_STRETCH_FACTOR to preserve resolution. If the model has no
        `patch_size`, the result is padded to a square.
        """
        size_step, scale = self.patch_size or 1, self.input_size / max(image.shape[:2])
        lengths = (min(self.input_size, length * scale * MAX_STRETCH_FACTOR) for length in image.shape[:2])
        height, width = (max(1, round(length / size_step)) * size_step for length in lengths)
        interpolation = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_LINEAR if scale > 0.5 else cv2.INTER_AREA
        resized = cv2.resize(image, (width, height), interpolation=interpolation)
        if self.patch_size:
            return resized
        vertical_padding, horizontal_padding = self.input_size - height, self.input_size - width
        return np.pad(
            resized,
            (
                (vertical_padding // 2, vertical_padding - vertical_padding // 2),
                (horizontal_padding // 2, horizontal_padding - horizontal_padding // 2),
                (0, 0),
            ),
        )


def open_session(model: bytes | Path, thread_count: int = 1, optimized_model_path: Path | None = None) -> Any:
    """Open an ONNX Runtime CPU session.

    `thread_count` defaults to 1, since there is one worker per core; 0 uses all cores. If `optimized_model_path` is
    set, the optimized graph is saved there.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3
    if optimized_model_path:  # Apply only hardware-independent optimizations.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(optimized_model_path)
    disabled_optimizers = ["SkipLayerNormFusion"]  # The fused operator is slower than the two that it replaces.
    return onnxruntime.InferenceSession(
        model, options, ["CPUExecutionProvider"], disabled_optimizers=disabled_optimizers
    )


def ensure_encoder_converted(model: ModelSpec) -> tuple[Path, ConversionResult]:
    """Return the ONNX file of `model` and its metadata. It is converted and validated once per CPU type."""
    cpu_hash = hash_values(platform.machine(), np.show_config(mode="dicts").get("SIMD Extensions"))
    model_path = model.cache_directory / f"image-{cpu_hash}.onnx"
    metadata_path = model_path.with_suffix(".json")

    def convert_model() -> None:
        conversion = run_with_model(model, "vadscan.models.convert_image:convert_image_encoder", model_path)
        write_text(metadata_path, json.dumps(conversion.to_json()))

    cache.ensure_cached(model.name, (model_path, metadata_path), convert_model)
    return model_path, ConversionResult.from_json(json.loads(metadata_path.read_bytes()))


@functools.cache
def load_cpu_encoder(model: ModelSpec) -> ImageEncoder:
    model_path, conversion = ensure_encoder_converted(model)
    session = open_session(model_path)

    def embed_images(images: np.ndarray) -> np.ndarray:
        return session.run(None, {"pictures": images})[0]

    return ImageEncoder(
        embed_images,
        conversion.input_size,
        conversion.patch_size,
        max(1, 6 // conversion.frame_count),
        conversion.precision,
        conversion.frame_count,
    )

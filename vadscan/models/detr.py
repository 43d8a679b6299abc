"""The DETR object detector, which confirms whether a crop contains a person, a vehicle or an animal."""

import functools
import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from vadscan.models import cache
from vadscan.models.base import DetectFunction, Detection, ObjectDetector
from vadscan.models.devices import CPU, Device, GpuModel
from vadscan.models.image_encoder import open_session
from vadscan.models.isolation import run_with_model
from vadscan.models.spec import ModelSpec
from vadscan.utils.formatting import hash_values

MODEL_NAME = "facebook/detr-resnet-50"
MODEL = ModelSpec(MODEL_NAME, hash_values(MODEL_NAME))
INPUT_SIZE = 256  # Width and height of the model's input, in pixels.
MIN_CONFIDENCE = 0.3  # Class probability below which a detection is discarded.
RELIABLE_CONFIDENCE = 0.5  # Class probability below which a detection is used only for blurring.
MAX_CONTRAST_GAIN = 2.0  # Largest factor by which preprocessing scales pixel values.


class DetrDetector(ObjectDetector):
    def is_supported(self) -> bool:
        return self.weights_path is None

    def prepare(self) -> None:
        ensure_detr_converted()

    @property
    def gpu_model(self) -> GpuModel:
        return GpuModel(MODEL, "vadscan.models.torch_detector:load_torch_detector")

    def load(self, device: Device = CPU) -> DetectFunction:
        if not device.client:
            return load_detr()
        run_model = functools.partial(device.client.run_model, self.gpu_model)
        return functools.partial(_detect_objects, run_model, device.client.metadata[self.gpu_model]["labels"])


def ensure_detr_converted() -> Path:
    """Return the path of the ONNX model, converting it on first use."""
    model_path = MODEL.cache_directory / f"detr-{INPUT_SIZE}-int8.onnx"
    cache.ensure_cached(
        MODEL_NAME,
        (model_path,),
        lambda: run_with_model(MODEL, "vadscan.models.convert_detr:convert_detector", model_path),
    )
    return model_path


def preprocess_image(rgb: np.ndarray) -> np.ndarray:
    """Resize `rgb` to (INPUT_SIZE, INPUT_SIZE, 3), and stretch the contrast of low-contrast (night) images.

    The aspect ratio is not preserved, since DETR predicts inaccurate boxes in padded images.
    """
    resized = cv2.resize(
        rgb, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_CUBIC if max(rgb.shape) < INPUT_SIZE else cv2.INTER_AREA
    )
    low, high = np.percentile(resized[::4, ::4], [1, 99])
    gain = float(np.clip(220 / (high - low + 1), 1, MAX_CONTRAST_GAIN))
    return cv2.addWeighted(resized, gain, resized, 0, min(0, 15 - low * gain) * (gain > 1))


@functools.cache
def load_detr() -> DetectFunction:
    """Load the detector once per process. Callers do so only when a classification is uncertain."""
    session = open_session(ensure_detr_converted())
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    return functools.partial(_detect_objects, lambda images: session.run(None, {"pictures": images})[0], labels)


def _detect_objects(
    run_model: Callable[[np.ndarray], np.ndarray], labels: list[str], rgb: np.ndarray
) -> list[Detection]:
    (predictions,) = run_model(preprocess_image(rgb)[None])
    probabilities, detections = predictions[:, 4:-1], []  # The last class is "no object".
    for index in np.flatnonzero(probabilities.max(axis=1) >= MIN_CONFIDENCE):
        x, y, width, height = predictions[index, :4].tolist()
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        detections.append(Detection(box, labels[probabilities[index].argmax()], float(probabilities[index].max())))
    return detections

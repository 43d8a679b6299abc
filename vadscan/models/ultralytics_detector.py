"""The optional Ultralytics detector, with network access and automatic installation disabled."""

import functools
import importlib.util
import os
from pathlib import Path
from typing import Any

import numpy as np

from vadscan.models.base import DetectFunction, Detection, ObjectDetector
from vadscan.models.devices import CPU, Device
from vadscan.models.spec import get_cache_root
from vadscan.utils.errors import VadscanError, is_out_of_memory, summarize_error

MAX_DETECTION_COUNT = 20  # Detections per image.
MIN_CONFIDENCE = 0.25  # Confidence threshold, from 0 to 1.
GPU_BYTES = 1_600_000_000  # for one worker's context and model


class UltralyticsDetector(ObjectDetector):
    weights_path: Path

    def is_supported(self) -> bool:
        return self.weights_path is not None

    def prepare(self) -> None:
        _check_weights(self.weights_path)

    def load(self, device: Device = CPU) -> DetectFunction:
        return _load_detector(self.weights_path, device.name if device.free_bytes >= GPU_BYTES else CPU.name)


def _check_weights(weights_path: Path) -> Path:
    if not weights_path.exists():  # Ultralytics would download missing weights, even in offline mode.
        raise VadscanError(f"--detector: {weights_path} does not exist; download the weights first")
    if not importlib.util.find_spec("ultralytics"):
        raise VadscanError(
            "--detector needs the yolo extra: in the vadscan source directory, run pip install '.[yolo]'"
        )
    return weights_path.resolve()


@functools.cache
def _load_detector(weights_path: Path, device: str) -> DetectFunction:
    config_directory = get_cache_root() / "ultralytics"
    config_directory.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=str(config_directory),
        ULTRALYTICS_SAFE_LOAD="1",
        CI="true",  # The only variable that disables the telemetry of OpenVINO, which runs exported detectors.
    )
    import ultralytics

    ultralytics.settings.update({"sync": False})

    try:
        model: Any = ultralytics.YOLO(str(_check_weights(weights_path)), task="detect")
        detector = functools.partial(_detect_objects, model, device)
        detector(np.zeros((64, 64, 3), np.uint8))
    except Exception as error:  # Each model format's runtime raises different exception types.
        if is_out_of_memory(error):
            raise
        raise VadscanError(f"cannot load the detector {weights_path}: {summarize_error(error)}") from error
    return detector


def _detect_objects(model: Any, device: str, rgb: np.ndarray) -> list[Detection]:
    bgr = np.ascontiguousarray(rgb[..., ::-1])
    result = model.predict(bgr, conf=MIN_CONFIDENCE, max_det=MAX_DETECTION_COUNT, device=device, verbose=False)[0]
    rows = zip(result.boxes.xyxyn.tolist(), result.boxes.cls.tolist(), result.boxes.conf.tolist(), strict=True)
    return [Detection(tuple(box), result.names[int(class_index)], confidence) for box, class_index, confidence in rows]

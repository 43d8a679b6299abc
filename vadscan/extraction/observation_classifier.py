"""Inference on one observation of a track: zero-shot classification of its crop, and object detection around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.core.polygons import IgnoreMask
from vadscan.core.tracks import MotionState
from vadscan.extraction import classification
from vadscan.media.frames import Frame
from vadscan.models import detr
from vadscan.models.base import DetectFunction
from vadscan.models.image_encoder import ImageEncoder
from vadscan.vision.crops import compute_crop_box, mask_zones

MainFrameLoader = Callable[[float], Frame | None]  # returns the main stream's frame at a job time


@dataclass(frozen=True)
class ObservationCropConfig:
    """Origin: set by judgment, unless stated."""

    encoder_context_scale: float = 1.4  # side of the encoder's crop, relative to the object's box
    # Of the encoder's input size. Measured: CLIP classifies as accurately at 160 pixels as at 224, at half the cost.
    encoder_side_fraction: float = 5 / 7
    # Side of the detector's crop, relative to the object's box. Small objects get more context, because upscaling them
    # shows only compression blocks.
    detector_context_scale_range: tuple[float, float] = (1.6, 3.0)
    min_resolution_fraction: float = 0.4  # of the input size; smaller sub-stream crops come from the main stream


CONFIG = ObservationCropConfig()


class Observation(NamedTuple):
    frame: Frame
    time_s: float
    box: Box
    state: MotionState


class CropClassification(NamedTuple):
    crop: np.ndarray  # uint8 RGB, (height, width, 3)
    embedding: np.ndarray
    probabilities: np.ndarray  # of each ObjectClass
    lying_probability: float


@dataclass(frozen=True)
class ObservationClassifier:
    encoder: ImageEncoder
    load_detector: Callable[[], DetectFunction]
    class_embeddings: np.ndarray | None  # of classification.CLASS_PROMPTS
    mask: IgnoreMask
    load_main_frame: MainFrameLoader | None = None  # set if the frames come from a sub-stream

    def classify_crops(self, observations: Sequence[Observation]) -> list[CropClassification]:
        encoder = self.encoder
        crops = [self._crop_frame(item, CONFIG.encoder_context_scale, encoder.input_size)[0] for item in observations]
        side = encoder.input_size
        if encoder.patch_size:
            side = encoder.patch_size * round(CONFIG.encoder_side_fraction * side / encoder.patch_size)
        resized_crops = (
            cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC if len(crop) < side else cv2.INTER_AREA)
            for crop in crops
        )
        embeddings = encoder.embed_images(np.stack([np.vstack([crop] * encoder.frame_count) for crop in resized_crops]))
        probabilities = classification.compute_class_probabilities(embeddings, self.class_embeddings)
        return list(map(CropClassification, crops, embeddings, *probabilities, strict=True))

    def detect_object(self, observation: Observation) -> classification.DetectionMatch:
        object_side = max(np.multiply(geometry.get_box_size(observation.box), observation.frame.display_size))
        context_scale = float(np.clip(1.3 * detr.INPUT_SIZE / object_side, *CONFIG.detector_context_scale_range))
        crop, box = self._crop_frame(observation, context_scale, detr.INPUT_SIZE)
        detections = [
            detection._replace(box=geometry.to_frame_coordinates(detection.box, box))
            for detection in self.load_detector()(crop)
            if detection.confidence >= detr.RELIABLE_CONFIDENCE
        ]
        return classification.match_detection(observation.box, detections)

    def _crop_frame(self, observation: Observation, context_scale: float, side: int) -> tuple[np.ndarray, Box]:
        """Return a square crop of about `side` pixels around the observed box, and the crop's box in the frame."""
        frame = observation.frame
        box = compute_crop_box(observation.box, frame.display_size[0] / frame.display_size[1], context_scale)
        crop_height = geometry.get_box_size(box)[1] * frame.av_frame.height
        if self.load_main_frame and crop_height < CONFIG.min_resolution_fraction * side:
            frame = self.load_main_frame(observation.time_s) or frame
        return mask_zones(frame.crop_rgb(box, side), self.mask, box), box

"""Classification of object crops, by zero-shot CLIP and by matching detections."""

from dataclasses import dataclass

import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.core.tracks import MIN_CONFIDENCE, ObjectClass
from vadscan.models.base import Detection

TEMPERATURE = 0.01  # softmax temperature for cosine similarities
LYING_PHRASES = ("a person lying on the floor", "a person lying on the ground", "a person who has fallen down")
UPRIGHT_PHRASES = ("a person", "a pedestrian walking", "a person standing", "a person sitting", "a person bending over")
PHRASES_BY_CLASS = {
    ObjectClass.PERSON: (
        *LYING_PHRASES,
        *UPRIGHT_PHRASES,
        "a group of people",
        "a person seen from above",
        "a person seen from behind",
    ),
    ObjectClass.VEHICLE: (
        "a car",
        "a van",
        "a truck",
        "a bus",
        "a motorcycle",
        "a car seen from above",
        "cars on a road",
        "a train",
    ),
    ObjectClass.CYCLIST: ("a person riding a bicycle",),
    ObjectClass.ANIMAL: ("a dog", "a cat", "a fox", "a deer", "a bird"),
    ObjectClass.OBJECT: (
        "a suitcase",
        "a backpack",
        "a bag",
        "a cardboard box",
        "a parked bicycle",
        "a bin",
        "a sign",
    ),
    ObjectClass.BACKGROUND: (
        *("leaves", "a tree", "grass", "a fence", "water", "the sky", "rain", "snow", "an insect", "a spider web"),
        *("an empty road", "an empty floor", "a wall", "a door", "a window", "a shadow", "a light in the dark"),
        *("fire and smoke", "text and numbers", "a screen", "an empty room"),
        "a chair",  # Chairs are moved all day, and are not abandoned objects.
        *("asphalt", "a wooden floor", "tiles", "darkness", "a dark empty place at night", "nothing", "a building"),
    ),
}
PHRASES = [phrase for phrases in PHRASES_BY_CLASS.values() for phrase in phrases]
CLASS_PROMPTS = [f"a blurry photo of {phrase}" for phrase in PHRASES]
PHRASE_CLASSES = np.repeat(list(PHRASES_BY_CLASS), list(map(len, PHRASES_BY_CLASS.values())))
# COCO labels, which DETR and the Ultralytics models share. Any other label is ObjectClass.OBJECT.
CLASS_BY_LABEL = {
    "person": ObjectClass.PERSON,
    **dict.fromkeys(("car", "truck", "bus", "motorcycle", "train", "boat"), ObjectClass.VEHICLE),
    **dict.fromkeys(("dog", "cat", "bird", "horse", "sheep", "cow", "bear"), ObjectClass.ANIMAL),
    **dict.fromkeys(("chair", "couch", "bench", "bed", "dining table"), ObjectClass.BACKGROUND),
}


def compute_class_probabilities(
    embeddings: np.ndarray, class_embeddings: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the class probabilities (crop count, class count) and those of lying down (crop count,).

    The latter are conditional on the crop showing a person. Both are zero if `class_embeddings` is None, as for a model
    without a text encoder.
    """
    if class_embeddings is None:
        return np.zeros((len(embeddings), len(ObjectClass))), np.zeros(len(embeddings))
    logits = embeddings @ class_embeddings.T / TEMPERATURE
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    class_weights = np.column_stack(
        [weights[:, object_class == PHRASE_CLASSES].max(axis=1) for object_class in ObjectClass]
    )
    lying_probabilities = weights[:, : len(LYING_PHRASES)].sum(axis=1) / (
        weights[:, PHRASE_CLASSES == ObjectClass.PERSON].sum(axis=1) + 1e-30
    )
    return class_weights / class_weights.sum(axis=1, keepdims=True), lying_probabilities


@dataclass(frozen=True)
class DetectionMatch:
    object_class: ObjectClass
    confidence: float = 0.0
    label: str = ""


def match_detection(track_box: Box, detections: list[Detection]) -> DetectionMatch:
    """Return the detection that best matches the moving object in `track_box`, rather than one behind it."""
    best_match, best_score = DetectionMatch(ObjectClass.BACKGROUND), 0.0
    bicycle_boxes = [detection.box for detection in detections if detection.label == "bicycle"]
    for box, label, confidence in detections:
        object_class, match_score = CLASS_BY_LABEL.get(label, ObjectClass.OBJECT), geometry.compute_iou(track_box, box)
        if object_class == ObjectClass.PERSON:  # The box may cover only a moving arm, or an entire group.
            match_score = max(
                match_score,
                0.3 * geometry.compute_ioa(track_box, box),
                0.3 * geometry.compute_ioa(box, track_box) * (match_score > 0.05),
            )
            if any(
                geometry.compute_ioa(bicycle_box, geometry.pad_box(box, 0.5)) > 0.6
                and geometry.compute_ioa(bicycle_box, track_box) > 0.3
                for bicycle_box in bicycle_boxes
            ):
                object_class, label, match_score = ObjectClass.CYCLIST, "bicycle", 2 * match_score
        match_score *= 0.5 if object_class >= ObjectClass.OBJECT else 1.0
        if confidence >= MIN_CONFIDENCE and match_score > max(best_score, 0.2):
            best_match, best_score = DetectionMatch(object_class, confidence, label), match_score
    return best_match

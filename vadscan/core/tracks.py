"""Object tracks from extraction: positions over time, and classifications of their crops."""

import itertools
from dataclasses import dataclass
from enum import IntEnum
from statistics import median

import numpy as np

from vadscan.core.geometry import touches_frame_edge

DETECTOR_NOT_RUN = -1


@dataclass(frozen=True)
class TrackDecisionConfig:
    """Origin: set by judgment."""

    # Two CLIP classifications at this probability suffice without a detection or displacement.
    very_high_probability: float = 0.96
    min_displacement_fraction: float = 0.06  # lower bound on that displacement, relative to the frame size
    min_path_straightness: float = 0.6  # displacement divided by path length
    max_log_size_change: float = 0.35  # median absolute change in log box size per step


CONFIG = TrackDecisionConfig()


class ObjectClass(IntEnum):
    PERSON = 0
    VEHICLE = 1
    CYCLIST = 2
    ANIMAL = 3
    OBJECT = 4
    BACKGROUND = 5  # foliage, lighting, insects


class MotionState(IntEnum):
    MOVING = 0
    STILL = 1
    # still for so long that other objects are tracked in front of it; only its first and last points are stored
    STATIONARY = 2
    VANISHED = 3  # The object was part of the background until the second of its two points.


TRACK_POINT_DTYPE = np.dtype([("track_id", "<u4"), ("offset_s", "<f8"), ("box", "<f2", 4), ("state", "u1")])
CLASSIFICATION_DTYPE = np.dtype(
    [
        *TRACK_POINT_DTYPE.descr,
        ("class_probabilities", "<f2", len(ObjectClass)),  # CLIP's probability for each ObjectClass
        ("lying_probability", "<f2"),  # CLIP's probability that a person in the crop is lying down
        ("detected_class", "i1"),  # the ObjectClass from the detector, or DETECTOR_NOT_RUN
        ("confidence", "<f2"),
        ("label", "S24"),  # the detector's class name
        ("scale", "<f4"),
    ]
)


@dataclass(frozen=True)
class Tracks:
    """Track points and classifications, in time order. Track ids are stable across the files of one job."""

    points: np.ndarray  # TRACK_POINT_DTYPE
    classifications: np.ndarray  # CLASSIFICATION_DTYPE
    quantized_embeddings: np.ndarray  # one row for each classification
    thumbnails: tuple[bytes, ...]  # for each classification: a JPEG if it is its track's best, otherwise empty
    first_scene_jpeg: bytes = b""  # downscaled scene at the start of a job
    last_scene_jpeg: bytes = b""  # downscaled scene at the end of a job

    def select_samples(self, is_selected: np.ndarray, times_s: np.ndarray, offsets_s: np.ndarray) -> Tracks:
        """Return the records of the job's samples where `is_selected` is true.

        Each record's time in the job (`times_s`) is replaced by its sample's offset in the file (`offsets_s`).
        """
        selected_records = []
        for records in (self.points, self.classifications):
            sample_indexes = np.minimum(np.searchsorted(times_s, records["offset_s"] - 0.01), len(times_s) - 1)
            selected_records.append(records[is_retained := is_selected[sample_indexes]])
            selected_records[-1]["offset_s"] = offsets_s[sample_indexes[is_retained]]
        points, classifications = selected_records
        thumbnails = tuple(itertools.compress(self.thumbnails, is_retained))
        return Tracks(
            points,
            classifications,
            self.quantized_embeddings[is_retained],
            thumbnails,
            self.first_scene_jpeg * bool(is_selected[0]),
            self.last_scene_jpeg * bool(is_selected[-1]),
        )


HIGH_PROBABILITY = 0.9  # CLIP probability at which one classification counts as confident
MODERATE_PROBABILITY = 0.6  # lowest CLIP probability that can decide a class
MIN_CONFIDENCE = 0.7  # minimum confidence of a detection
MIN_RELATIVE_DISPLACEMENT = 0.75  # displacement of a moving track, in multiples of its box's mean side
LARGE_AREA_FRACTION = 0.04  # minimum area of a large box, relative to the frame area


def compute_box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the float64 width and height of `boxes`: shape (..., 2) for (..., 4)."""
    return boxes[..., 2:].astype(float) - boxes[..., :2]


def classify_track(classifications: np.ndarray, has_moved: bool) -> ObjectClass | None:
    """Return the class that a track's `classifications` support, or None if they are inconclusive.

    CLIP distinguishes people from vehicles, but also reports them in foliage. Unless it is very confident, it therefore
    needs a detection or `has_moved` as confirmation.
    """
    if not len(classifications):
        return None
    probabilities = classifications["class_probabilities"].astype(float).mean(axis=0)
    detector_results, foreground_probabilities = (
        classifications[classifications["detected_class"] != DETECTOR_NOT_RUN],
        classifications["class_probabilities"][:, : ObjectClass.OBJECT],
    )
    # DETR misclassifies a person bending over as a dog, and a car viewed from above as a phone.
    is_plausible = (
        (detector_results["detected_class"] != ObjectClass.ANIMAL)
        | (probabilities[ObjectClass.ANIMAL] >= 0.2)
        | (not probabilities.any())
    )
    if len(detections := detector_results[(detector_results["detected_class"] < ObjectClass.OBJECT) & is_plausible]):
        return ObjectClass(
            (
                np.bincount(detections["detected_class"], detections["confidence"], len(ObjectClass))
                * (0.1 + probabilities)
            ).argmax()
        )
    is_large = np.prod(compute_box_sizes(classifications["box"]), axis=1) >= LARGE_AREA_FRACTION
    if (foreground_probabilities >= CONFIG.very_high_probability).sum(axis=0).max() >= 2 or (
        foreground_probabilities[is_large] >= HIGH_PROBABILITY
    ).any():
        return ObjectClass(probabilities[: ObjectClass.OBJECT].argmax())
    if not has_moved:
        return (
            ObjectClass.BACKGROUND
            if len(detector_results) or probabilities[ObjectClass.BACKGROUND] >= HIGH_PROBABILITY
            else None
        )
    if probabilities[ObjectClass.CYCLIST] < HIGH_PROBABILITY:  # CLIP often misclassifies a walking person as a cyclist.
        probabilities[[ObjectClass.PERSON, ObjectClass.CYCLIST]] = (
            probabilities[ObjectClass.PERSON] + probabilities[ObjectClass.CYCLIST],
            0,
        )
    if probabilities[ObjectClass.PERSON] >= 0.3:  # A moving object such as luggage implies a person.
        probabilities[[ObjectClass.PERSON, ObjectClass.OBJECT]] = (
            probabilities[ObjectClass.PERSON] + probabilities[ObjectClass.OBJECT],
            0,
        )
    threshold = (
        MODERATE_PROBABILITY
        if len(classifications) > 1 and not len(detector_results)
        else (MODERATE_PROBABILITY + HIGH_PROBABILITY) / 2
    )
    return ObjectClass(probabilities.argmax()) if probabilities.max() >= threshold else None


def classify_stationary_object(classification: np.void) -> ObjectClass:
    """Return the class from one `classification`, since the stationary object may not be the one that moved."""
    if (
        classification["detected_class"] not in (DETECTOR_NOT_RUN, ObjectClass.BACKGROUND)
        and classification["class_probabilities"][classification["detected_class"]] >= 0.05
    ):
        return ObjectClass(classification["detected_class"])
    return (
        ObjectClass(classification["class_probabilities"].argmax())
        if classification["class_probabilities"].max() >= MODERATE_PROBABILITY
        else ObjectClass.BACKGROUND
    )


def has_steady_displacement(boxes: np.ndarray, min_relative_displacement: float = MIN_RELATIVE_DISPLACEMENT) -> bool:
    """Return whether the (N, 4) `boxes` move far enough and steadily, unlike swaying foliage."""
    boxes = boxes.astype(float)
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    box_sizes = compute_box_sizes(boxes)
    mean_sides = np.sqrt(box_sizes.prod(axis=1))
    displacements = np.linalg.norm(centers - centers[0], axis=1)
    is_sliver = median(box_sizes.min(axis=1).tolist()) < CONFIG.min_displacement_fraction and all(
        map(touches_frame_edge, boxes.tolist())
    )
    min_displacement = max(CONFIG.min_displacement_fraction, min_relative_displacement * median(mean_sides.tolist()))
    # A single step is always straight, so reject one that returns to the origin.
    is_jitter = displacements.argmax() == 1 and displacements[-1] < min_displacement
    if is_sliver or is_jitter or displacements.max() < min_displacement:
        return False
    step_lengths = np.linalg.norm(np.diff(centers[: displacements.argmax() + 1], axis=0), axis=1)
    log_size_changes = np.abs(np.diff(np.log(mean_sides + 1e-3))).tolist()
    return bool(
        displacements.max() >= CONFIG.min_path_straightness * step_lengths.sum()
        and median(log_size_changes) < CONFIG.max_log_size_change
    )

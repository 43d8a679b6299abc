"""Detection of abandoned objects, removed objects, and people lying down."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vadscan.core import geometry
from vadscan.core.tracks import (
    HIGH_PROBABILITY,
    MODERATE_PROBABILITY,
    MotionState,
    ObjectClass,
    classify_stationary_object,
)
from vadscan.tracking.trajectories import Trajectory

UPRIGHT_PROBABILITY_THRESHOLD = 0.25  # below this probability of lying, a person is upright


@dataclass(frozen=True)
class ObjectStateConfig:
    """Origin: set by judgment."""

    min_abandoned_s: float = 5.0  # how long an object must stay to count as abandoned
    min_stationary_s: float = 10.0  # how long an object must have been present to count as removed
    min_lying_s: float = 2.0  # how long a person must stay down
    interaction_window_s: float = 10.0  # someone must be near an object within this time of its arrival or removal
    lying_probability_threshold: float = 0.7  # below this probability of lying, the box's shape must confirm a fall
    same_pose_iou: float = 0.8  # IoU of two boxes from which a person has not moved
    min_aspect_change_factor: float = 4.0  # required growth of width / height when CLIP is uncertain
    fall_window_s: float = 15.0  # how long before lying down a person must have been upright
    min_drop_fraction: float = 0.3  # of the box's height, by which its top edge must drop


CONFIG = ObjectStateConfig()


def split_abandoned_objects(trajectory: Trajectory) -> tuple[list[Trajectory], list[Trajectory]]:
    """Split `trajectory` into its moving parts and its stationary objects, and return both lists.

    A track can switch from a person to the bag that they put down.
    """
    moving_parts, object_parts, from_s = [], [], trajectory.start_s
    states, times_s = trajectory.points["state"], trajectory.points["offset_s"]
    for classification in trajectory.classifications[trajectory.classifications["state"] >= MotionState.STATIONARY]:
        if classify_stationary_object(classification) == ObjectClass.OBJECT and classification["offset_s"] >= from_s:
            prior_indices, later_indices = (
                np.flatnonzero(mask)
                for mask in (
                    (states == MotionState.MOVING) & (times_s < classification["offset_s"]),
                    (states < MotionState.STATIONARY) & (times_s > classification["offset_s"]),
                )
            )
            since_s = max(from_s, times_s[prior_indices[-1]] if len(prior_indices) else from_s)
            until_s = times_s[later_indices[0] - 1] if len(later_indices) else trajectory.end_s
            moving_parts.append(trajectory.slice_time(from_s, since_s - 0.01))
            object_parts.append(trajectory.slice_time(since_s, until_s))
            from_s = until_s + 0.01
    moving_parts.append(trajectory.slice_time(from_s, trajectory.end_s) if object_parts else trajectory)
    return [part for part in moving_parts if len(part.points)], [part for part in object_parts if len(part.points)]


def _has_interaction(object_trajectory: Trajectory, time_s: float, people: list[Trajectory]) -> bool:
    padded_box = geometry.pad_box(object_trajectory.get_box(-1), 0.5)
    for person in people:
        if person.start_s - CONFIG.interaction_window_s <= time_s <= person.end_s + CONFIG.interaction_window_s:
            concurrent_points = person.points[np.abs(person.points["offset_s"] - time_s) <= CONFIG.interaction_window_s]
            if any(geometry.compute_intersection_area(padded_box, box) for box in concurrent_points["box"].tolist()):
                return True
    return False


def is_abandoned(object_trajectory: Trajectory, people: list[Trajectory]) -> bool:
    has_arrived = object_trajectory.points["state"][0] != MotionState.VANISHED
    return (
        has_arrived
        and object_trajectory.duration_s >= CONFIG.min_abandoned_s
        and _has_interaction(object_trajectory, object_trajectory.start_s, people)
    )


def is_removed(object_trajectory: Trajectory, people: list[Trajectory], footage_end_s: float) -> bool:
    """Return whether someone took the object before `footage_end_s`, the end of the contiguous footage."""
    has_disappeared = (
        object_trajectory.end_s < footage_end_s - 1 and object_trajectory.duration_s >= CONFIG.min_stationary_s
    )
    return has_disappeared and _has_interaction(object_trajectory, object_trajectory.end_s, people)


def find_lying_periods(person: Trajectory, people: list[Trajectory]) -> Iterator[Trajectory]:
    """Yield the parts of `person` in which they lie down.

    CLIP classifies people seen from above as lying, so one of `people` must have been upright there shortly before.
    """
    points, classifications, from_s = person.points, person.classifications, -np.inf
    times_s, is_person = (
        points["offset_s"],
        (classifications["class_probabilities"][:, ObjectClass.PERSON] >= MODERATE_PROBABILITY)
        | (classifications["detected_class"] == ObjectClass.PERSON),
    )
    for classification in classifications[
        is_person
        & (classifications["lying_probability"] >= UPRIGHT_PROBABILITY_THRESHOLD)
        & (classifications["state"] != MotionState.VANISHED)
    ]:
        classification_s, box = float(classification["offset_s"]), classification["box"].tolist()
        if classification_s <= from_s or not any(
            _was_upright(other_person, classification)
            for other_person in people
            if other_person.start_s < classification_s < other_person.end_s + CONFIG.fall_window_s
        ):
            continue
        is_outside_pose = [
            geometry.compute_iou(point_box, box) < 0.3
            or point_box[1] < box[1] - CONFIG.min_drop_fraction * geometry.get_box_size(box)[1]
            for point_box in points["box"].tolist()
        ]
        # CLIP's output fluctuates, so getting up also requires movement.
        has_moved = np.array(
            [
                geometry.compute_iou(other_box, box) < CONFIG.same_pose_iou
                for other_box in classifications["box"].tolist()
            ]
        )
        has_risen = is_person & (classifications["lying_probability"] < UPRIGHT_PROBABILITY_THRESHOLD) & has_moved
        upright_times_s = np.concatenate([times_s[is_outside_pose], classifications["offset_s"][has_risen]])
        lying_period = person.slice_time(
            max([from_s, *upright_times_s[upright_times_s < classification_s]]) + 0.01,
            min(upright_times_s[upright_times_s > classification_s], default=np.inf) - 0.01,
        )
        if len(lying_period.points) and lying_period.duration_s >= CONFIG.min_lying_s and _has_stopped(lying_period):
            from_s = lying_period.end_s
            yield lying_period


def _has_stopped(trajectory: Trajectory) -> bool:
    return bool((trajectory.points["state"] != MotionState.MOVING).any())


def _was_upright(person: Trajectory, classification: np.void) -> bool:
    prior_part = person.slice_time(classification["offset_s"] - CONFIG.fall_window_s, classification["offset_s"] - 0.01)
    box = classification["box"].tolist()
    nearby_boxes = [
        prior_box
        for prior_box in prior_part.points["box"].tolist()
        if geometry.compute_intersection_area(geometry.pad_box(prior_box, 0.25), box)
    ]
    (width, height), upright_sizes = geometry.get_box_size(box), []
    for prior_box in nearby_boxes:
        if (
            box[1] >= prior_box[1] + CONFIG.min_drop_fraction * geometry.get_box_size(prior_box)[1]
            and box[3] >= prior_box[3] - CONFIG.min_drop_fraction * geometry.get_box_size(prior_box)[1]
        ):
            upright_sizes.append(geometry.get_box_size(prior_box))
    if (
        classification["lying_probability"] < CONFIG.lying_probability_threshold
    ):  # CLIP must then at least detect a person, to exclude bedding.
        is_fully_visible_person = classification["class_probabilities"][
            ObjectClass.PERSON
        ] >= MODERATE_PROBABILITY and not geometry.touches_frame_edge(box)
        return is_fully_visible_person and any(
            width * upright_height >= CONFIG.min_aspect_change_factor * upright_width * height
            for upright_width, upright_height in upright_sizes
        )
    if upright_sizes:
        return True
    is_confident = (
        classification["class_probabilities"][ObjectClass.PERSON] >= HIGH_PROBABILITY
        and classification["state"] != MotionState.MOVING
    )
    return bool(
        is_confident
        and nearby_boxes
        and (prior_part.classifications["lying_probability"] < UPRIGHT_PROBABILITY_THRESHOLD / 2).any()
    )

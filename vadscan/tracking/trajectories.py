"""Trajectories on a camera's timeline, and linking of those that belong to one object."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.core.tracks import MotionState, ObjectClass, classify_track, has_steady_displacement


@dataclass(frozen=True)
class TrackLinkingConfig:
    """Origin: set by judgment."""

    max_moving_gap_s: float = 2.0  # longest gap between two trajectories of a moving object
    max_occlusion_s: float = 10.0  # longest gap if the object reappears at the same position
    max_overlap_s: float = 1.5  # longest time for which two consecutive trajectories may overlap
    max_link_distance: float = 1.0  # from the predicted position, in box sizes
    max_stationary_distance: float = 0.6  # from the last position of a slow object, in box sizes
    min_adjacent_fraction: float = 0.8  # of concurrent points, at which two parts of one object must be adjacent


CONFIG = TrackLinkingConfig()


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One or more tracks. Offsets are times on the timeline, in seconds."""

    points: np.ndarray
    classifications: np.ndarray
    quantized_embeddings: np.ndarray
    thumbnails: tuple[bytes, ...]

    @cached_property
    def start_s(self) -> float:
        return float(self.points["offset_s"][0])

    @cached_property
    def end_s(self) -> float:
        return float(self.points["offset_s"][-1])

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @cached_property
    def object_class(self) -> ObjectClass | None:
        """The object's class, or None if it is uncertain.

        Displacement counts only if a single track shows it too, which excludes a chain of fragments along a shaking
        fence.
        """
        track_boxes = (
            self.points["box"][self.points["track_id"] == track_id] for track_id in np.unique(self.points["track_id"])
        )
        return classify_track(
            self.classifications,
            has_steady_displacement(self.points["box"]) and any(map(has_steady_displacement, track_boxes)),
        )

    @property
    def is_mobile_class(self) -> bool:
        return self.object_class is not None and self.object_class < ObjectClass.OBJECT

    def get_box(self, index: int) -> Box:
        left, top, right, bottom = self.points["box"][index].tolist()
        return left, top, right, bottom

    def get_box_at(self, time_s: float) -> Box:
        return self.get_box(int(np.abs(self.points["offset_s"] - time_s).argmin()))

    def slice_time(self, start_s: float, end_s: float) -> Trajectory:
        point_mask, classification_mask = (
            (records["offset_s"] >= start_s) & (records["offset_s"] <= end_s)
            for records in (self.points, self.classifications)
        )
        thumbnails = tuple(self.thumbnails[index] for index in np.flatnonzero(classification_mask))
        return Trajectory(
            self.points[point_mask],
            self.classifications[classification_mask],
            self.quantized_embeddings[classification_mask],
            thumbnails,
        )

    def extend_until(self, end_s: float) -> Trajectory:
        """Return the trajectory with its last point repeated at `end_s`, if that is later than its end."""
        last_point = self.points[-1:].copy()
        last_point["offset_s"] = end_s
        return replace(self, points=np.concatenate([self.points, last_point])) if end_s > self.end_s else self

    @classmethod
    def merge_all(cls, trajectories: list[Trajectory]) -> Trajectory:
        """Merge `trajectories`. Where they overlap in time, the points of the first in the list take precedence."""
        points, previous_trajectories = [], list[Trajectory]()
        for trajectory in trajectories:
            times_s = trajectory.points["offset_s"]
            points.append(
                trajectory.points[
                    ~sum(
                        (
                            (times_s >= previous.start_s) & (times_s <= previous.end_s)
                            for previous in previous_trajectories
                        ),
                        times_s < -1,
                    )
                ]
            )
            previous_trajectories.append(trajectory)
        classifications = np.concatenate([trajectory.classifications for trajectory in trajectories])
        order = np.argsort(classifications["offset_s"], kind="stable")
        thumbnails = [thumbnail for trajectory in trajectories for thumbnail in trajectory.thumbnails]
        quantized_embeddings = np.concatenate(
            [trajectory.quantized_embeddings for trajectory in trajectories if len(trajectory.quantized_embeddings)]
            or [trajectories[0].quantized_embeddings]
        )
        merged_points = np.concatenate(points)
        merged_points = merged_points[np.argsort(merged_points["offset_s"], kind="stable")]
        return cls(
            merged_points,
            classifications[order],
            quantized_embeddings[order],
            tuple(thumbnails[index] for index in order),
        )


def link_trajectories(trajectories: Iterable[Trajectory]) -> list[Trajectory]:
    """Merge the `trajectories` of contiguous footage that belong to one object.

    An object's track can be split by occlusion, by fragmentation, or at a job boundary.
    """
    finished, active = list[Trajectory](), list[Trajectory]()
    for trajectory in sorted(trajectories, key=lambda trajectory: (trajectory.start_s, -trajectory.end_s)):
        finished += [other for other in active if other.end_s < trajectory.start_s - CONFIG.max_occlusion_s]
        active = [other for other in active if other.end_s >= trajectory.start_s - CONFIG.max_occlusion_s]
        costs = [_compute_link_cost(other, trajectory) for other in active]
        if min(costs, default=math.inf) < math.inf:
            predecessor = active.pop(int(np.argmin(costs)))
            trajectory = Trajectory.merge_all(
                sorted([predecessor, trajectory], key=lambda other: not other.is_mobile_class)
            )
        active.append(trajectory)
    return finished + active


def _compute_link_cost(predecessor: Trajectory, successor: Trajectory) -> float:
    """Return the cost of linking `successor` to `predecessor`, or infinity if they cannot be linked."""
    gap_s = successor.start_s - predecessor.end_s
    last_box = predecessor.get_box(-1)
    first_box = successor.get_box(0)
    if (
        predecessor.is_mobile_class
        and successor.is_mobile_class
        and ObjectClass.VEHICLE in {predecessor.object_class} ^ {successor.object_class}
    ):
        return math.inf
    is_stationary = predecessor.points["state"][-1] >= MotionState.STATIONARY
    if successor.end_s <= predecessor.end_s or (gap_s < -CONFIG.max_overlap_s and not is_stationary):
        # A ghost in the background model cannot be continued by a moving object.
        is_ghost = predecessor.points["state"][-1] == MotionState.VANISHED and successor.is_mobile_class
        return 2.0 if not is_ghost and _are_adjacent(predecessor, successor) else math.inf
    if successor.points["state"][0] == MotionState.VANISHED:
        if is_stationary:
            return 0.0 if geometry.compute_iou(last_box, first_box) > 0.3 else math.inf
        # A person who is walking when a job begins is part of its initial background.
        is_reacquired = (
            0 < gap_s <= CONFIG.max_moving_gap_s / 2
            and geometry.compute_center_distance(last_box, first_box) < CONFIG.max_link_distance
        )
        return geometry.compute_center_distance(last_box, first_box) if is_reacquired else math.inf
    areas = (
        max(map(geometry.compute_area, map(predecessor.get_box, (-1, -min(3, len(predecessor.points)))))),
        max(
            geometry.compute_area(first_box),
            geometry.compute_area(successor.get_box(min(2, len(successor.points) - 1))),
        ),
    )
    size_similarity = math.sqrt(min(areas) / max(*areas, 1e-9))
    if size_similarity < (0.3 if predecessor.is_mobile_class and successor.is_mobile_class else 0.55):
        return math.inf
    velocity_window_s = min(2.0, predecessor.duration_s)
    velocity_x, velocity_y = np.subtract(
        geometry.compute_center(last_box),
        geometry.compute_center(predecessor.get_box_at(predecessor.end_s - velocity_window_s)),
    ) / max(velocity_window_s, 0.5)
    predicted_box = geometry.translate_box(last_box, velocity_x * max(0.0, gap_s), velocity_y * max(0.0, gap_s))
    is_slow = math.hypot(velocity_x, velocity_y) < 0.5 * math.sqrt(geometry.compute_area(last_box))
    if (
        is_slow
        and (distance := geometry.compute_center_distance(last_box, first_box)) < CONFIG.max_stationary_distance
        and (gap_s <= CONFIG.max_moving_gap_s or not geometry.touches_frame_edge(last_box))
    ):
        return distance + gap_s / CONFIG.max_occlusion_s
    has_exited = geometry.touches_frame_edge(last_box) and gap_s > 0.75 and geometry.touches_frame_edge(first_box)
    distance = geometry.compute_center_distance(predicted_box, first_box)
    return (
        distance + 1 - size_similarity
        if gap_s <= CONFIG.max_moving_gap_s and distance < CONFIG.max_link_distance and not has_exited
        else math.inf
    )


def _are_adjacent(predecessor: Trajectory, successor: Trajectory) -> bool:
    """Return whether two concurrent trajectories stay adjacent, like a head and legs, or a person and a shadow."""
    concurrent_points = successor.points[successor.points["offset_s"] <= predecessor.end_s]
    concurrent_points = concurrent_points[:: 1 + len(concurrent_points) // 20]
    _, middle_s, middle_box, _ = concurrent_points[len(concurrent_points) // 2]

    def touches_predecessor(time_s: float, box: np.ndarray) -> bool:
        return (
            geometry.compute_intersection_area(geometry.pad_box(predecessor.get_box_at(time_s), 0.45), box.tolist()) > 0
        )

    if not touches_predecessor(middle_s, middle_box):
        return False
    is_touching = [touches_predecessor(time_s, box) for _, time_s, box, _ in concurrent_points]
    return bool(np.mean(is_touching) >= CONFIG.min_adjacent_fraction) and (
        successor.end_s <= predecessor.end_s + CONFIG.max_overlap_s or successor.is_mobile_class
    )


def group_by_track(parts: Iterable[Trajectory]) -> list[Trajectory]:
    """Regroup `parts`, one per stored segment, into one trajectory per track ID."""
    parts_by_track = defaultdict(list)
    for part in parts:
        for track_id in np.unique(part.points["track_id"]).tolist():
            point_mask, classification_mask = (
                part.points["track_id"] == track_id,
                part.classifications["track_id"] == track_id,
            )
            thumbnails = tuple(part.thumbnails[index] for index in np.flatnonzero(classification_mask))
            parts_by_track[track_id].append(
                Trajectory(
                    part.points[point_mask],
                    part.classifications[classification_mask],
                    part.quantized_embeddings[classification_mask],
                    thumbnails,
                )
            )
    return [
        track_parts[0] if len(track_parts) == 1 else Trajectory.merge_all(track_parts)
        for track_parts in parts_by_track.values()
    ]

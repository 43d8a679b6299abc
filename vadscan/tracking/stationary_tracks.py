"""Extension of stationary tracks across jobs.

An object that is stationary when a job ends is background to the next job. The jobs' scene images show how long it
stays.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.core.tracks import MotionState
from vadscan.tracking.trajectories import Trajectory


@dataclass(frozen=True)
class PatchMatchingConfig:
    """Origin: set by judgment."""

    min_patch_correlation: float = 0.75  # normalized correlation at which two patches match
    patch_padding_fraction: float = 0.1  # of the box's size
    min_patch_side: int = 6  # in pixels


CONFIG = PatchMatchingConfig()


@dataclass(frozen=True)
class JobTrajectories:
    start_s: float
    end_s: float
    trajectories: list[Trajectory]
    first_scene_jpeg: bytes
    last_scene_jpeg: bytes


def extend_stationary_tracks(jobs: list[JobTrajectories]) -> list[Trajectory]:
    """Return all trajectories, extending each that is stationary at its job's end until its departure."""
    trajectories = []
    for job_index, job in enumerate(jobs):
        for trajectory in job.trajectories:
            if (
                trajectory.points["state"][-1] == MotionState.STATIONARY
                and trajectory.points["offset_s"][-1] >= job.end_s - 6
                and job.last_scene_jpeg
            ):
                trajectory = trajectory.extend_until(
                    _find_departure_s(trajectory.get_box(-1), job, jobs, job_index + 1)
                )
            trajectories.append(trajectory)
    return trajectories


def _find_departure_s(box: Box, job: JobTrajectories, jobs: list[JobTrajectories], next_index: int) -> float:
    """Return the time at which the object in `box` leaves, searching `jobs` from `next_index`."""
    for next_job in (jobs[job_index] for job_index in range(next_index, len(jobs))):
        vanished_trajectories = [
            trajectory
            for trajectory in next_job.trajectories
            if trajectory.points["state"][0] == MotionState.VANISHED
            and geometry.compute_iou(box, trajectory.get_box(0)) > 0.3
        ]
        if vanished_trajectories:
            return vanished_trajectories[0].end_s
        if not _patches_match(box, job.last_scene_jpeg, next_job.last_scene_jpeg):
            if not _patches_match(box, job.last_scene_jpeg, next_job.first_scene_jpeg):
                break
            overlap_times_s = (
                time_s
                for trajectory in next_job.trajectories
                for _, time_s, other_box, _ in trajectory.points
                if geometry.compute_ioa(box, other_box.tolist()) > 0.3
            )
            return float(min(overlap_times_s, default=next_job.start_s))
        job = next_job
    return job.end_s - 0.01


def _patches_match(box: Box, *scene_jpegs: bytes) -> bool:
    """Return whether two scene images match around `box`, by correlation, which tolerates illumination changes."""
    if not all(scene_jpegs):
        return False
    first_image, second_image = (
        cv2.imdecode(np.frombuffer(scene_jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) for scene_jpeg in scene_jpegs
    )
    if first_image is None or second_image is None or first_image.shape != second_image.shape:
        return False
    left, top, right, bottom = (
        np.multiply(geometry.pad_box(box, CONFIG.patch_padding_fraction), np.tile(first_image.shape[::-1], 2))
        .round()
        .astype(int)
    )
    patch_slices = (
        slice(max(0, top - 1), max(bottom + 1, top + CONFIG.min_patch_side)),
        slice(max(0, left - 1), max(right + 1, left + CONFIG.min_patch_side)),
    )
    return bool(
        cv2.matchTemplate(first_image[patch_slices], second_image[patch_slices], cv2.TM_CCOEFF_NORMED)[0, 0]
        >= CONFIG.min_patch_correlation
    )

"""Sparse optical flow between two grayscale images, on a coarse grid."""

from dataclasses import dataclass, field
from statistics import median

import cv2
import numpy as np

from vadscan.core.features import FLOW_VECTOR_DTYPE, GRID_COLUMNS, GRID_ROWS, LOG_SPEED_SCALE
from vadscan.core.geometry import Box
from vadscan.vision.frame_difference import compute_quantile

MOTION_GAP_S = 0.2  # between the two frames of a flow field
LUCAS_KANADE_OPTIONS = {
    "winSize": (13, 13),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
}


@dataclass(frozen=True)
class OpticalFlowConfig:
    """Origin: set by judgment."""

    min_active_cell_level: int = 5  # mean change of a cell, in gray levels
    min_speed: float = 0.4  # pixels per MOTION_GAP_S; slower cells are static
    speed_offset: float = (
        0.3  # pixels per MOTION_GAP_S; speeds are divided by 1 + `speed_offset` before taking the logarithm
    )
    max_round_trip_error_pixels: float = 1.0  # forward-backward error of a reliable flow vector
    camera_motion_fraction: float = 0.3  # of the grid; more active cells trigger camera motion compensation
    irregularity_pair_count: int = 12  # number of neighboring cell pairs that the flow irregularity averages


CONFIG = OpticalFlowConfig()


@dataclass(frozen=True)
class OpticalFlow:
    difference: np.ndarray  # (height, width) absolute difference after camera motion compensation
    flow_vectors: np.ndarray
    flow_irregularity: float
    # (vector_count, 2), as fractions of the image size
    positions: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    # (vector_count, 2), in image sizes per second
    velocities: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))

    def estimate_velocity(self, box: Box) -> tuple[float, float] | None:
        """Return the median (x, y) velocity of the flow vectors in `box`, or None if it contains none."""
        is_inside = ((self.positions >= box[:2]) & (self.positions <= box[2:])).all(axis=1)
        x_velocities, y_velocities = self.velocities[is_inside].T.tolist()
        return (median(x_velocities), median(y_velocities)) if x_velocities else None


def _find_active_cells(difference: np.ndarray) -> np.ndarray:
    return np.flatnonzero(
        cv2.resize(difference, (GRID_COLUMNS, GRID_ROWS), interpolation=cv2.INTER_AREA) > CONFIG.min_active_cell_level
    )


def compute_optical_flow(
    previous_gray: np.ndarray, gray: np.ndarray, roi_mask: np.ndarray, gap_s: float
) -> OpticalFlow:
    """Compute the flow of the changed grid cells from `previous_gray` to `gray`, which is `gap_s` seconds later."""
    difference = _compute_difference(previous_gray, gray, roi_mask)
    cell_indices = _find_active_cells(difference)
    if (
        len(cell_indices) > CONFIG.camera_motion_fraction * GRID_ROWS * GRID_COLUMNS
        and (transform := _estimate_camera_motion(previous_gray, gray)) is not None
    ):
        previous_gray = cv2.warpAffine(
            previous_gray, transform, gray.shape[::-1], dst=gray.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        difference = _compute_difference(previous_gray, gray, roi_mask)
        cell_indices = _find_active_cells(difference)
    if not len(cell_indices):
        return OpticalFlow(difference, np.zeros(0, FLOW_VECTOR_DTYPE), 0.0)
    centers = _compute_cell_centers(cell_indices, gray)
    previous_points, is_tracked = _track_points(gray, previous_gray, centers)
    round_trip_points, is_tracked_back = _track_points(previous_gray, gray, previous_points)
    velocities = (centers - previous_points) * (MOTION_GAP_S / gap_s)
    speeds = np.linalg.norm(velocities, axis=1)
    is_moving = is_tracked & is_tracked_back & (speeds > CONFIG.min_speed)
    is_reliable = is_moving & (np.linalg.norm(round_trip_points - centers, axis=1) < CONFIG.max_round_trip_error_pixels)
    flow_vectors = np.zeros(is_reliable.sum(), FLOW_VECTOR_DTYPE)
    flow_vectors["cell"] = cell_indices[is_reliable]
    flow_vectors["log_speed"] = np.minimum(
        255, np.rint(LOG_SPEED_SCALE * np.log1p(speeds[is_reliable] / (1 + CONFIG.speed_offset)))
    )
    flow_vectors["direction"] = np.rint(np.arctan2(*velocities[is_reliable].T[::-1]) * 128 / np.pi).astype(int) % 256
    flow_irregularity = _compute_flow_irregularity(cell_indices[is_moving], velocities[is_moving])
    image_size = np.array(gray.shape[::-1])
    return OpticalFlow(
        difference,
        flow_vectors,
        flow_irregularity,
        centers[is_reliable] / image_size,
        velocities[is_reliable] / image_size / MOTION_GAP_S,
    )


def _compute_difference(previous_gray: np.ndarray, gray: np.ndarray, roi_mask: np.ndarray) -> np.ndarray:
    """Return the blurred absolute difference, minus the level common to the whole image (noise or flicker)."""
    difference = cv2.blur(cv2.absdiff(previous_gray, gray), (3, 3))
    noise_floor = max(0, int(compute_quantile(difference[::8, ::8], 0.2)) - 1)
    return cv2.bitwise_and(cv2.subtract(difference, np.full_like(difference, noise_floor)), roi_mask)


def _compute_cell_centers(cell_indices: np.ndarray, gray: np.ndarray) -> np.ndarray:
    rows, columns = np.divmod(cell_indices, GRID_COLUMNS)
    height, width = gray.shape
    return np.stack([(columns + 0.5) * width / GRID_COLUMNS, (rows + 0.5) * height / GRID_ROWS], 1).astype(np.float32)


def _track_points(source: np.ndarray, target: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of `points` in `target`, shape (point_count, 2), and whether each was tracked."""
    tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(source, target, points, None, **LUCAS_KANADE_OPTIONS)  # type: ignore[call-overload]
    return tracked_points.reshape(-1, 2), status.ravel() > 0


def _estimate_camera_motion(previous_gray: np.ndarray, gray: np.ndarray) -> np.ndarray | None:
    """Return the (2, 3) similarity transform that fits a majority of grid points, or None if there is none."""
    centers = _compute_cell_centers(np.arange(0, GRID_ROWS * GRID_COLUMNS, 5), gray)
    previous_points, is_tracked = _track_points(gray, previous_gray, centers)
    if is_tracked.sum() < 10:
        return None
    transform, inliers = cv2.estimateAffinePartial2D(
        previous_points[is_tracked], centers[is_tracked], ransacReprojThreshold=1.0
    )
    has_moved = np.median(np.linalg.norm(centers - previous_points, axis=1)[is_tracked]) > CONFIG.min_speed
    return transform if transform is not None and has_moved and inliers.mean() > 0.5 else None


def _compute_flow_irregularity(cell_indices: np.ndarray, velocities: np.ndarray) -> float:
    """Return log(1 + mean) of the largest velocity differences between neighboring cells.

    It is low for the coherent motion of pedestrians and vehicles, and high for a fight or an explosion.
    """
    flow = np.full(GRID_ROWS * GRID_COLUMNS, np.nan, np.complex64)
    flow[cell_indices] = velocities[:, 0] + 1j * velocities[:, 1]
    grid = flow.reshape(GRID_ROWS, GRID_COLUMNS)
    velocity_differences = np.fmax(np.abs(np.concatenate([np.diff(grid, axis=0), np.diff(grid, axis=1)], axis=None)), 0)
    return float(
        np.log1p(
            np.partition(velocity_differences, -CONFIG.irregularity_pair_count)[
                -CONFIG.irregularity_pair_count :
            ].mean()
        )
    )

"""Polygons and lines in a camera's frame. Coordinates are fractions of the frame size, from 0 to 1."""

import numpy as np

Point = tuple[float, float]
Polygon = tuple[Point, ...]  # a polygon, or a line if it has two points


IgnoreMask = tuple[Polygon, ...]  # regions that extraction ignores


def compute_anchor_points(boxes: np.ndarray) -> np.ndarray:
    """Return the bottom center of each of the (N, 4) `boxes`, as (N, 2) points clipped to just inside the frame."""
    boxes = boxes.astype(float)
    return np.column_stack([(boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3]]).clip(0.002, 0.998)


def _compute_cross_product(start: np.ndarray, end: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the 2D cross product, whose sign is the side of the line `start`-`end` that each point is on."""
    direction, displacements = end - start, points - start
    return direction[..., 0] * displacements[..., 1] - direction[..., 1] * displacements[..., 0]


def contains_points(polygon: Polygon, points: np.ndarray) -> np.ndarray:
    """Return a mask of the (N, 2) `points` that are inside `polygon`, by the even-odd rule."""
    starts = np.array(polygon, float)[:, None]
    ends = np.roll(starts, -1, axis=0)
    is_straddling = (starts[..., 1] > points[:, 1]) != (ends[..., 1] > points[:, 1])
    return (
        is_straddling & ((_compute_cross_product(starts, ends, points) > 0) == (ends[..., 1] > starts[..., 1]))
    ).sum(axis=0) % 2 == 1


def find_crossings(polygon: Polygon, points: np.ndarray) -> np.ndarray:
    """Return, for each of the (N, 2) `points`, whether the step that ends there crosses an edge of `polygon`."""
    starts = np.array(polygon, float)[:, None]
    starts, ends = (starts[:1], starts[1:]) if len(polygon) == 2 else (starts, np.roll(starts, -1, axis=0))
    step_starts, step_ends = points[:-1], points[1:]
    is_side_changed = (_compute_cross_product(starts, ends, step_starts) > 0) != (
        _compute_cross_product(starts, ends, step_ends) > 0
    )
    is_between_endpoints = (_compute_cross_product(step_starts, step_ends, starts) > 0) != (
        _compute_cross_product(step_starts, step_ends, ends) > 0
    )
    return np.append(False, (is_side_changed & is_between_endpoints).any(axis=0))

"""Bounding boxes as (left, top, right, bottom), in fractions of the frame's width and height."""

import math
from collections.abc import Iterable

Box = tuple[float, float, float, float]
FULL_FRAME_BOX = (0.0, 0.0, 1.0, 1.0)
EDGE_MARGIN_FRACTION = 0.015  # of the frame size; an object closer than this to an edge may be truncated


def round_box(edges: Iterable[float], digits: int = 6) -> Box:
    left, top, right, bottom = (round(float(edge), digits) for edge in edges)
    return left, top, right, bottom


def to_pixel_slices(box: Box, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the row and column slices of `box` in an image of `shape`. Each spans at least one pixel."""
    height, width = shape[:2]
    top = min(int(box[1] * height), height - 1)
    left = min(int(box[0] * width), width - 1)
    return slice(top, max(top + 1, round(box[3] * height))), slice(left, max(left + 1, round(box[2] * width)))


def get_box_size(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def compute_area(box: Box) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def compute_center(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def compute_union_box(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def compute_intersection_area(a: Box, b: Box) -> float:
    return compute_area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def compute_iou(a: Box, b: Box) -> float:
    """Return the intersection over union of `a` and `b`."""
    return (intersection_area := compute_intersection_area(a, b)) and intersection_area / (
        compute_area(a) + compute_area(b) - intersection_area
    )


def compute_ioa(a: Box, b: Box) -> float:
    """Return the intersection over area: the fraction of `a` that lies inside `b`."""
    return (intersection_area := compute_intersection_area(a, b)) and intersection_area / compute_area(a)


def translate_box(box: Box, dx: float, dy: float) -> Box:
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


def pad_box(box: Box, fraction: float) -> Box:
    """Pad every side of `box` by `fraction` of the square root of its area."""
    margin = fraction * math.sqrt(compute_area(box))
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def clip_box(box: Box) -> Box:
    """Clip `box` to the frame."""
    return round_box(min(max(edge, 0.0), 1.0) for edge in box)


def compute_center_distance(a: Box, b: Box) -> float:
    """Return the distance between the centers, divided by the square root of the larger box's area."""
    return math.dist(compute_center(a), compute_center(b)) / math.sqrt(max(compute_area(a), compute_area(b), 1e-6))


def touches_frame_edge(box: Box) -> bool:
    return min(box[0], box[1], 1 - box[2], 1 - box[3]) < EDGE_MARGIN_FRACTION


def to_frame_coordinates(box: Box, crop_box: Box) -> Box:
    """Convert `box` from fractions of `crop_box` to fractions of the frame."""
    (left, top, _, _), (width, height) = crop_box, get_box_size(crop_box)
    return left + box[0] * width, top + box[1] * height, left + box[2] * width, top + box[3] * height

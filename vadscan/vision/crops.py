"""Selection of the crops that are embedded, and masking of ignored zones.

Boxes are in normalized image coordinates. An `aspect_ratio` is the image's width divided by its height.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import FULL_FRAME_BOX, Box
from vadscan.core.polygons import IgnoreMask
from vadscan.vision.frame_difference import MIN_CHANGE_LEVEL

# Crop sides are fractions of the image's shorter side.
MOTION_CROP_SIDE_FRACTION = 0.6  # of a motion region crop
MASK_GRAY_LEVEL = 114  # fill color of ignored zones


@dataclass(frozen=True)
class CropConfig:
    """Origin: set by judgment."""

    min_object_crop_side_fraction: float = 0.25  # of an object crop
    min_crop_side_fraction: float = 0.1  # default for `compute_crop_box`
    context_factor: float = 1.4  # side of an object crop, in multiples of the object's longer side
    min_object_pixels: int = 12  # area of a connected component of the difference image
    half_weight_energy: int = 5000  # summed gray levels at which a crop's weight is 0.5


CONFIG = CropConfig()


@dataclass(frozen=True)
class CropRegion:
    object_box: Box
    crop_box: Box
    energy: float = math.inf  # sum of its absolute differences in the downscaled grayscale image

    def compute_weight(self, pixel_count_factor: float = 1.0) -> float:
        """Return a weight in [0, 1] that is low for small regions, since CLIP is unreliable on a few blurred pixels.

        `pixel_count_factor` multiplies the region's energy.
        """
        return 1 - CONFIG.half_weight_energy / (self.energy * pixel_count_factor + CONFIG.half_weight_energy)


def crop_image(image: np.ndarray, box: Box) -> np.ndarray:
    """Return the part of `image` in `box`. Boxes of equal size give crops of equal shape at any position."""
    left, top, right, bottom = box
    height, width = image.shape[:2]
    x, y = int(left * width), int(top * height)
    return image[y : y + max(1, round((bottom - top) * height)), x : x + max(1, round((right - left) * width))]


def build_roi_mask(shape: tuple[int, ...], ignore_mask: IgnoreMask, crop_box: Box = FULL_FRAME_BOX) -> np.ndarray:
    """Return a uint8 mask of `shape[:2]` for the `crop_box` part of a frame: 0 in ignored zones, 255 elsewhere."""
    roi_mask = np.full(shape[:2], 255, np.uint8)
    scale = np.array(shape[1::-1]) / geometry.get_box_size(crop_box)
    for zone in ignore_mask:
        cv2.fillPoly(roi_mask, [np.rint((np.subtract(zone, crop_box[:2])) * scale - 0.5).astype(np.int32)], 0)
    return roi_mask


def mask_zones(rgb: np.ndarray, ignore_mask: IgnoreMask, crop_box: Box = FULL_FRAME_BOX) -> np.ndarray:
    """Return `rgb`, which shows the `crop_box` part of a frame, with the ignored zones filled with gray."""
    return (
        np.where(build_roi_mask(rgb.shape, ignore_mask, crop_box)[..., None], rgb, np.uint8(MASK_GRAY_LEVEL))
        if ignore_mask
        else rgb
    )


def _create_square_box(x: float, y: float, side: float, aspect_ratio: float) -> Box:
    """Return a box that is square in pixels and centered on (`x`, `y`), shifted to lie inside the image."""
    width = min(1.0, side * min(1, 1 / aspect_ratio))
    height = min(1.0, side * min(1, aspect_ratio))
    left = min(max(0.0, x - width / 2), 1 - width)
    top = min(max(0.0, y - height / 2), 1 - height)
    return left, top, left + width, top + height


def _compute_longer_side(box: Box, aspect_ratio: float) -> float:
    """Return the longer side of `box`, as a fraction of the image's shorter side."""
    return max((box[2] - box[0]) * max(1, aspect_ratio), (box[3] - box[1]) * max(1, 1 / aspect_ratio))


def _contains_point(box: Box, point: tuple[float, float]) -> bool:
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


def compute_crop_box(
    object_box: Box, aspect_ratio: float, context_factor: float, min_side: float = CONFIG.min_crop_side_fraction
) -> Box:
    """Return a square around `object_box`, `context_factor` times its longer side and at least `min_side`."""
    return _create_square_box(
        *geometry.compute_center(object_box),
        max(min_side, context_factor * _compute_longer_side(object_box, aspect_ratio)),
        aspect_ratio,
    )


def create_object_region(object_box: Box, aspect_ratio: float, energy: float = math.inf) -> CropRegion:
    side = max(
        CONFIG.min_object_crop_side_fraction, CONFIG.context_factor * _compute_longer_side(object_box, aspect_ratio)
    )
    return CropRegion(object_box, _create_square_box(*geometry.compute_center(object_box), side, aspect_ratio), energy)


def _find_components(mask: np.ndarray, weights: np.ndarray, min_pixels: int, max_count: int) -> list[tuple[Box, float]]:
    """Return the box and summed `weights` of up to `max_count` connected components of `mask`, largest sum first."""
    closed_mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    left, top, width, height = cv2.boundingRect(closed_mask)
    if width * height < min_pixels:
        return []
    slices = slice(top, top + height), slice(left, left + width)
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(closed_mask[slices], ltype=cv2.CV_16U)
    is_foreground = closed_mask[slices].view(bool)
    totals = np.bincount(labels[is_foreground], weights[slices][is_foreground], label_count) * (
        stats[:, cv2.CC_STAT_AREA] >= min_pixels
    )
    stats[:, :2] += (left, top)
    boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) / np.tile(mask.shape[::-1], 2)
    top_labels = np.argsort(-totals, kind="stable")[:max_count]
    return [(tuple(boxes[label].tolist()), float(totals[label])) for label in top_labels if totals[label] > 0]


def find_motion_region(difference: np.ndarray) -> CropRegion | None:
    """Return a crop region around the peak of the `difference` image, or None if no object changed."""
    components = _find_components(
        (difference > MIN_CHANGE_LEVEL).view(np.uint8), difference, CONFIG.min_object_pixels, max_count=8
    )
    if not components:
        return None
    height, width = difference.shape
    aspect_ratio = width / height
    downscaled = cv2.resize(difference, (width // 8, height // 8), interpolation=cv2.INTER_AREA).astype(np.float32)
    activity = cv2.GaussianBlur(
        np.maximum(downscaled - 1, 0) ** 2, (0, 0), MOTION_CROP_SIDE_FRACTION * min(downscaled.shape) / 5
    )
    column, row = cv2.minMaxLoc(activity)[3]
    crop_box = _create_square_box(
        (column + 0.5) / downscaled.shape[1], (row + 0.5) / downscaled.shape[0], MOTION_CROP_SIDE_FRACTION, aspect_ratio
    )
    contained = [
        (box, energy) for box, energy in components if _contains_point(crop_box, geometry.compute_center(box))
    ] or components
    return CropRegion(contained[0][0], crop_box, sum(energy for _, energy in contained))


def draw_box(rgb: np.ndarray, box: Box | None) -> np.ndarray:
    """Return a copy of `rgb` with the outline of `box`, for display."""
    image = rgb.copy()
    if box:
        left, top, right, bottom = np.rint(np.multiply(box, rgb.shape[1::-1] * 2)).astype(int).tolist()
        cv2.rectangle(image, (left, top), (right, bottom), (255, 216, 77), max(1, len(rgb) // 240))
    return image

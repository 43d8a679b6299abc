"""Finds the regions of a frame that differ from the sampled frames on which the detector ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box

WORK_HEIGHT_PX = 360  # maximum shorter side of the compared images
FLOW_SIZE_PX = 128  # side of the square crops on which optical flow is computed
KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class DifferenceConfig:
    """Origin: set by judgment."""

    min_tolerance: int = 5  # in gray levels
    max_tolerance: int = 12  # in gray levels
    tolerance_fraction: float = 0.06  # the tolerated pixel difference, relative to the image's contrast
    join_fraction: float = 0.04  # Changed pixels within this fraction of the shorter side belong to one region.
    flow_tolerance_factor: float = 2.0  # multiplies the tolerance when comparing with a warped crop


CONFIG = DifferenceConfig()


class Envelope(NamedTuple):
    """The color range that counts as unchanged for each pixel. Both arrays have shape (height, width, 3)."""

    low: np.ndarray
    high: np.ndarray

    def find_changes(self, image: np.ndarray) -> np.ndarray:
        """Return a mask that is 255 where `image` lies outside the range."""
        return cv2.bitwise_not(cv2.inRange(image, self.low, self.high))


def create_work_image(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale to `size` (width, height) and suppress sensor noise."""
    return cv2.GaussianBlur(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), (3, 3), 0)


def estimate_tolerance(image: np.ndarray) -> float:
    low, high = np.percentile(image[::8, ::8], [1, 99])
    return float(np.clip(CONFIG.tolerance_fraction * (high - low), CONFIG.min_tolerance, CONFIG.max_tolerance))


def build_envelope(images: Sequence[np.ndarray], tolerance: float, occlusions: Sequence[Box | None] = ()) -> Envelope:
    """Return the range that matches all `images`, within `tolerance` gray levels and one pixel of camera shake.

    An image is not compared within its box in `occlusions`, except where that would leave fewer than two images.
    """
    lows, highs = (
        [morphology_operation(image, KERNEL) for image in images] for morphology_operation in (cv2.erode, cv2.dilate)
    )
    occluded = [_draw_mask(images[0].shape, [box] if box else []) > 0 for box in occlusions]
    is_optional = np.sum(occluded, axis=0) <= len(images) - 2
    for low, high, mask in zip(lows, highs, occluded, strict=False):
        low[mask & is_optional], high[mask & is_optional] = 0, 255
    low, high, tolerances = np.maximum.reduce(lows), np.minimum.reduce(highs), np.full(4, float(tolerance))
    return Envelope(cv2.subtract(low, tolerances), cv2.add(high, tolerances))


def find_contours(mask: np.ndarray) -> list[np.ndarray]:
    """Return the contours of the clusters in `mask`, ignoring isolated pixels. Each is (n, 2): x and y in [0, 1]."""
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, KERNEL[:2, :2])
    if not mask.any():
        return []
    kernel_size = 1 + 2 * round(CONFIG.join_fraction * min(mask.shape) / 2)
    contours, _ = cv2.findContours(
        cv2.dilate(mask, np.ones((kernel_size, kernel_size), np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    max_coordinates = [max(1, length - 1) for length in mask.shape[::-1]]
    return [contour[:, 0] / max_coordinates for contour in contours]


def get_bounding_box(contour: np.ndarray) -> Box:
    return geometry.round_box([*contour.min(axis=0), *contour.max(axis=0)])


def find_unexplained_pixels(
    image: np.ndarray, box: Box, reference: np.ndarray, reference_box: Box, excluded: Sequence[Box], tolerance: float
) -> np.ndarray:
    """Return a FLOW_SIZE_PX square mask of `box` in `image`: 255 where no motion of `reference` produces the pixel.

    `reference_box` is the same subject's box in `reference`. Pixels from its `excluded` boxes never count as a match.
    """
    current, previous = _extract_square(image, box), _extract_square(reference, reference_box)
    current_gray, previous_gray = (cv2.cvtColor(square, cv2.COLOR_RGB2GRAY) for square in (current, previous))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(current_gray, previous_gray, None)  # type: ignore[call-overload]
    flow += np.indices((FLOW_SIZE_PX, FLOW_SIZE_PX), np.float32)[::-1].transpose(1, 2, 0)
    warped, warped_excluded = (
        cv2.remap(square, flow, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        for square in (previous, _extract_square(_draw_mask(image.shape, excluded), reference_box))
    )
    changes = build_envelope([warped], CONFIG.flow_tolerance_factor * tolerance).find_changes(current)
    return cv2.bitwise_or(changes, warped_excluded)


def _draw_mask(shape: tuple[int, ...], regions: Sequence[Box]) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    for region in regions:
        mask[geometry.to_pixel_slices(geometry.clip_box(region), shape)] = 255
    return mask


def _extract_square(image: np.ndarray, box: Box) -> np.ndarray:
    return cv2.resize(
        image[geometry.to_pixel_slices(box, image.shape)], (FLOW_SIZE_PX, FLOW_SIZE_PX), interpolation=cv2.INTER_AREA
    )

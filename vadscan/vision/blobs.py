"""Connected components of a foreground mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core.geometry import Box

MIN_BLOB_PIXELS = 10  # smaller connected components are discarded
CLOSING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 7))
CLOSING_PADDING_PIXELS = 7  # around a mask's bounding box, so that CLOSING_KERNEL fits

PixelSlices = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Blob:
    box: Box
    slices: PixelSlices
    mask: np.ndarray  # bool, with the shape that `slices` selects
    motion_fraction: float  # of its pixels that changed since the previous image

    @property
    def pixel_count(self) -> int:
        return int(np.count_nonzero(self.mask))


def offset_slices(outer: PixelSlices, inner: PixelSlices) -> PixelSlices:
    """Convert `inner`, which is relative to `outer`, to image coordinates."""
    rows, columns = (
        slice(outer_slice.start + inner_slice.start, outer_slice.start + inner_slice.stop)
        for outer_slice, inner_slice in zip(outer, inner, strict=True)
    )
    return rows, columns


def find_components(mask: np.ndarray, max_count: int) -> list[tuple[PixelSlices, np.ndarray]]:
    """Return the slices and mask of the `max_count` largest connected components of `mask`, with small gaps closed."""
    left, top, width, height = cv2.boundingRect(mask)
    if width * height < MIN_BLOB_PIXELS:
        return []
    padded_slices = (
        slice(max(0, top - CLOSING_PADDING_PIXELS), top + height + CLOSING_PADDING_PIXELS),
        slice(max(0, left - CLOSING_PADDING_PIXELS), left + width + CLOSING_PADDING_PIXELS),
    )
    mask, components = mask[padded_slices], []
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(mask, cv2.MORPH_CLOSE, CLOSING_KERNEL), ltype=cv2.CV_16U
    )
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:max_count]:
        left, top, width, height, pixel_count = stats[label].tolist()
        if pixel_count < MIN_BLOB_PIXELS:
            break
        slices = slice(top, top + height), slice(left, left + width)
        component_mask = (labels[slices] == label) & (mask[slices] > 0)
        if np.count_nonzero(component_mask) >= MIN_BLOB_PIXELS:
            components.append((offset_slices(padded_slices, slices), component_mask))
    return components

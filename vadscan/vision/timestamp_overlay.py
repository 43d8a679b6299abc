"""Detection of a burned-in timestamp overlay, so that its changing digits do not count as activity."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

PixelBox = tuple[int, int, int, int]


@dataclass(frozen=True)
class OverlayConfig:
    """Origin: set by judgment."""

    min_tick_count: int = 3  # consecutive one-second differences that a detection needs
    border_fraction: float = 0.2  # of the image height; the text must lie this near to the top or bottom
    max_text_height_fraction: float = 0.09  # of the image height
    min_stroke_contrast: int = 50  # gray levels
    min_text_aspect_ratio: float = 3.5  # text length in text heights
    max_word_gap_ratio: float = 1.5  # gap between words in text heights
    margin_pixels: int = 2  # padding around the text
    overlay_timeout_s: float = 10.0  # An overlay that has not changed for this long is discarded.


CONFIG = OverlayConfig()


class TimestampOverlayDetector:
    """Detects a line of text near the top or bottom edge in which one character changes every second."""

    def __init__(self) -> None:
        self.boxes: list[PixelBox] = []
        self._change_masks: deque[np.ndarray] = deque(maxlen=CONFIG.min_tick_count)
        self._previous_gray: np.ndarray | None = None
        self._previous_s = self._last_tick_s = -np.inf

    def process_frame(self, gray: np.ndarray, time_s: float) -> None:
        if time_s - self._previous_s < 0.95:
            return
        previous_gray, self._previous_gray, self._previous_s = self._previous_gray, gray, time_s
        if previous_gray is None or previous_gray.shape != gray.shape:
            self.boxes, self._change_masks = [], deque(maxlen=CONFIG.min_tick_count)
            return
        change_mask = (cv2.absdiff(gray, previous_gray) > CONFIG.min_stroke_contrast // 2).view(np.uint8)
        if any(change_mask[top:bottom, left:right].any() for left, top, right, bottom in self.boxes):
            self._last_tick_s = time_s
            return
        if time_s - self._last_tick_s > CONFIG.overlay_timeout_s:
            self.boxes = []
        self._change_masks.append(change_mask)
        if len(self._change_masks) == CONFIG.min_tick_count and (overlay_boxes := self._find_overlays(gray)):
            self.boxes, self._last_tick_s = overlay_boxes, time_s

    def _find_overlays(self, gray: np.ndarray) -> list[PixelBox]:
        image_height = gray.shape[0]
        combined_mask = cv2.morphologyEx(
            np.bitwise_or.reduce(self._change_masks), cv2.MORPH_CLOSE, np.ones((3, 5), np.uint8)
        )
        overlay_boxes = []
        for left, top, width, height, _ in cv2.connectedComponentsWithStats(combined_mask)[2][1:].tolist():
            is_near_border = (
                top + height <= CONFIG.border_fraction * image_height
                or top >= (1 - CONFIG.border_fraction) * image_height
            )
            if not (
                is_near_border
                and 3 <= height <= CONFIG.max_text_height_fraction * image_height + CONFIG.margin_pixels
                and width <= 8 * height
            ):
                continue
            # The last digit changes at the same position every second, unlike a passing person.
            columns = [
                np.flatnonzero(mask[top : top + height, left : left + width].any(0)) for mask in self._change_masks
            ]
            if all(
                len(changed_columns) and changed_columns[-1] >= width - 1 - height // 3 for changed_columns in columns
            ):
                text_left, text_right = _find_text_extent(gray, top, height, left + width - 1)
                if left + width - text_left >= CONFIG.min_text_aspect_ratio * height:
                    overlay_boxes.append(
                        (
                            max(0, text_left - CONFIG.margin_pixels),
                            max(0, top - CONFIG.margin_pixels),
                            text_right + CONFIG.margin_pixels,
                            top + height + CONFIG.margin_pixels,
                        )
                    )
        return overlay_boxes


def _find_text_extent(gray: np.ndarray, top: int, height: int, column: int) -> tuple[int, int]:
    """Return the (left, right) columns of the text around `column`, or an empty range if its strokes are sparse.

    A text column has a vertical stroke in the `height` rows from `top`, and none in the adjacent row on the inner side.
    """

    def detect_strokes(strip: np.ndarray) -> np.ndarray:
        gradients = strip[:, 2:].astype(np.int16) - strip[:, :-2]
        return np.abs(gradients).max(axis=0, initial=0) > CONFIG.min_stroke_contrast

    adjacent_row = top + height + 1 if top < gray.shape[0] / 2 else top - 2
    stroke_columns = (
        np.flatnonzero(
            detect_strokes(gray[top : top + height]) & ~detect_strokes(gray[adjacent_row : adjacent_row + 1])
        )
        + 1
    )
    stroke_columns = np.union1d(stroke_columns, [column])
    runs = np.split(stroke_columns, np.flatnonzero(np.diff(stroke_columns) > CONFIG.max_word_gap_ratio * height) + 1)
    run = next(run for run in runs if column in run)
    is_dense = len(run) > 0.4 * (run[-1] - run[0])
    return (int(run[0]), int(run[-1]) + 1) if is_dense else (column, column)

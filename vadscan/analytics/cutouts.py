"""Cropping of a visit's object from its footage, and compositing of the crops over the background."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.file_segment import FileSegment
from vadscan.media.checksums import check_unchanged
from vadscan.media.remuxer import decode_jpeg, encode_jpeg, iter_frames_at
from vadscan.utils.errors import UnreadableVideoError
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog

SYNOPSIS_HEIGHT_PX = 540  # frame height of the synopsis video
PADDING_FRACTION = 0.2  # padding on each side of the object's box, as a fraction of the square root of its area
FEATHER_FRACTION = 0.12  # width of the fade at each edge, as a fraction of the cutout's size
CONTRAST_RANGE = (6, 18)  # gray-level differences from the background at which opacity is 0 and 1
OPACITY_LUT = np.interp(np.arange(256), CONTRAST_RANGE, (0, 1)).astype(np.float32)


class Cutout(NamedTuple):
    x: int
    y: int
    jpeg_bytes: bytes


@dataclass(frozen=True, eq=False)
class CutoutTask:
    """The input for one visit: each of its files, with the offsets to decode and the object's box at each offset."""

    files: list[tuple[FileSegment, list[float], np.ndarray]]
    frame_shape: tuple[int, int]
    slot_index: int


def extract_cutouts(task: CutoutTask) -> list[Cutout]:
    """Return one cutout per offset, or an empty list if the footage is unreadable. Runs in a worker process."""
    cv2.setNumThreads(1)
    (height, width), cutouts = task.frame_shape, []
    try:
        with run_watchdog(WATCHDOG_TIMEOUT_S):
            for segment, offsets_s, boxes in task.files:
                check_unchanged(segment.path, segment.content)
                for frame, box in zip(iter_frames_at(segment, offsets_s), boxes.tolist(), strict=True):
                    rgb = cv2.resize(frame.to_display_rgb(SYNOPSIS_HEIGHT_PX), (width, height))
                    edges = np.array(geometry.clip_box(geometry.pad_box(box, PADDING_FRACTION)))
                    left, top, right, bottom = (
                        (edges * (width - 2, height - 2, width - 2, height - 2)).astype(int).tolist()
                    )
                    cutouts.append(Cutout(left, top, encode_jpeg(rgb[top : bottom + 2, left : right + 2], 90)))
    except UnreadableVideoError:
        return []
    return cutouts


def paste_cutout(frame: np.ndarray, background: np.ndarray, cutout: Cutout) -> tuple[int, int, int, int]:
    """Blend `cutout` into `frame` in place, and return its (x, y, width, height) in pixels.

    Only pixels that differ from `background` are opaque, so that the cutout's padding hides no other object.
    """
    rgb = decode_jpeg(cutout.jpeg_bytes)
    height, width = rgb.shape[:2]
    window = slice(cutout.y, cutout.y + height), slice(cutout.x, cutout.x + width)
    difference = functools.reduce(cv2.max, cv2.split(cv2.absdiff(rgb, background[window])))
    contrast = cv2.dilate(cv2.blur(difference, (5, 5)), np.ones((7, 7), np.uint8))
    # Feather the cutout's edges, except those at the frame's border.
    vertical_fade, horizontal_fade = (
        np.interp(
            np.arange(size),
            [0, FEATHER_FRACTION * size, (1 - FEATHER_FRACTION) * size, size],
            [start < 2, 1, 1, start + size > frame_size - 3],
        ).astype(np.float32)
        for size, start, frame_size in zip((height, width), (cutout.y, cutout.x), frame.shape, strict=False)
    )
    alpha = cv2.LUT(cv2.blur(contrast, (5, 5)), OPACITY_LUT) * np.outer(vertical_fade, horizontal_fade)
    frame[window] = cv2.blendLinear(rgb, frame[window], alpha, 1 - alpha)
    return cutout.x, cutout.y, width, height

"""The crops that a verification embeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vadscan.core.geometry import FULL_FRAME_BOX, Box
from vadscan.vision.crops import MOTION_CROP_SIDE_FRACTION, compute_crop_box, crop_image

SCENE_OFFSETS_S = (-0.75, 0.0, 0.75)  # times of the scene crops, relative to the candidate
OBJECT_OFFSETS_S = (-0.5, 0.0, 0.5)  # times of the object crops, relative to the candidate
CENTER_BOX = (0.2, 0.2, 0.8, 0.8)  # normalized box that is used if there is no motion region


class CropSpec(NamedTuple):
    """A square crop around `box`, or the full frame if `box` is None, at a time relative to the candidate."""

    relative_offset_s: float
    box: Box | None = None
    context_scale: float = 1.1
    min_side: float = MOTION_CROP_SIDE_FRACTION

    def crop_image(self, rgb: np.ndarray) -> np.ndarray:
        aspect_ratio = rgb.shape[1] / rgb.shape[0]
        crop_box = (
            compute_crop_box(self.box, aspect_ratio, self.context_scale, self.min_side) if self.box else FULL_FRAME_BOX
        )
        return crop_image(rgb, crop_box)


def build_scene_crop_specs(motion_boxes: Sequence[Box]) -> tuple[CropSpec, ...]:
    """Return crops of `motion_boxes`, one per SCENE_OFFSETS_S, and full frames at the first and last offset.

    The most informative crops come first.
    """
    before, current, after = map(CropSpec, SCENE_OFFSETS_S, motion_boxes, strict=False)
    return current, CropSpec(SCENE_OFFSETS_S[0]), after, CropSpec(SCENE_OFFSETS_S[-1]), before


def build_object_crop_spec(relative_offset_s: float, object_box: Box) -> CropSpec:
    return CropSpec(relative_offset_s, object_box, context_scale=1.6, min_side=0.2)


@dataclass(frozen=True)
class VerificationRequest:
    video_id: int
    offset_s: float
    crop_specs: tuple[CropSpec, ...]

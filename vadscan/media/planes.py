"""Scaling of 8-bit YUV 4:2:0 frames with OpenCV, which is several times faster at it than FFmpeg."""

import functools

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from vadscan.core.geometry import FULL_FRAME_BOX, Box, to_pixel_slices

BT709, UNTAGGED, BT470, BT601 = 1, 2, 5, 6  # FFmpeg's AVColorSpace values
LIMITED_RANGE_BLACK_LEVEL = 16  # luma value of black
LUMA_GAIN = 255 / 219  # from limited to full range
CHROMA_GAIN = 255 / 224  # from limited to full range


@functools.cache
def _build_rgb_matrix(is_709: bool, is_full_range: bool) -> np.ndarray:
    """Return the (3, 4) affine matrix that converts YUV to RGB."""
    red_weight, blue_weight = (0.2126, 0.0722) if is_709 else (0.299, 0.114)
    v_to_red, u_to_blue, green_weight = 2 * (1 - red_weight), 2 * (1 - blue_weight), 1 - red_weight - blue_weight
    matrix = np.array(
        [
            [1, 0, v_to_red],
            [1, -u_to_blue * blue_weight / green_weight, -v_to_red * red_weight / green_weight],
            [1, u_to_blue, 0],
        ]
    )
    matrix *= 1 if is_full_range else (LUMA_GAIN, CHROMA_GAIN, CHROMA_GAIN)
    return np.column_stack([matrix, -matrix @ (0 if is_full_range else LIMITED_RANGE_BLACK_LEVEL, 128, 128)])


class PlanePyramid:
    """An image pyramid of each plane of a frame. Halving averages out noise, and all output sizes share the levels."""

    def __init__(self, frame: av.VideoFrame) -> None:
        self._frame, self._pyramids = frame, dict[int, list[np.ndarray]]()
        self._is_full_range = frame.color_range == ColorRange.JPEG or frame.format.name == "yuvj420p"

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> PlanePyramid | None:
        """Return None if the pixel format or color space of `frame` is unsupported."""
        is_supported = frame.format.name in ("yuv420p", "yuvj420p", "nv12") and frame.colorspace in (
            BT709,
            UNTAGGED,
            BT470,
            BT601,
        )
        return cls(frame) if is_supported else None

    def to_gray(self, width: int, height: int) -> np.ndarray:
        luma = self._scale_plane(0, width, height)
        return (
            luma
            if self._is_full_range
            else cv2.addWeighted(luma, LUMA_GAIN, luma, 0, -LIMITED_RANGE_BLACK_LEVEL * LUMA_GAIN)
        )

    def to_rgb(self, width: int, height: int, is_709: bool, box: Box = FULL_FRAME_BOX) -> np.ndarray:
        matrix = _build_rgb_matrix(is_709 or self._frame.colorspace == BT709, self._is_full_range)
        planes = [self._scale_plane(index, width, height, box) for index in range(len(self._frame.planes))]
        return cv2.transform(cv2.merge(planes), matrix)

    def _scale_plane(self, plane_index: int, width: int, height: int, box: Box = FULL_FRAME_BOX) -> np.ndarray:
        if plane_index not in self._pyramids:
            plane = self._frame.planes[plane_index]
            rows: np.ndarray = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)  # type: ignore[arg-type]
            if plane_index and self._frame.format.name == "nv12":  # Hardware decoders interleave U and V.
                rows = rows[:, : 2 * plane.width].reshape(len(rows), plane.width, 2)
            self._pyramids[plane_index] = [rows[: plane.height, : plane.width]]
        levels = self._pyramids[plane_index]
        if box != FULL_FRAME_BOX:
            levels = [levels[0][to_pixel_slices(box, levels[0].shape)]]
        while (size := (levels[-1].shape[1] // 2, len(levels[-1]) // 2))[0] >= width and size[1] >= height:
            levels.append(cv2.resize(levels[-1][: 2 * size[1], : 2 * size[0]], size, interpolation=cv2.INTER_AREA))
        source_level = next(
            (level for level in reversed(levels) if level.shape[1] >= width and len(level) >= height), levels[0]
        )
        return cv2.resize(source_level, (width, height))

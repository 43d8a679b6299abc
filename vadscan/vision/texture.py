"""Comparison of the color, edges and texture of uint8 RGB images, shape (height, width, 3)."""

import cv2
import numpy as np

MIN_TEXTURE_CORRELATION = 0.7  # normalized correlation above which two patches have the same texture
SQUARE_KERNEL = np.ones((3, 3), np.uint8)


def compute_color_distance(first_rgb: np.ndarray, second_rgb: np.ndarray) -> np.ndarray:
    """Return the largest absolute channel difference of each pixel, shape (height, width)."""
    red, green, blue = cv2.split(cv2.absdiff(first_rgb, second_rgb))
    return cv2.max(cv2.max(red, green), blue)


def to_gray(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def sample_gradients(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the gradients at a subsample of the pixels of `mask`, in gray levels per two pixels.

    The shape is (6, pixel_count): the horizontal derivative of each channel, then the vertical ones.
    """
    pixel_indices = np.flatnonzero(mask)[:: 1 + mask.size // 2000]
    derivatives = (
        cv2.Sobel(rgb, cv2.CV_16S, *order, ksize=1).reshape(-1, 3).take(pixel_indices, 0) for order in ((1, 0), (0, 1))
    )
    return np.vstack([derivative.T for derivative in derivatives], dtype=np.float32)


def is_correlated(first: np.ndarray, second: np.ndarray) -> bool:
    return (
        float(np.vdot(first, second))
        > MIN_TEXTURE_CORRELATION * float(np.vdot(first, first) * np.vdot(second, second)) ** 0.5
    )


def has_same_texture(first_rgb: np.ndarray, second_rgb: np.ndarray, mask: np.ndarray) -> bool:
    return is_correlated(sample_gradients(first_rgb, mask), sample_gradients(second_rgb, mask))


def compute_edge_strength(rgb: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(to_gray(rgb), cv2.MORPH_GRADIENT, SQUARE_KERNEL)

"""Frame differencing on downscaled grayscale images of one scene.

Grayscale images are uint8 of shape (height, width). A `roi_mask` has the same shape and is 255 at analyzed pixels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

ANALYSIS_PIXEL_COUNT = 320 * 180  # area to which frames are scaled for analysis
MIN_CHANGE_LEVEL = 10  # gray levels, after averaging over 3 x 3 pixels
MIN_CHANGED_PIXELS = 4  # for a frame to count as changed
DIM_LEVEL = 40  # mean gray level below which an image is dim


@dataclass(frozen=True)
class FrameDifferenceConfig:
    """Origin: set by judgment."""

    noise_multiplier: int = 6  # of the estimated noise standard deviation, which a changed pixel must exceed
    min_illumination_change_fraction: float = 0.1  # of the frame; a smaller change is never attributed to illumination
    global_change_fraction: float = 0.6  # of the frame; a larger change of a dim or textureless image is illumination
    min_texture_correlation: float = 0.6  # normalized correlation of gradients above which the texture is unchanged
    min_live_noise_level: float = 0.08  # mean absolute difference in gray levels; below it, the video is frozen
    black_level: int = 16  # gray level below which a pixel is black


CONFIG = FrameDifferenceConfig()


def compute_quantile(values: np.ndarray, fraction: float) -> float:
    """Return the `fraction` quantile, without interpolation. `np.quantile` is 20 times slower on small arrays."""
    index = int(fraction * values.size)
    return float(np.partition(values, index, axis=None)[index])


def compute_difference(before: np.ndarray, after: np.ndarray, roi_mask: np.ndarray) -> np.ndarray:
    """Return the absolute difference in `roi_mask`. The signed difference is blurred first, so that noise cancels."""
    signed_difference = cv2.blur(cv2.subtract(after, before, dtype=cv2.CV_16S), (3, 3))
    return cv2.bitwise_and(cv2.convertScaleAbs(signed_difference), roi_mask)


def compute_change_mask(before: np.ndarray, after: np.ndarray, roi_mask: np.ndarray) -> np.ndarray:
    """Return a uint8 mask that is 1 where the difference exceeds a noise-adaptive threshold."""
    difference = compute_difference(before, after, roi_mask)
    # The lower quartile of a half-normal distribution is a third of its sigma, and objects rarely affect it.
    noise_level = 3 * compute_quantile(difference[::6, ::6], 0.25)
    return (difference > min(max(MIN_CHANGE_LEVEL, CONFIG.noise_multiplier * noise_level), 2 * MIN_CHANGE_LEVEL)).view(
        np.uint8
    )


def is_illumination_change(before: np.ndarray, after: np.ndarray, change_mask: np.ndarray) -> bool:
    """Return whether `change_mask` covers a large area whose texture is preserved. An object would replace it."""
    changed_fraction = cv2.countNonZero(change_mask) / change_mask.size
    if changed_fraction < CONFIG.min_illumination_change_fraction:
        return False
    if changed_fraction > CONFIG.global_change_fraction and min(before.mean(), after.mean()) < DIM_LEVEL:
        return True
    interior_mask = cv2.erode(change_mask, np.ones((5, 5), np.uint8)) > 0
    if interior_mask.sum() < change_mask.sum() / 3:
        return False
    before_gradients, after_gradients = (
        np.stack(cv2.spatialGradient(gray))[:, interior_mask].astype(np.float32) for gray in (before, after)
    )
    dot_product = abs(float((before_gradients * after_gradients).sum()))
    is_textureless = changed_fraction > CONFIG.global_change_fraction and not (
        before_gradients.any() or after_gradients.any()
    )
    return is_textureless or dot_product > CONFIG.min_texture_correlation * float(
        np.linalg.norm(before_gradients) * np.linalg.norm(after_gradients)
    )


def is_black(gray: np.ndarray, roi_mask: np.ndarray) -> bool:
    """Return whether nearly all pixels are black. A caption such as NO VIDEO is tolerated."""
    return cv2.countNonZero(cv2.bitwise_and(gray, roi_mask) // np.uint8(CONFIG.black_level)) < 0.02 * gray.size


def is_frozen(before: np.ndarray, after: np.ndarray, roi_mask: np.ndarray) -> bool:
    """Return whether the images lack sensor noise, which live video shows at least between keyframes."""
    return cv2.mean(cv2.absdiff(before, after), roi_mask)[0] < CONFIG.min_live_noise_level


def is_monochrome(rgb: np.ndarray) -> bool:
    channels = np.ascontiguousarray(rgb[::8, ::8].transpose(2, 0, 1))
    return bool(np.ptp(channels, axis=0).mean() < 3)

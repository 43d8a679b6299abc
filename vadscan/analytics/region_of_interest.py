"""Illumination-invariant comparison of a region of interest between two frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.vision.crops import crop_image


@dataclass(frozen=True)
class RegionComparisonConfig:
    """Origin: set by judgment."""

    context_padding_fraction: float = (
        0.4  # padding on each side of the box, as a fraction of the square root of its area
    )
    max_patch_side_px: int = 96  # limit on the longer side of a compared patch
    window_sigma_px: float = 2.5  # standard deviation of the Gaussian SSIM window
    noise_variance: float = 60.0  # in squared gray levels; weaker texture is treated as compression noise
    max_shadow_ratio: float = 3.0  # largest gray-level ratio attributed to a shadow; about 10 in linear light
    ssim_threshold: float = 0.45  # a pixel with a lower local similarity counts as changed
    min_changed_fraction: float = 0.06  # fraction of the region's pixels that must change
    illumination_change_fraction: float = (
        0.3  # changed fraction of the context from which a change is considered global
    )


CONFIG = RegionComparisonConfig()


@dataclass(frozen=True)
class RegionOfInterest:
    box: Box

    @property
    def context_box(self) -> Box:
        """The box padded with its surroundings, which serve as the illumination reference."""
        return geometry.clip_box(geometry.pad_box(self.box, CONFIG.context_padding_fraction))

    def extract_patch(self, rgb: np.ndarray) -> np.ndarray:
        """Return the context box of `rgb` as a resized, blurred, float32 grayscale image of shape (height, width)."""
        gray = cv2.cvtColor(crop_image(rgb, self.context_box), cv2.COLOR_RGB2GRAY)
        height, width = (
            max(8, round(side * min(3, CONFIG.max_patch_side_px / max(gray.shape)))) for side in gray.shape
        )
        return cv2.GaussianBlur(
            cv2.resize(gray, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32), (0, 0), 0.8
        )

    def _build_region_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return a boolean mask of the region within a patch of `shape`."""
        region_mask = np.zeros(shape, bool)
        left, top, _, _ = self.context_box
        width, height = geometry.get_box_size(self.context_box)
        relative_box = geometry.round_box(
            (edge - (left, top)[index % 2]) / (width, height)[index % 2] for index, edge in enumerate(self.box)
        )
        crop_image(region_mask, relative_box)[:] = True
        return region_mask

    def compute_changed_fractions(self, before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
        """Return the fractions of the region and of its context that differ between two patches.

        Structure is compared by SSIM without its luminance term.
        """
        after = cv2.resize(after, before.shape[::-1])
        region_mask = self._build_region_mask(before.shape)
        reference_mask = ~region_mask if (~region_mask).mean() > 0.1 else region_mask
        levels = [float(np.median(patch[reference_mask])) + 10 for patch in (before, after)]
        scaled_before, scaled_after = (
            patch * (min(levels) / level) for patch, level in zip((before, after), levels, strict=True)
        )

        def compute_local_mean(values: np.ndarray) -> np.ndarray:
            return cv2.GaussianBlur(values, (0, 0), CONFIG.window_sigma_px)

        means = compute_local_mean(scaled_before), compute_local_mean(scaled_after)
        covariance = compute_local_mean(scaled_before * scaled_after) - means[0] * means[1]
        variance_sum = sum(
            compute_local_mean(patch * patch) - level**2
            for patch, level in zip((scaled_before, scaled_after), means, strict=True)
        )
        is_changed = (2 * covariance + CONFIG.noise_variance) / (
            variance_sum + CONFIG.noise_variance
        ) < CONFIG.ssim_threshold
        # A textureless object on a textureless floor has no interior edges, so compare brightness there.
        darker, brighter = np.sort(means, axis=0) + 10
        is_changed |= (variance_sum < CONFIG.noise_variance) & (brighter > CONFIG.max_shadow_ratio * darker)
        # Erode the context, since an object's edge extends slightly beyond the region.
        context_mask = cv2.erode((~region_mask).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
        return float(is_changed[region_mask].mean()), float(
            is_changed[context_mask].mean()
        ) if context_mask.any() else 0.0

    def is_different(self, before: np.ndarray, after: np.ndarray) -> bool:
        return self.compute_changed_fractions(before, after)[0] >= CONFIG.min_changed_fraction

    def has_changed(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Return whether the region changed more than its context.

        An illumination change or camera movement alters both about equally.
        """
        region_fraction, context_fraction = self.compute_changed_fractions(before, after)
        return region_fraction >= CONFIG.min_changed_fraction and (
            context_fraction < region_fraction / 2
            or (
                context_fraction < CONFIG.illumination_change_fraction
                and region_fraction > 2 * CONFIG.illumination_change_fraction
            )
        )

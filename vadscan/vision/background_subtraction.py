"""Background subtraction: a running-average model of the scene, and the foreground blobs that differ from it."""

from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.vision.blobs import CLOSING_KERNEL, MIN_BLOB_PIXELS, Blob, PixelSlices, find_components, offset_slices
from vadscan.vision.frame_difference import compute_quantile
from vadscan.vision.texture import (
    MIN_TEXTURE_CORRELATION,
    SQUARE_KERNEL,
    compute_color_distance,
    compute_edge_strength,
    has_same_texture,
    is_correlated,
    sample_gradients,
    to_gray,
)


@dataclass(frozen=True)
class BackgroundConfig:
    """Origin: set by judgment."""

    # A pixel is foreground if its distance from the background model exceeds both `base_threshold_level` +
    # `brightness_weight` * brightness + `edge_weight` * edge strength, and `noise_multiplier` * noise level.
    base_threshold_level: int = 6  # gray levels
    brightness_weight: float = 0.08  # per gray level of the model's brightness
    edge_weight: float = 0.25  # per gray level of the model's morphological gradient
    noise_multiplier: float = 2.5  # per gray level of the pixel's noise estimate
    core_contrast_fraction: float = (
        0.45  # of a blob's 70th percentile contrast; fainter pixels are shadow or reflection
    )
    max_blob_count: int = 16  # per frame; the largest are retained
    model_time_constant_s: float = 5.0  # of the background's running average
    noise_time_constant_s: float = 4.0  # of the noise level's running average
    absorption_delay_s: float = 40.0  # before untracked high-contrast foreground starts to blend into the model
    static_after_s: float = 1.0  # Foreground that has not changed for this long is tested for ghosts.
    camera_motion_fraction: float = 0.03  # of the frame; more untracked foreground triggers camera motion compensation
    model_reset_fraction: float = 0.6  # of the frame; more untracked foreground reinitializes the model
    min_edge_strength_ratio: float = (
        0.7  # of a blob's gradients to its foreground threshold; weaker blobs are illumination
    )
    max_jitter_pixels: int = 6  # search radius for a shifted copy of the background
    max_jitter_residual_fraction: float = 0.45  # of the unshifted squared error that may remain after the shift
    min_ghost_edge_ratio: float = 1.6  # of the contour's edge strength in the model to that in the current image


CONFIG = BackgroundConfig()


def _apply_gain(rgb: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return cv2.transform(rgb, np.diag(gain))


def _to_uint8_mask(boolean_mask: np.ndarray) -> np.ndarray:
    return boolean_mask.view(np.uint8) * np.uint8(255)


class BackgroundSubtractor:
    """A background model with a second layer for stationary objects, so that objects in front of them are detected.

    Images are uint8 RGB of shape (height, width, 3). A `roi_mask` is uint8 (height, width), 255 at analyzed pixels.
    """

    def __init__(self, rgb: np.ndarray, time_s: float) -> None:
        self.shape = rgb.shape[:2]
        self._noise_level = np.zeros(self.shape, np.float32)
        self._last_motion_s = np.full(self.shape, time_s, np.float32)
        self._last_background_s = np.full(self.shape, time_s, np.float32)
        self._stationary_mask = np.zeros(self.shape, np.uint8)
        self._current_image = cv2.blur(rgb, (3, 3))
        self._model: np.ndarray = self._current_image.astype(np.float32)
        self._stationary_layer, self._initial_image = self._current_image.copy(), self._current_image
        self.foreground: np.ndarray = np.zeros(self.shape, np.uint8)
        self.initialized_s = self._last_update_s = self._time_s = time_s

    def box_to_slices(self, box: Box, margin: int = 0) -> PixelSlices:
        height, width = self.shape
        return (
            slice(max(0, round(box[1] * height) - margin), max(0, round(box[3] * height) + margin)),
            slice(max(0, round(box[0] * width) - margin), max(0, round(box[2] * width) + margin)),
        )

    def detect_blobs(
        self, rgb: np.ndarray, roi_mask: np.ndarray, tracked_boxes: list[Box], time_s: float
    ) -> list[Blob]:
        """Return the foreground blobs of `rgb`, largest first, without illumination changes and background jitter.

        `tracked_boxes` are the latest boxes of tracked objects, which exposure and camera motion estimates exclude.
        """
        previous_image = self._current_image
        self._current_image = cv2.blur(rgb, (3, 3))
        self._time_s = time_s
        background_mask = cv2.bitwise_and(roi_mask, self._build_exclusion_mask(tracked_boxes))
        gain = self._compensate_exposure(background_mask)
        self._update_foreground(roi_mask)
        untracked_pixel_count = cv2.countNonZero(cv2.bitwise_and(self.foreground, background_mask))
        if untracked_pixel_count > CONFIG.camera_motion_fraction * roi_mask.size and self._compensate_camera_motion(
            background_mask
        ):
            self._update_foreground(roi_mask)
        if (
            cv2.countNonZero(cv2.bitwise_and(self.foreground, background_mask))
            > CONFIG.model_reset_fraction * roi_mask.size
        ):
            np.copyto(self._model, self._current_image, where=(background_mask > 0)[..., None])
            self.initialized_s, self._initial_image = time_s, self._current_image
            self._update_foreground(roi_mask)
        motion_mask = compute_color_distance(_apply_gain(previous_image, gain), self._current_image) > self._threshold
        self._last_motion_s[motion_mask] = time_s
        self._last_background_s[self.foreground == 0] = time_s
        return [
            blob
            for blob in self._extract_blobs(self.foreground, motion_mask)
            if not (self._is_illumination_change(blob) or self._is_background_jitter(blob))
        ]

    def _build_exclusion_mask(self, boxes: list[Box]) -> np.ndarray:
        """Return a mask that is 0 in and near `boxes`, and 255 elsewhere."""
        mask = np.full(self.shape, 255, np.uint8)
        for box in boxes:
            mask[self.box_to_slices(box, margin=3)] = 0
        return mask

    def _compensate_exposure(self, background_mask: np.ndarray) -> np.ndarray:
        """Scale the model to the current exposure, and return the gain of each channel, shape (3,)."""
        subsampled_mask = background_mask[::7, ::7] > 0
        if subsampled_mask.mean() < 0.1:
            return np.ones(3)
        ratios = (self._current_image[::7, ::7] + np.float32(2)) / (self._model[::7, ::7] + 2)
        gain = np.array([compute_quantile(channel[subsampled_mask], 0.5) for channel in cv2.split(ratios)])
        if np.abs(gain - 1).max() > 0.01:
            self._model, self._stationary_layer = (
                _apply_gain(self._model, gain),
                _apply_gain(self._stationary_layer, gain),
            )
        return gain

    def _compensate_camera_motion(self, background_mask: np.ndarray) -> bool:
        """Translate the model by the camera's motion. Return False if there is no consistent, nonzero translation."""
        background_gray, current_gray = to_gray(self._background_image), to_gray(self._current_image)
        corners = cv2.goodFeaturesToTrack(background_gray, 60, 0.02, 8, mask=background_mask)
        if corners is None or len(corners) < 8:
            return False
        tracked_corners, tracking_status, _ = cv2.calcOpticalFlowPyrLK(
            background_gray, current_gray, corners, None, winSize=(21, 21), maxLevel=3
        )  # type: ignore[call-overload]
        displacements = (tracked_corners - corners).reshape(-1, 2)
        # Whole pixels only: repeated interpolation would blur the model.
        translation = np.median(displacements, axis=0).round()
        if (
            not translation.any()
            or ((np.abs(displacements - translation).max(axis=1) < 2) & (tracking_status.ravel() > 0)).mean() < 0.4
        ):
            return False
        transform = np.column_stack([np.eye(2), translation])
        self._model, self._stationary_layer, self._initial_image = (
            cv2.warpAffine(
                image,
                transform,
                self.shape[::-1],
                self._current_image.astype(image.dtype),
                cv2.INTER_NEAREST,
                cv2.BORDER_TRANSPARENT,
            )
            for image in (self._model, self._stationary_layer, self._initial_image)
        )
        return True

    def _update_foreground(self, roi_mask: np.ndarray) -> None:
        self._background_image = background = cv2.convertScaleAbs(self._model)
        base_threshold = cv2.addWeighted(
            to_gray(background),
            CONFIG.brightness_weight,
            compute_edge_strength(background),
            CONFIG.edge_weight,
            CONFIG.base_threshold_level,
        )
        self._threshold = cv2.max(base_threshold, cv2.convertScaleAbs(self._noise_level, alpha=CONFIG.noise_multiplier))
        self._contrast = compute_color_distance(self._current_image, background)
        self._matches_background = self._contrast <= self._threshold
        if self._stationary_mask.any():
            self._stationary_distance = compute_color_distance(self._current_image, self._stationary_layer)
            np.copyto(
                self._contrast, cv2.min(self._contrast, self._stationary_distance), where=self._stationary_mask > 0
            )
        self.foreground = cv2.bitwise_and(cv2.compare(self._contrast, self._threshold, cv2.CMP_GT), roi_mask)

    def _extract_blobs(self, mask: np.ndarray, motion_mask: np.ndarray) -> list[Blob]:
        """Return the high-contrast cores of the connected components of `mask`, largest first."""
        if cv2.countNonZero(mask) < MIN_BLOB_PIXELS:
            return []
        blobs = []
        for slices, component_mask in find_components(mask, CONFIG.max_blob_count):
            contrast = self._contrast[slices]
            core_mask = component_mask & (
                contrast >= CONFIG.core_contrast_fraction * compute_quantile(contrast[component_mask], 0.7)
            )
            for core_slices, core_component_mask in find_components(core_mask.view(np.uint8), 4):
                blobs.append(self._create_blob(offset_slices(slices, core_slices), core_component_mask, motion_mask))
        return sorted(blobs, key=lambda blob: -blob.pixel_count)[: CONFIG.max_blob_count]

    def _create_blob(self, slices: PixelSlices, mask: np.ndarray, motion_mask: np.ndarray) -> Blob:
        (rows, columns), (height, width) = slices, self.shape
        box = columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
        return Blob(box, slices, mask, float(motion_mask[slices][mask].mean()))

    def _is_illumination_change(self, blob: Blob) -> bool:
        """Return whether `blob` preserves the background's edges or has none, as light and shadow do."""
        padded_slices, mask = self._pad_blob(blob)
        dilated_mask = cv2.dilate(mask, SQUARE_KERNEL)
        background_gradients, current_gradients = (
            sample_gradients(image[padded_slices], dilated_mask)
            for image in (self._background_image, self._current_image)
        )
        return is_correlated(background_gradients, current_gradients) or bool(
            compute_quantile(np.abs(current_gradients).max(axis=0), 0.9)
            < CONFIG.min_edge_strength_ratio * self._threshold[blob.slices][blob.mask].mean()
        )

    def _is_background_jitter(self, blob: Blob) -> bool:
        """Return whether `blob` is the background shifted by a few pixels, as with foliage in wind or camera shake."""
        slices = self.box_to_slices(blob.box, 2)
        search_slices = self.box_to_slices(blob.box, 2 + CONFIG.max_jitter_pixels)
        patch, background = to_gray(self._current_image[slices]), to_gray(self._background_image[search_slices])
        errors = cv2.matchTemplate(background, patch, cv2.TM_SQDIFF)
        unshifted_error = errors[slices[0].start - search_slices[0].start, slices[1].start - search_slices[1].start]
        return bool(
            errors.min() < CONFIG.max_jitter_residual_fraction * unshifted_error
            and cv2.matchTemplate(background, patch, cv2.TM_CCOEFF_NORMED).max() > MIN_TEXTURE_CORRELATION
        )

    def _pad_blob(self, blob: Blob) -> tuple[PixelSlices, np.ndarray]:
        """Return the slices of `blob` with a margin, and its mask as uint8 in that padded region."""
        padded_slices = self.box_to_slices(blob.box, margin=3)
        mask = np.zeros(self.foreground[padded_slices].shape, np.uint8)
        rows, columns = (
            slice(blob_slice.start - padded_slice.start, blob_slice.stop - padded_slice.start)
            for blob_slice, padded_slice in zip(blob.slices, padded_slices, strict=True)
        )
        mask[rows, columns] = blob.mask
        return padded_slices, mask

    def update_model(self, protected_boxes: list[Box]) -> None:
        """Blend the latest image into the model, except in `protected_boxes` and at stationary objects.

        This also updates the noise level, which raises the threshold of pixels that change repeatedly.
        """
        elapsed_s, self._last_update_s = self._time_s - self._last_update_s, self._time_s
        background_mask = cv2.bitwise_and(
            self._build_exclusion_mask(protected_boxes), cv2.bitwise_not(self._stationary_mask)
        )
        # An untracked high-contrast region may be a bag beside its owner, so its absorption is delayed.
        background_mask[
            (self._contrast // 3 > self._threshold)
            & (self._last_background_s > self._time_s - CONFIG.absorption_delay_s)
        ] = 0
        cv2.accumulateWeighted(
            self._current_image, self._model, min(0.5, elapsed_s / CONFIG.model_time_constant_s), background_mask
        )
        motion_contrast = cv2.bitwise_and(self._contrast, _to_uint8_mask(self._last_motion_s > self._time_s - 0.01))
        noise_level = cv2.min(
            cv2.max(motion_contrast, cv2.min(self._contrast, self._threshold) // 2),
            cv2.add(self._threshold, self._threshold),
        )
        cv2.accumulateWeighted(
            noise_level, self._noise_level, min(0.15, elapsed_s / CONFIG.noise_time_constant_s), background_mask
        )

    def remove_ghosts(self, moved_boxes: list[tuple[Box, Box]]) -> list[tuple[Box, float, float]]:
        """Erase ghosts from the model: foreground regions where an object has left the background.

        `moved_boxes` holds the (current box, initial box) of each moving track. Return (box, time last present, time of
        last motion), in seconds, for each erased object that was in the initial image.
        """
        static_mask = cv2.bitwise_and(
            self.foreground, _to_uint8_mask(self._last_motion_s <= self._time_s - CONFIG.static_after_s + 0.1)
        )
        ghosts = []
        for blob in self._extract_blobs(static_mask, static_mask)[:8]:
            padded_slices, mask = self._pad_blob(blob)
            for component_slices, component_mask in find_components(self._compute_ghost_mask(padded_slices, mask), 4):
                ghost = self._create_blob(offset_slices(padded_slices, component_slices), component_mask, static_mask)
                initial_boxes = [
                    initial_box for box, initial_box in moved_boxes if geometry.compute_ioa(ghost.box, box) > 0.7
                ]
                if all(
                    geometry.compute_ioa(ghost.box, initial_box) > 0.5 and not geometry.touches_frame_edge(initial_box)
                    for initial_box in initial_boxes
                ):
                    ghosts += self._erase_ghost(ghost)
        return ghosts

    def _compute_ghost_mask(self, padded_slices: PixelSlices, mask: np.ndarray) -> np.ndarray:
        """Return the part of `mask` that is a ghost.

        The image that contains an object has strong edges along the object's contour. Each pixel is classified by the
        nearest contour pixel whose edge strength has clearly fallen or has risen.
        """
        is_faint = self._contrast[padded_slices] < CONFIG.core_contrast_fraction * compute_quantile(
            self._contrast[padded_slices][mask > 0], 0.7
        )
        near_background = cv2.dilate((is_faint | (self.foreground[padded_slices] == 0)).view(np.uint8), SQUARE_KERNEL)
        contour = cv2.bitwise_and(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, SQUARE_KERNEL), near_background) > 0
        # The initial image must have the edge too, since erasing part of an object adds an edge to the model.
        edges = (
            cv2.min(
                compute_edge_strength(self._background_image[padded_slices]),
                compute_edge_strength(self._initial_image[padded_slices]),
            ),
            compute_edge_strength(self._current_image[padded_slices]),
        )
        model_edges, current_edges = (
            cv2.blur(edge_strength * contour.astype(np.float32), (7, 7)) for edge_strength in edges
        )
        weakened, strengthened = (
            contour & (model_edges > CONFIG.min_ghost_edge_ratio * current_edges + 2),
            contour & (current_edges > model_edges),
        )
        if (
            weakened.sum() < 0.25 * contour.sum()
            or contour.sum() < 0.7 * (cv2.dilate(mask, SQUARE_KERNEL) - mask).sum()
        ):
            return np.zeros_like(mask)  # In the second case, the region lies inside a moving object.
        distance_to_weakened, distance_to_strengthened = (
            cv2.distanceTransform((~contour_part).view(np.uint8), cv2.DIST_L1, 3)
            for contour_part in (weakened, strengthened)
        )
        return mask * (distance_to_weakened < distance_to_strengthened)

    def _erase_ghost(self, ghost: Blob) -> list[tuple[Box, float, float]]:
        """Copy the current image into the model at `ghost`. Return its entry for `remove_ghosts`, if it has one."""
        padded_slices, mask = self._pad_blob(ghost)
        dilated_mask = cv2.dilate(mask, SQUARE_KERNEL)
        was_initially_present = has_same_texture(
            self._initial_image[padded_slices], self._background_image[padded_slices], dilated_mask
        ) and not has_same_texture(self._initial_image[padded_slices], self._current_image[padded_slices], dilated_mask)
        np.copyto(self._model[padded_slices], self._current_image[padded_slices], where=dilated_mask[..., None] > 0)
        self.foreground[padded_slices][dilated_mask > 0] = 0
        last_present_s, last_motion_s = (
            float(np.median(times_s[ghost.slices][ghost.mask]))
            for times_s in (self._last_background_s, self._last_motion_s)
        )
        return [(ghost.box, last_present_s, last_motion_s)] if was_initially_present else []

    def render_with_stationary_objects(self) -> np.ndarray:
        return np.where(self._stationary_mask[..., None] > 0, self._stationary_layer, self._background_image)

    def is_foreground(self, blob: Blob) -> bool:
        return bool((self.foreground[blob.slices][blob.mask] > 0).mean() > 0.4)

    def add_stationary_blob(self, blob: Blob) -> None:
        slices = self.box_to_slices(blob.box, margin=3)
        self._stationary_layer[slices], self._stationary_mask[slices] = self._current_image[slices], 255

    def remove_stationary_blob(self, blob: Blob, remaining_blobs: list[Blob]) -> None:
        self._stationary_mask[self.box_to_slices(blob.box, margin=3)] = 0
        for remaining_blob in remaining_blobs:
            self._stationary_mask[self.box_to_slices(remaining_blob.box, margin=3)] = 255

    def absorb_blob(self, blob: Blob) -> None:
        """Copy the current image into the background model at `blob`."""
        padded_slices, mask = self._pad_blob(blob)
        np.copyto(
            self._model[padded_slices],
            self._current_image[padded_slices],
            where=cv2.dilate(mask, CLOSING_KERNEL)[..., None] > 0,
        )

    def update_stationary_blob(self, blob: Blob) -> tuple[float, float]:
        """Blend the visible pixels of the stationary `blob` into the stationary layer.

        Return the fraction of its pixels that are still visible, and the fraction at which the background shows.
        """
        slices, mask = blob.slices, blob.mask
        is_visible = self._stationary_distance[slices] <= cv2.add(
            self._threshold[slices], compute_edge_strength(self._stationary_layer[slices]) // 4
        )
        np.copyto(
            self._stationary_layer[slices],
            cv2.addWeighted(self._stationary_layer[slices], 0.8, self._current_image[slices], 0.2, 0),
            where=is_visible[..., None],
        )
        return float(is_visible[mask].mean()), float((self._matches_background[slices] & ~is_visible)[mask].mean())

"""Synthetic images for calibrating a quantized model, and for comparing a model with its float32 original."""

import cv2
import numpy as np

MIN_MEAN_COSINE = 0.98  # Minimum mean cosine similarity to the float32 torch outputs.


def generate_calibration_images(image_count: int, size: int, seed: int, frame_count: int = 1) -> np.ndarray:
    """Return synthetic uint8 images of shape (image_count, frame_count * size, size, 3).

    They follow the dead leaves model (overlapping random disks), whose statistics resemble those of photographs. They
    substitute for real footage, which the package does not include.
    """
    rng = np.random.default_rng(seed)
    images = np.zeros((image_count * frame_count, size, size, 3), np.uint8)
    for image in images:
        for _ in range(300):
            color = rng.integers(200) + rng.integers(55, size=3)
            radius = min(size // 2, int(3 + 6 * rng.pareto(1.2)))
            cv2.circle(image, rng.integers(size, size=2).tolist(), radius, color.tolist(), -1)
        image[:] = cv2.GaussianBlur(image, (0, 0), 1)
    return images.reshape(image_count, frame_count * size, size, 3)

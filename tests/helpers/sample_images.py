"""Input images for the encoders."""

import numpy as np

from helpers import synthetic_video


def render_images():
    images = [synthetic_video.render_street(seed, (224, 224)).copy() for seed in range(6)]
    synthetic_video.create_fire(0, 1)(images[0], 0)
    return np.stack(images)

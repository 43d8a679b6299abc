"""Stubs for CLIP and DETR that recognize the colors of the synthetic footage."""

import functools
import re
import zlib

import cv2
import numpy as np

from vadscan.core.feature_set import VERIFICATION_MODEL
from vadscan.models.base import Encoder, ObjectDetector
from vadscan.models.devices import CPU
from vadscan.models.image_encoder import ImageEncoder
from vadscan.models.text_encoder import TextEmbeddings

EMBEDDING_SIZE = 128
THUMBNAIL_AXES = slice(4, 16)  # embedding dimensions that hold a 2x2 RGB thumbnail
BASE_AXIS, FIRE_AXIS, PERSON_AXIS, LYING_AXIS = range(4)
TEXT_PATTERNS = {
    FIRE_AXIS: r"^(?!a blurry).*(fire|flames|explosion)",
    PERSON_AXIS: r"^a blurry photo of a (person|pedestrian)(?! riding)",
    LYING_AXIS: r"^a blurry photo of a person (lying|who has fallen)",
}


def find_shirt_pixels(channels):
    """Return a mask of the default shirt color, and of the pure colors whose channels are about 30 or 160 to 200."""
    red, green, blue = channels
    is_low, is_high = channels < 45, (channels > 150) & (channels < 212)
    is_pure = (is_low | is_high).all(axis=0) & is_low.any(axis=0) & is_high.any(axis=0)
    return is_pure | ((blue - red > 55) & (red < 60) & (green < 75))


def embed_image(image):
    red, _, blue = channels = image.transpose(2, 0, 1).astype(np.int16, order="C")
    rows, columns = np.nonzero(find_shirt_pixels(channels))
    vector = np.zeros(EMBEDDING_SIZE, np.float32)
    vector[BASE_AXIS] = 1
    vector[FIRE_AXIS] = min(1.0, 40 * ((red > 215) & (red - blue > 150)).mean())
    if len(rows) > 0.003 * red.size:
        vector[PERSON_AXIS] = 0.6
        vector[LYING_AXIS] = 0.6 * (columns.std() > 1.3 * rows.std())
    vector[THUMBNAIL_AXES] = cv2.resize(image, (2, 2), interpolation=cv2.INTER_AREA).ravel() / 1000
    return vector / np.linalg.norm(vector)


@functools.cache
def embed_text(text):
    vector = np.zeros(EMBEDDING_SIZE, np.float32)
    vector[THUMBNAIL_AXES.stop :] = np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.1, EMBEDDING_SIZE - 16)
    vector /= np.linalg.norm(vector)
    for axis, pattern in TEXT_PATTERNS.items():
        vector[axis] = 0.3 * bool(re.search(pattern, text))
    vector[BASE_AXIS] = 0.03 * (text == "a blurry photo of nothing") - 0.02 * vector[LYING_AXIS]
    return vector / np.linalg.norm(vector)


class StubEncoder(Encoder):
    def is_supported(self):
        return True

    def prepare(self):
        return "float32"

    def load_image_encoder(self, device):
        return ImageEncoder(lambda batch: np.array(list(map(embed_image, batch))), 64, 8, 8, "float32")

    def embed_texts(self, texts):
        return TextEmbeddings(np.array(list(map(embed_text, texts))), np.zeros(len(texts), bool))


class StubVerificationEncoder(StubEncoder):
    def is_supported(self):
        return self.model.name == VERIFICATION_MODEL


class DownsamplingEncoder(StubEncoder):
    """Uses pixels as embeddings, so that different crops have different embeddings."""

    def load_image_encoder(self, device):
        def embed_by_downsampling(images):
            return images[:, ::16, ::16].reshape(len(images), -1)[:, :48] + np.float32(1)

        return ImageEncoder(embed_by_downsampling, 64, None, 8, "float32")


class StubDetector(ObjectDetector):
    detect_objects = staticmethod(lambda rgb: [])

    def is_supported(self):
        return True

    def prepare(self):
        pass

    def load(self, device=CPU):
        return self.detect_objects

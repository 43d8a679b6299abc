"""Per-sample features: the output of extraction, and the only representation of footage in later stages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vadscan.core.audio import AudioFeatures
from vadscan.core.tracks import Tracks


class SampleFlag(IntEnum):
    CHANGED = 1  # differs persistently from the last changed frame
    IDLE = 2  # not embedded: reuses the crops of an earlier sample
    SKIPPED = 4  # not decoded
    BLACK = 8
    FROZEN = 16
    GLOBAL_CHANGE = 32  # illumination change or corrupt frame, so pixel differences are not motion
    MONOCHROME = 64
    DIM = 128


class CropType(IntEnum):
    FULL_FRAME = 0
    MOTION_REGION = 1  # the region with the most motion, plus context
    OBJECT = 2  # a small object, an object that has stopped moving, or a detection


NO_CROP = -1
CROP_INDEX_FIELDS = ("full_frame", "motion_region", "stationary_object", "first_object")
SAMPLE_DTYPE = np.dtype(
    [
        ("offset_s", "<f8"),
        ("flags", "u1"),
        *((name, "<i4") for name in CROP_INDEX_FIELDS),  # indexes into Features.crops, or NO_CROP
        ("object_count", "u1"),  # number of consecutive object crops, from "first_object"
        ("flow_irregularity", "<f2"),
        ("flow_vector_count", "<u2"),
    ]
)
LIGHTING_MODE_COUNT = 4  # the combinations of MONOCHROME and DIM
# "scale" restores the quantized embedding to unit length.
CROP_DTYPE = np.dtype(
    [("crop_type", "u1"), ("lighting_mode", "u1"), ("box", "<f2", 4), ("weight", "<f2"), ("scale", "<f4")]
)

GRID_COLUMNS = 32  # width of the optical flow grid, in cells
GRID_ROWS = 20  # height of the optical flow grid, in cells
LOG_SPEED_SCALE = 48  # quantization steps per unit of log speed
FLOW_VECTOR_DTYPE = np.dtype([("cell", "<u2"), ("log_speed", "u1"), ("direction", "u1")])


def quantize_embeddings(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantize (N, D) unit vectors to int8. Also return the (N,) scales that restore unit length."""
    quantized = np.rint(embeddings * (127 / np.abs(embeddings).max(axis=1, keepdims=True)))
    return quantized.astype(np.int8), 1 / np.linalg.norm(quantized, axis=1)


@dataclass(frozen=True)
class Features:
    """Samples in time order, with their embedded crops and their optical flow."""

    samples: np.ndarray  # SAMPLE_DTYPE
    crops: np.ndarray  # CROP_DTYPE
    quantized_embeddings: np.ndarray  # int8, (crop count, embedding size)
    flow_vectors: np.ndarray  # FLOW_VECTOR_DTYPE: one for each moving grid cell, in sample order

    def has_flag(self, flag: int) -> np.ndarray:
        return (self.samples["flags"] & int(flag)) > 0

    def get_embeddings(self, crop_indexes: np.ndarray | slice) -> np.ndarray:
        return self.quantized_embeddings[crop_indexes] * self.crops["scale"][crop_indexes, None]

    def get_flow_sample_indexes(self) -> np.ndarray:
        """Return the index of the sample that each flow vector belongs to."""
        return np.repeat(np.arange(len(self.samples)), self.samples["flow_vector_count"])

    def get_active_mask(self) -> np.ndarray:
        """Return a mask of the changed, non-black samples.

        Statistics use only these samples, so that idle hours do not dominate them.
        """
        return self.has_flag(SampleFlag.CHANGED) & ~self.has_flag(SampleFlag.BLACK)

    def get_object_crop_indexes(self) -> np.ndarray:
        """Return a row of crop indexes per sample: its object crops padded with NO_CROP, then its stationary object."""
        counts, first_indexes = self.samples["object_count"][:, None], self.samples["first_object"][:, None]
        steps = np.arange(counts.max(initial=0))
        is_present, consecutive_indexes = steps < counts, first_indexes + steps
        crop_indexes = np.where(is_present, consecutive_indexes, NO_CROP)
        return np.column_stack([crop_indexes, self.samples["stationary_object"]])

    def select_samples(self, is_selected: np.ndarray) -> Features:
        """Return the samples where `is_selected` is true, with a copy of every crop that they refer to."""
        samples = self.samples[is_selected]
        crop_indexes = np.unique(
            np.column_stack(
                [self.samples["full_frame"], self.samples["motion_region"], self.get_object_crop_indexes()]
            )[is_selected]
        )
        crop_indexes = crop_indexes[crop_indexes != NO_CROP]
        for name in CROP_INDEX_FIELDS:
            samples[name] = np.where(samples[name] == NO_CROP, NO_CROP, np.searchsorted(crop_indexes, samples[name]))
        return Features(
            samples,
            self.crops[crop_indexes],
            self.quantized_embeddings[crop_indexes],
            self.flow_vectors[is_selected[self.get_flow_sample_indexes()]],
        )

    @classmethod
    def from_parts(cls, parts: Sequence[Features]) -> Features:
        def concatenate_records(arrays: Iterable[np.ndarray], dtype: np.dtype) -> np.ndarray:
            """Concatenate as bytes, which is much faster than np.concatenate for many small structured arrays."""
            return np.frombuffer(bytearray().join(array.data for array in arrays), dtype)

        samples = concatenate_records((part.samples for part in parts), SAMPLE_DTYPE)
        first_crop_indexes = np.cumsum([0] + [len(part.crops) for part in parts[:-1]])
        index_shifts = np.repeat(first_crop_indexes, [len(part.samples) for part in parts])
        for name in CROP_INDEX_FIELDS:
            samples[name] += index_shifts * (samples[name] != NO_CROP)
        quantized = np.concatenate([part.quantized_embeddings for part in parts])
        crops, flow_vectors = (
            concatenate_records((part.crops for part in parts), CROP_DTYPE),
            concatenate_records((part.flow_vectors for part in parts), FLOW_VECTOR_DTYPE),
        )
        return cls(samples, crops, quantized, flow_vectors)


@dataclass(frozen=True)
class FeatureSegment:
    """The features of a contiguous part of one video."""

    start_s: float
    end_s: float
    features: Features | Tracks | AudioFeatures

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

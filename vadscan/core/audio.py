"""Loudness features of a file's audio. The audio cannot be reconstructed from them."""

from typing import NamedTuple

import numpy as np

MIN_LEVEL_DB = -100  # lowest recorded level, in dBFS
ONSET_DTYPE = np.dtype([("offset_s", "<f8"), ("level_db", "<f4")])


class AudioFeatures(NamedTuple):
    level_histogram_s: np.ndarray  # seconds spent at each integer level from MIN_LEVEL_DB to 0
    onsets: np.ndarray  # ONSET_DTYPE: sudden increases in loudness

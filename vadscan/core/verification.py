"""The results of verification, which classifies selected frames with a larger model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class VerificationResults(NamedTuple):
    """Parallel arrays, in time order."""

    times_s: np.ndarray  # on the camera's timeline
    margins: np.ndarray  # shape (verification_count, kind_count)
    is_close_up: np.ndarray

    @classmethod
    def from_parts(cls, parts: Sequence[VerificationResults]) -> VerificationResults:
        parts = [part for part in parts if len(part.times_s)]
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else NO_VERIFICATIONS


NO_VERIFICATIONS = VerificationResults(np.zeros(0), np.zeros((0, 1)), np.zeros(0, bool))

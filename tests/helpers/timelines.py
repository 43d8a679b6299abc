"""A stand-in for a camera's timeline."""

from types import SimpleNamespace

import numpy as np


def make_timeline(duration_s, active_fraction=0.5):
    segment = SimpleNamespace(active_count=1000 * active_fraction, sample_count=1000)
    return SimpleNamespace(
        videos=(), stored_segments=[segment], starts_s=np.zeros(1), ends_s=np.full(1, float(duration_s))
    )

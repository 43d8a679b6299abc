import numpy as np
import pytest

from vadscan.core.tracks import (
    CLASSIFICATION_DTYPE,
    DETECTOR_NOT_RUN,
    TRACK_POINT_DTYPE,
    ObjectClass,
)
from vadscan.tracking.trajectories import Trajectory


@pytest.mark.parametrize(
    ("track_ids", "expected_class"), [([1] * 8, ObjectClass.PERSON), ([1, 1, 2, 2, 3, 3, 4, 4], None)]
)
def test_clip_classifies_displaced_track_but_not_chain_of_fragments(track_ids, expected_class):
    points, classifications = np.zeros(8, TRACK_POINT_DTYPE), np.zeros(2, CLASSIFICATION_DTYPE)
    points["track_id"], points["offset_s"] = track_ids, np.arange(8) / 2
    points["box"] = np.add.outer(0.03 * np.arange(8), [0.3, 0.3, 0.36, 0.42])
    classifications["class_probabilities"], classifications["detected_class"] = (
        [0.7, 0.1, 0, 0.1, 0, 0.1],
        DETECTOR_NOT_RUN,
    )
    assert Trajectory(points, classifications, np.zeros((2, 4)), (b"", b"")).object_class == expected_class

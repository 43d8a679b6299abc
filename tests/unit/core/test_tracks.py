import numpy as np
import pytest

from vadscan.core.tracks import (
    has_steady_displacement,
)


@pytest.mark.parametrize(
    ("tops", "expected"),
    [((0.3, 0.4, 0.32), False), ((0.3, 0.4, 0.5), True), ((0.3, 0.4, 0.39), True), ((0.3, 0.4, 0.5, 0.4, 0.3), True)],
)
def test_camera_jolt_is_not_steady_displacement(tops, expected):
    assert has_steady_displacement(np.array([(0.4, top, 0.45, top + 0.06) for top in tops])) == expected

import av
import numpy as np
import pytest
from helpers import synthetic_video

from vadscan.core.geometry import FULL_FRAME_BOX
from vadscan.media.planes import PlanePyramid


@pytest.mark.parametrize("box", [FULL_FRAME_BOX, (0.1, 0.3, 0.55, 0.9)])
@pytest.mark.parametrize("size", [(640, 360), (326, 182)])
def test_nv12_scales_like_planar_yuv(size, box):
    planar = av.VideoFrame.from_ndarray(synthetic_video.render_street(size=size), "rgb24").reformat(format="yuv420p")
    expected, actual = (PlanePyramid.from_frame(frame) for frame in (planar, planar.reformat(format="nv12")))
    assert np.array_equal(actual.to_gray(80, 46), expected.to_gray(80, 46))
    assert np.abs(actual.to_rgb(64, 36, False, box).astype(int) - expected.to_rgb(64, 36, False, box)).max() <= 4

import numpy as np
import pytest

from vadscan.analytics.region_of_interest import RegionOfInterest


@pytest.mark.parametrize(("gray_level", "is_change_expected"), [(20, True), (110, False)])
def test_region_detects_removal_of_textureless_dark_object_but_not_of_shadow(gray_level, is_change_expected):
    background = np.full((400, 400, 3), 190, np.uint8)
    foreground = background.copy()
    foreground[132:268, 152:248] = gray_level
    region = RegionOfInterest((0.4, 0.35, 0.6, 0.65))
    assert region.has_changed(region.extract_patch(foreground), region.extract_patch(background)) == is_change_expected

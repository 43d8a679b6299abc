import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core import polygons


@given(st.integers(0, 2**16), st.integers(3, 8))
def test_a_path_crosses_a_polygon_edge_where_it_enters_or_exits(seed, vertex_count):
    rng = np.random.default_rng(seed)
    polygon, points = rng.random((vertex_count, 2)).astype(np.float32), rng.random((30, 2))
    is_inside = polygons.contains_points(tuple(map(tuple, polygon)), points)
    assert is_inside.tolist() == [cv2.pointPolygonTest(polygon, point, False) > 0 for point in points.tolist()]
    assert polygons.find_crossings(tuple(map(tuple, polygon)), points)[1:][np.diff(is_inside)].all()


def test_a_line_is_crossed_only_between_its_endpoints():
    path = np.array([[0.4, 0.5], [0.6, 0.5], [0.6, 0.9], [0.4, 0.9]])
    assert polygons.find_crossings(((0.5, 0.2), (0.5, 0.7)), path).tolist() == [False, True, False, False]

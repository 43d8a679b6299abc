"""The built-in object detector, and detectors that the user supplies."""

from importlib.util import find_spec

import av
import pytest
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.outputs import query_database
from helpers.paths import SHARED_DIRECTORY

import vadscan
from vadscan.models import detr

DETECTOR_PATH = SHARED_DIRECTORY / "models" / "yolo11n_int8_openvino_model"
CROUCHING_VIDEO_PATH = SHARED_DIRECTORY / "footage" / "falls" / "clip-03af07.mp4"


@pytest.mark.skipif(not CROUCHING_VIDEO_PATH.exists(), reason="needs GMDCSA-24 in ../shared")
@pytest.mark.parametrize(("left", "right"), [(0, 640), (160, 480), (80, 560)])
def test_person_box_starts_at_head_for_any_aspect_ratio(left, right):
    with av.open(CROUCHING_VIDEO_PATH) as container:
        rgb = next(frame for frame in container.decode(video=0) if frame.time >= 1).to_ndarray(format="rgb24")
    detections = (detection for detection in detr.load_detr()(rgb[:, left:right].copy()) if detection.label == "person")
    box = max(detections, key=lambda detection: detection.confidence).box
    assert (left + box[0] * (right - left), box[1] * 480) == pytest.approx((240, 250), abs=25)


def test_missing_detector_weights_are_not_downloaded(scanned_archive):
    assert_one_line_error(
        invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out", "--detector", "yolo11n.pt"),
        "not exist",
    )


def test_detector_adds_object_crops_and_labels_visits(tmp_path):
    clip = SHARED_DIRECTORY / "footage" / "streets" / "Normal_Videos_345_x264.mp4"
    if not (DETECTOR_PATH.exists() and clip.exists() and all(map(find_spec, ("ultralytics", "openvino")))):
        pytest.skip("needs the yolo extra, OpenVINO, and a detector and real footage in ../shared")
    summary = vadscan.scan(clip, out=tmp_path, detector=DETECTOR_PATH, method="paper", location="walkway")
    assert summary.descriptions == "the built-in list 'paper walkway'"
    assert query_database(tmp_path, "select distinct view from adaptation") == [("close",)]
    left, top, right, bottom = summary.incidents[0].box
    assert 0 < (right - left) * (bottom - top) < 0.5
    assert vadscan.rerank(out=tmp_path, method="default").method == "default"
    assert query_database(tmp_path, "select distinct view from adaptation order by 1") == [
        ("close",),
        ("whole",),
        ("wide",),
    ]
    assert {visit.label for visit in vadscan.visits(out=tmp_path)} & {"person", "car"}

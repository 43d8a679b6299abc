"""Visit detection with the real models."""

import cv2
import numpy as np
import pytest
from helpers import synthetic_video
from helpers.extraction import DEFAULT_MODEL_SPEC
from helpers.outputs import query_database
from helpers.scans import scan_archive
from helpers.visit_scenes import create_visitor

import vadscan
from vadscan.core.tracks import (
    ObjectClass,
)
from vadscan.extraction import classification
from vadscan.models.base import Detection
from vadscan.models.text_encoder import embed_texts

pytestmark = pytest.mark.usefixtures("stub_verification_model")


def test_each_visit_is_one_row_from_arrival_to_departure(week_root):
    rows = query_database(
        week_root / "out", "select camera, what, start_s, end_s, started_at from visits order by started_at"
    )
    assert [row[:2] for row in rows] == [("door", "person")] * 7
    assert np.allclose([row[2:4] for row in rows], [(2.5, 7.5)] * 4 + [(2.5, 27.5)] + [(2.5, 7.5)] * 2, atol=1)
    assert rows[4][4].startswith("2026-03-13T03:10:0")
    (night_visit,) = vadscan.visits(out=week_root / "out", hours="19:00-07:00", what="people")
    assert [(round(stop.for_s, -1), round(stop.x, 1)) for stop in night_visit.stops] == [(20, 0.3)]
    assert max(x for _, x, _ in night_visit.route) == pytest.approx(0.3, abs=0.05)
    assert cv2.imdecode(np.frombuffer(night_visit.picture, np.uint8), cv2.IMREAD_COLOR).shape[0] > 50


def test_occluded_person_is_one_visit_and_crossing_people_are_two(tmp_path):
    def draw_pillar(image, time_s):
        image[40:, 130:190] = 90

    synthetic_video.write_video(
        tmp_path / "archive" / "a" / "a.mp4", 14, create_visitor((1, -0.1), (13, 1.1)), draw_pillar
    )
    synthetic_video.write_video(
        tmp_path / "archive" / "b" / "b.mp4",
        14,
        create_visitor((1, -0.1), (13, 1.1)),
        create_visitor((1, 1.1), (13, -0.1), height_fraction=0.4),
    )
    scan_archive(tmp_path)
    visits = vadscan.visits(out=tmp_path / "out")
    assert [(visit.camera, visit.duration_s > 8) for visit in visits] == [("a", True), ("b", True), ("b", True)]


def draw_insects(image, time_s):
    rng = np.random.default_rng(round(time_s * 10))
    for x, y in rng.integers((320, 180), size=(3, 2)).tolist():
        cv2.circle(image, (x, y), int(rng.integers(1, 4)), (250, 250, 250), -1)


def apply_camera_shake(image, time_s):
    image[:] = np.roll(image, np.random.default_rng(round(time_s * 10)).integers(-3, 4, 2), (0, 1))


def draw_shadow(image, time_s):
    cloud = np.exp(-(((np.arange(320) - 8 * time_s % 320) / 40) ** 2))
    image[:] = image * (1 - 0.4 * cloud)[:, None]


@pytest.mark.parametrize("nuisance", [draw_insects, apply_camera_shake, draw_shadow])
def test_nuisance_motion_creates_no_visit_and_few_embeddings(tmp_path, nuisance):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 60, nuisance, noise=1)
    assert scan_archive(tmp_path).visits == {}
    ((embedding_count,),) = query_database(
        tmp_path / "out", "select sum(length(embeddings)) / 512 from span_data where records != x''"
    )
    assert embedding_count <= 30  # A tracked object produces 90.


def test_person_lying_for_nearly_the_entire_file_is_reported(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4", 200, create_visitor((1, -0.1), (6, 0.5), (200, 0.5), lying_from_s=7), fps=5
    )
    (incident,) = scan_archive(tmp_path).standing_out
    assert "seems to be lying down, for at least 3 min" in incident.reason
    assert (incident.start_s < 8, incident.end_s > 198) == (True, True)


def test_chair_is_background_and_bag_on_it_is_object():
    track_box = (0.4, 0.4, 0.5, 0.6)
    chair, bag = Detection((0.4, 0.4, 0.5, 0.7), "chair", 0.99), Detection(track_box, "backpack", 0.8)
    assert [
        classification.match_detection(track_box, detections).object_class for detections in ([chair], [chair, bag])
    ] == [
        ObjectClass.BACKGROUND,
        ObjectClass.OBJECT,
    ]
    class_embeddings = embed_texts(DEFAULT_MODEL_SPEC, classification.CLASS_PROMPTS).embeddings
    probabilities, _ = classification.compute_class_probabilities(
        class_embeddings[[classification.PHRASES.index(phrase) for phrase in ("a chair", "a backpack")]],
        class_embeddings,
    )
    assert probabilities.argmax(axis=1).tolist() == [ObjectClass.BACKGROUND, ObjectClass.OBJECT]

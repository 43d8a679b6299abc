"""Detection of left and removed objects with the real models."""

import cv2
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import scan_archive
from helpers.stub_event_detector import register_stub_detector
from helpers.visit_scenes import create_visitor, filter_incidents, rerank_with_settings

import vadscan
from vadscan.extraction.rate_limit import TokenBucket
from vadscan.scoring.explanations import Explanation

pytestmark = pytest.mark.usefixtures("stub_verification_model")


def draw_suitcase(image, time_s):
    if 8 <= time_s < 395:
        cv2.rectangle(image, (180, 112), (212, 160), (25, 25, 28), -1)
        cv2.rectangle(image, (189, 94), (203, 113), (60, 60, 60), 2)
        for x in (185, 207):
            cv2.circle(image, (x, 162), 3, (10, 10, 10), -1)


DEPOSITOR = create_visitor((2, -0.1), (7, 0.5), (9, 0.5), (14, -0.1))


def scan_left_suitcase(root):
    synthetic_video.write_video(root / "archive" / "a.mp4", 75, draw_suitcase, DEPOSITOR, fps=5)
    scan_archive(root)


def test_object_that_stops_while_rate_limited_is_classified_later(tmp_path, monkeypatch):
    try_acquire = TokenBucket.try_acquire
    monkeypatch.setattr(
        TokenBucket,
        "try_acquire",
        lambda bucket, time_s, reserve_fraction=0: (
            not 12 < time_s < 20 and try_acquire(bucket, time_s, reserve_fraction)
        ),
    )
    actors = (
        draw_suitcase,
        DEPOSITOR,
        synthetic_video.create_walker(18, 28, y=0.5, height_fraction=0.2),
    )
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 75, *actors, fps=5, gop=10)
    assert len(filter_incidents(scan_archive(tmp_path), "left object")) == 1


def test_object_of_few_pixels_is_not_a_left_object(tmp_path, shared_scans):
    shared_scans.copy(scan_left_suitcase)
    assert filter_incidents(scan_archive(tmp_path), "left object")
    query_database(tmp_path / "out", "update videos set pixels = 64 * 36")
    query_database(tmp_path / "out", "update extractions set is_followed = 0")
    assert not filter_incidents(vadscan.rerank(out=tmp_path / "out"), "left object")


@pytest.mark.parametrize(("verified_kind", "incident_count"), [("left object", 1), ("fight", 2)])
def test_left_object_merges_only_with_verified_candidate_of_same_kind(
    tmp_path, shared_scans, monkeypatch, verified_kind, incident_count
):
    shared_scans.copy(scan_left_suitcase)
    register_stub_detector(monkeypatch, 12, Explanation("description", verified_kind, "looks odd", (0, 0, 0.1, 0.1)))
    summary = vadscan.rerank(out=tmp_path / "out")
    (left_incident,) = filter_incidents(summary, "left object")
    assert len(summary.standing_out) == incident_count
    assert (
        "seems to have been left" in left_incident.description
        and left_incident.end_s > 70
        and left_incident.box[0] > 0.4
    )


def test_left_and_removed_object_is_detected_across_files(tmp_path):
    actors = (
        draw_suitcase,
        DEPOSITOR,
        create_visitor((389, -0.1), (394, 0.5), (396, 0.5), (401, -0.1)),
    )
    for start_s, name in ((0, "140000"), (205, "140325")):
        synthetic_video.write_video(
            tmp_path / "archive" / f"door_20260309_{name}.mp4", 205, *actors, start_offset_s=start_s, fps=5, gop=10
        )
    (left_incident,) = filter_incidents(scan_archive(tmp_path), "left object")
    assert (left_incident.start_s, left_incident.end_s) == (pytest.approx(8, abs=4), pytest.approx(396, abs=4))
    rules = "[[rules]]\nname = 'Left'\nwhat = 'left object'\nlonger_than = '6m'\n"
    rules += "[[rules]]\nname = 'Taken'\nwhat = 'removed object'"
    summary = rerank_with_settings(tmp_path, rules)
    assert [len(filter_incidents(summary, kind)) for kind in ("Left", "Taken", "left object")] == [1, 1, 0]

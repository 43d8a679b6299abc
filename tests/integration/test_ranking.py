"""Ranking with each method, and within a scope."""

import shutil

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database

import vadscan


def test_rerank_works_without_archive(scanned_archive):
    shutil.rmtree(scanned_archive / "archive")
    (scanned_archive / "out" / "prompts.toml").write_text(
        'normal = ["an empty street", "a fire"]\n[abnormal]\nvisitor = ["a drawing of a person walking"]'
    )
    summary = vadscan.rerank(out=scanned_archive / "out")
    assert summary.descriptions == "the list in prompts.toml (own list)"
    assert not summary.standing_out


def test_novelty_method_detects_reversed_motion_without_prompts(tmp_path):
    def draw_reversed_walker(image, time_s):
        synthetic_video.create_walker(0, 5)(image, 5 - time_s)

    for name, start_s in (("normal/a", 0), ("normal/b", 0.2), ("archive/usual", 0.1)):
        synthetic_video.write_video(tmp_path / f"{name}.mp4", 5, synthetic_video.create_walker(start_s, start_s + 5))
    synthetic_video.write_video(tmp_path / "archive" / "backwards.mp4", 5, draw_reversed_walker)
    summary = vadscan.scan(tmp_path / "archive", out=tmp_path / "out", normal=tmp_path / "normal", method="novelty")
    mean_scores = dict(query_database(tmp_path / "out", "select path, avg(score) from frame_scores group by path"))
    assert mean_scores.keys() == {"backwards.mp4", "usual.mp4"}
    assert mean_scores["backwards.mp4"] > mean_scores["usual.mp4"] + 1
    assert summary.incidents[0].description == "unlike anything else from this camera"


@pytest.mark.parametrize(
    ("scope", "cameras"),
    [
        ({"cameras": ["Gate"]}, {"gate"}),
        ({"hours": "22:00-06:00"}, {"gate"}),
        ({"since": "2026-03-15"}, {"yard"}),
        ({"until": "2026-03-14 23:59:15"}, set()),
    ],
)
def test_scope_limits_the_ranking(scanned_archive, scope, cameras):
    incidents = vadscan.rerank(out=scanned_archive / "out", **scope).incidents
    assert {incident.camera for incident in incidents if incident.kind == "fire or explosion"} == cameras

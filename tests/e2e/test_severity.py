"""With the real models, alarms stand out and ordinary activity does not."""

import shutil

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.outputs import query_database
from helpers.paths import SHARED_DIRECTORY
from helpers.scans import scan_archive
from helpers.verdicts import write_verdict_file

import vadscan

pytestmark = pytest.mark.usefixtures("in_process_workers")

WALKWAY = SHARED_DIRECTORY / "footage" / "walkway"


def test_timestamp_overlay_and_illumination_changes_give_no_incidents(tmp_path):
    infrared = synthetic_video.create_effect(15, 99, lambda image: image.mean(axis=2, keepdims=True) // 2 + 90)
    lamp = synthetic_video.create_effect(30, 99, lambda image: np.minimum(image * 1.3, 255))
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 45, infrared, lamp, synthetic_video.draw_clock, noise=2)
    result = invoke_cli("scan", tmp_path / "archive", "--out", tmp_path / "out")
    assert result.returncode == 0
    assert "Nothing stands out" in result.stdout
    assert not query_database(tmp_path / "out", "select * from clips")


def test_walking_is_not_graded_strong_where_people_usually_stand(tmp_path):
    def draw_standing_person(image, time_s):
        synthetic_video.draw_person(image, 0.2, 0.9, stride=0.3 * np.sin(2 * time_s), height_fraction=0.4)

    walkers = [
        synthetic_video.create_walker(start_s, start_s + 4, height_fraction=0.5) for start_s in range(10, 120, 20)
    ]
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 120, draw_standing_person, *walkers)
    summary = vadscan.scan(tmp_path / "archive", out=tmp_path / "out")
    assert {incident.peak_s % 20 // 5 for incident in summary.incidents} == {2}  # Every peak is on a walker.
    assert "strong" not in {incident.grade for incident in summary.incidents}


@pytest.mark.parametrize(
    ("actor", "is_standing_out"),
    [(synthetic_video.create_fire(60, 100), True), (synthetic_video.create_walker(60, 75), False)],
)
def test_only_activity_in_idle_footage_does_not_become_baseline(tmp_path, actor, is_standing_out):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 400, actor, fps=2, gop=4)
    summary = vadscan.scan(tmp_path / "archive", out=tmp_path / "out")
    assert 59 < summary.incidents[0].peak_s < 101
    assert bool(summary.standing_out) == is_standing_out


def list_fires(summary):
    return [
        (incident.path, incident.grade)
        for incident in summary.standing_out
        if incident.reason.startswith("fire or explosion: looks like ")
    ]


def test_fire_spanning_a_whole_file_is_graded_independently_of_other_files(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "a" / "a.mp4", 12, synthetic_video.create_fire(0, 12))
    expected = list_fires(scan_archive(tmp_path))
    synthetic_video.write_video(tmp_path / "archive" / "b" / "b.mp4", 12, synthetic_video.create_walker(0, 12), scene=1)
    assert list_fires(scan_archive(tmp_path)) == expected
    assert [path for path, _ in expected] == ["a/a.mp4"]


@pytest.mark.parametrize("prompt_toml", [None, 'normal = ["a harbour"]\n[abnormal]\nfight = ["people fighting"]'])
def test_pedestrian_gets_neutral_description_even_with_minimal_prompt_set(tmp_path, prompt_toml):
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4", 16, synthetic_video.create_walker(3, 13, height_fraction=0.5), noise=1
    )
    (tmp_path / "own.toml").write_text(prompt_toml or "")
    summary = scan_archive(tmp_path, prompts=prompt_toml and tmp_path / "own.toml")
    assert not summary.standing_out
    assert summary.incidents[0].description.startswith("a person, ")


@pytest.mark.skipif(not WALKWAY.exists(), reason="needs UCSD Ped1 in ../shared")
def test_real_bicycles_stand_out_despite_repetition_and_dismissed_pedestrians(tmp_path):
    (tmp_path / "archive").mkdir()
    for name in ("train/Train003", "test/Test014", "test/Test015", "test/Test017"):
        shutil.copy(WALKWAY / f"{name}.mp4", tmp_path / "archive")
    before = scan_archive(tmp_path, location="walkway")
    assert {(incident.path[4:7], incident.kind) for incident in before.standing_out} == {
        (video_number, "cycling") for video_number in ("014", "015", "017")
    }
    dismissals = [(incident, "dismissed") for incident in before.incidents if incident.kind == "visit"]
    after = vadscan.rerank(out=tmp_path / "out", verdicts=write_verdict_file(tmp_path / "out", *dismissals))
    assert dismissals
    assert [(incident.path, incident.score) for incident in after.standing_out] == [
        (incident.path, incident.score) for incident in before.standing_out
    ]

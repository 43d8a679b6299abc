"""Which parts of a requested scope were analyzed, and how a scan reports that."""

import json

import numpy as np
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.scans import (
    scan_archive,
)

import vadscan
from vadscan.report.claims import format_headline, list_caveats


def test_headline_names_offline_camera_even_without_footage_in_scope(tmp_path):
    for name, scene in (("gate_20260313", 0), ("gate_20260314", 0), ("yard_20260313", 1)):
        synthetic_video.write_video(tmp_path / "archive" / f"{name}_140000.mp4", 2, scene=scene)
    for since in (None, "2026-03-14"):
        assert format_headline(scan_archive(tmp_path, since=since)).endswith(
            "; no footage from yard since 2026-03-13 14:00"
        )
    result = invoke_cli("scan", tmp_path / "archive", "--out", tmp_path / "new", "--since", "yesterday")
    assert (
        result.returncode,
        "There is no footage of this time; gate and yard seem to have stopped" in result.stdout,
    ) == (
        3,
        True,
    )


def test_headline_gives_no_all_clear_for_mostly_unanalyzed_scope(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "gate_20260314_140000.mp4", 10)
    assert (
        format_headline(scan_archive(tmp_path, since="2026-03-14 14:00", until="2026-03-14 14:00:15"))
        == "Nothing stands out"
    )
    assert format_headline(scan_archive(tmp_path, since="2026-03-14 13:00", until="2026-03-14 14:00:10")).startswith(
        "Most of this time was not seen"
    )


def test_unreadable_file_overlapping_scope_gives_exit_status_3(tmp_path):
    for second in (0, 20):
        synthetic_video.write_video(tmp_path / "archive" / f"gate_20260314_1400{second:02}.mp4", 10)
    (tmp_path / "archive" / "gate_20260314_140010.mp4").write_bytes(b"")
    result = invoke_cli(
        "scan", tmp_path / "archive", "--out", tmp_path / "out", "--since", "2026-03-14 14:00:15", "--json"
    )
    (camera,) = json.loads(result.stdout)["cameras"]
    assert (result.returncode, camera["unreadable_s"], camera["not_recorded_s"]) == (3, 5, 0)


def test_date_only_file_matches_date_scope_and_undated_files_are_listed(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "1" / "2026-03-14" / "7" / "7-video.mp4",
        6,
        synthetic_video.create_walker(1, 5, height_fraction=0.5),
    )
    synthetic_video.write_video(tmp_path / "archive" / "old" / "tape.mp4", 2, scene=1)
    summary = scan_archive(tmp_path, since="2026-03-14", until="2026-03-14")
    assert (summary.visits, summary.incidents[0].started_at) == ({"person": 1}, "2026-03-14")
    assert "Left out of this scope for want of a known time: old/tape.mp4." in list_caveats(summary)
    assert [len(camera.left_out) for camera in vadscan.rerank(out=tmp_path / "out", hours="22-06").cameras] == [1, 1]


def test_freeze_is_reported_only_for_camera_with_sensor_noise(tmp_path):
    for camera, noise in (("noisy", 2), ("smooth", 0)):
        synthetic_video.write_video(
            tmp_path / "archive" / camera / "20260314_140000.mp4",
            20,
            synthetic_video.create_walker(1, 5),
            noise=noise,
            size=(320, 180),
        )
        synthetic_video.write_video(tmp_path / "archive" / camera / "20260314_140020.mp4", 45, size=(320, 180))
    assert [[freeze.duration_s > 40 for freeze in camera.frozen] for camera in scan_archive(tmp_path).cameras] == [
        [True],
        [],
    ]


def test_report_notes_when_changed_settings_require_rescan(scanned_archive):
    def list_rescan_notes():
        return [note for note in vadscan.rerank(out=scanned_archive / "out").notes if "vadscan scan" in note]

    assert not list_rescan_notes()
    (scanned_archive / "out" / "settings.toml").write_text("[cameras.yard]\nignore = [[0, 0, 0.5, 1]]")
    assert ["yard" in note and "gate" not in note for note in list_rescan_notes()] == [True]


def test_coverage_reports_gaps_and_black_frames(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "2026-03-14T14-00-00.mp4",
        20,
        synthetic_video.create_effect(8, 16, np.zeros_like),
        noise=2,
    )
    synthetic_video.write_video(tmp_path / "archive" / "2026-03-14T14-02-00.mp4", 5)
    (camera,) = json.loads(invoke_cli("scan", tmp_path / "archive", "--out", tmp_path / "out", "--json").stdout)[
        "cameras"
    ]
    assert [(gap["started_at"], gap["duration_s"]) for gap in camera["gaps"]] == [("2026-03-14T14:00:20+00:00", 100)]
    assert [(round(interval["offset_s"]), round(interval["duration_s"])) for interval in camera["black"]] == [(8, 8)]

"""Which footage a second scan extracts again."""

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import GATE_DIRECTORY

import vadscan


def test_rescan_processes_only_new_or_changed_files(scanned_archive):
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").new_s == 0
    synthetic_video.write_video(scanned_archive / "archive" / GATE_DIRECTORY / "59.50.mp4", 4)
    synthetic_video.write_video(scanned_archive / "archive" / GATE_DIRECTORY / "59.10.mp4", 6)
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").new_s == pytest.approx(10)
    assert query_database(
        scanned_archive / "out", "select max(offset_s) < 6 from frame_scores where path like '%59.10.mp4'"
    ) == [(1,)]


def test_features_are_retained_until_extracted_with_new_options(scanned_archive):
    def count_samples():
        return dict(
            query_database(
                scanned_archive / "out", "select camera, count(*) from frame_scores join files using (path) group by 1"
            )
        )

    before = count_samples()
    summary = vadscan.scan(
        scanned_archive / "archive", out=scanned_archive / "out", samples_per_second=1, cameras=["YARD"]
    )
    assert summary.new_s == pytest.approx(20)
    assert count_samples() == before | {"yard": pytest.approx(before["yard"] / 2, abs=2)}
    assert vadscan.rerank(out=scanned_archive / "out").sum_coverage("files_not_scanned") == 0
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out", samples_per_second=2).new_s == 0
    assert count_samples() == before


def test_ignore_zone_rescans_its_camera_and_can_be_drawn(scanned_archive):
    (scanned_archive / "out" / "settings.toml").write_text(
        "[cameras.yard]\nignore = [[0, 0, 0.55, 1]]\n[cameras.shed]\nname = 'x'"
    )
    summary = vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out")
    assert summary.new_s == pytest.approx(20)
    assert not [incident for incident in summary.standing_out if incident.camera == "yard"]
    assert "'shed'" in summary.notes[0]
    assert vadscan.draw_zones(scanned_archive / "out")["yard"].read_bytes().startswith(b"\xff\xd8")

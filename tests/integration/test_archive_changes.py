"""Scans of an archive that has grown, moved, been unmounted or lost footage."""

import shutil

import pytest
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.outputs import query_database, read_public_views
from helpers.scans import GATE_DIRECTORY, SPECIAL_CHARACTERS_FILE_NAME

import vadscan


def test_growing_file_is_completed_by_next_scan(tmp_path):
    data = synthetic_video.write_video(tmp_path / "whole.ts", 10, synthetic_video.create_walker(0, 10)).read_bytes()
    (tmp_path / "archive").mkdir()
    for size in (len(data) // 376 * 188, len(data)):
        (tmp_path / "archive" / "a.ts").write_bytes(data[:size])
        summary = vadscan.scan(tmp_path / "archive", out=tmp_path / "out")
    assert (summary.sum_coverage("scanned_s"), summary.problems) == (pytest.approx(10), [])


def test_deleted_footage_retains_incidents_and_clips(scanned_archive):
    clips, media_paths = (
        query_database(scanned_archive / "out", "select * from clips"),
        set((scanned_archive / "out" / "media").iterdir()),
    )
    shutil.rmtree(scanned_archive / "archive" / GATE_DIRECTORY)
    assert not vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").problems
    assert query_database(scanned_archive / "out", "select count(*) from files where status = 'missing'") == [(4,)]
    assert (
        query_database(scanned_archive / "out", "select * from clips"),
        set((scanned_archive / "out" / "media").iterdir()),
    ) == (clips, media_paths)
    summary = vadscan.rerank(out=scanned_archive / "out", location="subway")
    assert "gate" in {incident.camera for incident in summary.standing_out}
    fire_incident = next(incident for incident in summary.incidents if incident.camera == "gate")
    assert (
        "<video"
        in summary.report.read_text().partition(f'id="incident-{fire_incident.rank}"')[2].partition("</article>")[0]
    )


def test_unmounted_archive_fails_without_changing_database(scanned_archive):
    previous_bytes = (scanned_archive / "out" / "vadscan.db").read_bytes()
    (scanned_archive / "archive").rename(scanned_archive / "away")
    (scanned_archive / "archive").mkdir()
    (scanned_archive / "archive" / "NOT MOUNTED").write_text("marker")
    assert_one_line_error(invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out"), "mounted")
    assert (scanned_archive / "out" / "vadscan.db").read_bytes() == previous_bytes


def test_moved_archive_and_renamed_file_are_recognized(scanned_archive):
    shutil.copytree(scanned_archive / "archive", scanned_archive / "moved", copy_function=shutil.copyfile)
    (scanned_archive / "moved" / SPECIAL_CHARACTERS_FILE_NAME).rename(scanned_archive / "moved" / "renamed.mp4")
    assert vadscan.scan(scanned_archive / "moved", out=scanned_archive / "out").new_s == 0
    assert query_database(scanned_archive / "out", "select status, count(*), max(path) from files group by 1") == [
        ("ok", 7, "renamed.mp4")
    ]


@pytest.mark.parametrize("directory", ["other", "archive", f"archive/{GATE_DIRECTORY}"])
def test_different_archive_or_subdirectory_is_rejected(scanned_archive, directory):
    previous_views = read_public_views(scanned_archive / "out")
    if directory != f"archive/{GATE_DIRECTORY}":
        shutil.rmtree(scanned_archive / "archive")
        synthetic_video.write_video(scanned_archive / directory / "shop" / "a.mp4", 2, scene=7)
    assert_one_line_error(invoke_cli("scan", scanned_archive / directory, "--out", scanned_archive / "out"), "archive")
    assert read_public_views(scanned_archive / "out") == previous_views


def test_archive_with_every_file_replaced_is_accepted(scanned_archive):
    shutil.rmtree(scanned_archive / "archive")
    synthetic_video.write_video(scanned_archive / "archive" / "recordings/2026-04-01/10/gate/00.00.mp4", 2)
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").sum_coverage("files_missing") == 7

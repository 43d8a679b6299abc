"""Which files a scan includes, and how it reports those that it cannot read."""

import json
import os
import shutil

import pytest
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.outputs import query_database
from helpers.platforms import linux_only, posix_only
from helpers.scans import (
    SPECIAL_CHARACTERS_FILE_NAME,
)

import vadscan


@posix_only
def test_unreadable_file_is_reported_and_scan_continues(scanned_archive):
    (scanned_archive / "archive" / "broken\x1b[2J.mp4").write_bytes(b"not a video" * 100)
    (scanned_archive / "archive" / "gate.20260314_190520Z.bvr").write_bytes(b"BLUE" * 100)
    (scanned_archive / "archive" / "readme").write_text("hello")
    result = invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out")
    assert result.returncode == 3
    assert "broken\\x1b[2J.mp4 (unreadable): not a video format" in result.stdout
    assert "export the clips as MP4 in Blue Iris" in result.stdout
    assert "1 file not video" in result.stdout
    assert query_database(scanned_archive / "out", "select count(*) from files where status = 'unreadable'") == [(2,)]


def test_archive_of_only_unreadable_files_reports_read_failure(tmp_path):
    (tmp_path / "a.mp4").touch()
    result = invoke_cli("scan", tmp_path, "--out", tmp_path / "out")
    assert (result.returncode, "No footage could be read" in result.stdout) == (3, True)


@linux_only
def test_file_with_non_utf8_name_and_unknown_extension_is_scanned(scanned_archive):
    shutil.copy(
        scanned_archive / "archive" / SPECIAL_CHARACTERS_FILE_NAME,
        os.fsdecode(os.fsencode(scanned_archive / "archive") + b"/caf\xe9.rec"),
    )
    result = invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out", "--json")
    assert json.loads(result.stdout)["new_s"] == pytest.approx(10)
    assert query_database(scanned_archive / "out", "select status from files where path = ?", "caf\\xe9.rec") == [
        ("ok",)
    ]


@pytest.mark.parametrize("output_directory", ["inside/out", "."])
def test_output_directory_is_excluded_from_scan(tmp_path, output_directory):
    synthetic_video.write_video(tmp_path / "a.mp4", 8, synthetic_video.create_fire(3, 5))
    for _ in range(2):
        vadscan.scan(tmp_path, out=tmp_path / output_directory)
    assert list((tmp_path / output_directory / "media").glob("*.mp4"))
    assert query_database(tmp_path / output_directory, "select path from files") == [("a.mp4",)]

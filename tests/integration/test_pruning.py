"""Which results `prune` deletes."""

import os
import time
from pathlib import Path

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import scan_archive

import vadscan


@pytest.mark.parametrize("modified_timestamp", [None, 946_685_100])
def test_prune_retains_new_footage_after_camera_clock_reset(tmp_path, modified_timestamp):
    synthetic_video.write_video(tmp_path / "archive" / "gate_20260314_140000.mp4", 2)
    os.utime(
        synthetic_video.write_video(tmp_path / "archive" / "gate_20000101_000500.mp4", 3),
        (time.time(), modified_timestamp or time.time()),
    )
    scan_archive(tmp_path)
    assert vadscan.prune("30d", tmp_path / "out") == 1
    assert query_database(tmp_path / "out", "select path from files") == [("gate_20000101_000500.mp4",)]


def test_pruning_deletes_old_results_but_no_footage(scanned_archive):
    files, size = (
        set(Path(scanned_archive / "archive").rglob("*")),
        (scanned_archive / "out" / "vadscan.db").stat().st_size,
    )
    assert vadscan.prune("2026-03-15", scanned_archive / "out") == 4
    assert query_database(scanned_archive / "out", "select distinct camera from files order by 1") == [
        ("archive",),
        ("yard",),
    ]
    assert (scanned_archive / "out" / "vadscan.db").stat().st_size < size
    assert set((scanned_archive / "archive").rglob("*")) == files
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").new_s == 0
    assert vadscan.scan(
        scanned_archive / "archive", out=scanned_archive / "out", since="2026-03-01"
    ).new_s == pytest.approx(40)

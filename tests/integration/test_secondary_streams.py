"""A secondary stream is scanned only where the main stream does not cover it."""

import os
import shutil

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import scan_archive

TIMESTAMP = "20260314_140000"


@pytest.mark.parametrize(
    ("main", "secondary"),
    [
        ("recordings/2026-03-14/14/gate/{}.00.mp4", "recordings/2026-03-14/14/gate@sub/{}.00.mp4"),
        ("recordings/2026-03-14/14/gate/{}.00.mp4", "exports/gate_20260314_14{0}00-20260314_14{0}06_abc123.mp4"),
        ("gate/RecM02_20260314_14{0}00_14{0}06_1_2.mp4", "gate/RecS02_20260314_14{0}00_14{0}06_1_2.mp4"),
        ("gate_ch1_main_2026031414{0}00_2026031414{0}06.mp4", "gate_ch1_sub_2026031414{0}00_2026031414{0}06.mp4"),
        ("gate/main/20260314_14{}00.mp4", "gate/sub/20260314_14{}00.mp4"),
    ],
)
def test_secondary_stream_is_skipped_only_where_main_stream_covers_it(tmp_path, main, secondary):
    source = synthetic_video.write_video(tmp_path / "a.mp4", 6, size=(160, 90))
    for name in (*(main.format(minute) for minute in (10, 20)), *(secondary.format(minute) for minute in (10, 20, 30))):
        (tmp_path / "archive" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / "archive" / name)
    (tmp_path / "archive" / main.format(20)).write_bytes(b"")
    summary = scan_archive(tmp_path)
    scanned_paths = {path for (path,) in query_database(tmp_path / "out", "select path from files where status = 'ok'")}
    assert (scanned_paths, summary.passed_over) == (
        {main.format(10), secondary.format(20), secondary.format(30)},
        {"repeated": 1},
    )
    assert [camera.looked_at_s for camera in summary.cameras] == [pytest.approx(18)]


def test_secondary_stream_is_scanned_if_main_stream_is_truncated(tmp_path):
    main = synthetic_video.write_video(tmp_path / "archive" / f"gate_{TIMESTAMP}.mkv", 12, noise=2)
    synthetic_video.write_video(
        tmp_path / "archive" / f"gate_sub_{TIMESTAMP}.mkv", 12, synthetic_video.create_fire(8, 11)
    )
    os.truncate(main, main.stat().st_size // 2)
    summary = scan_archive(tmp_path)
    assert [(incident.camera, incident.peak_path) for incident in summary.standing_out] == [
        ("gate", f"gate_sub_{TIMESTAMP}.mkv")
    ]

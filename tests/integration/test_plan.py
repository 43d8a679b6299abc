"""The dry run: its cameras, start times and time estimate."""

import pytest
from helpers import synthetic_video

import vadscan


def test_dry_run_splits_views_by_scene_and_writes_nothing(tmp_path):
    for name, scene, actor in (
        ("a", 3, synthetic_video.create_walker(-1, 2)),
        ("b", 4, synthetic_video.draw_clock),
        ("c", 3, synthetic_video.create_fire(0, 1)),
    ):
        synthetic_video.write_video(tmp_path / "exports" / f"{name}.mp4", 2, actor, scene=scene, noise=2)
    synthetic_video.write_video(
        tmp_path / "exports" / "d.mp4", 2, synthetic_video.create_effect(0, 9, lambda image: image // 3), scene=4
    )
    plan = vadscan.plan(tmp_path / "exports", out=tmp_path / "out")
    assert [(camera.camera, camera.files, camera.first) for camera in plan.cameras] == [
        ("exports", 2, None),
        ("exports (view 2)", 2, None),
    ]
    assert plan.new_s == pytest.approx(8)
    assert not (tmp_path / "out").exists()


def test_settings_override_layout_name_timezone_and_offset(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "K7~14.03.26~0905.mp4", 2)
    (tmp_path / "settings.toml").write_text(
        "timezone = 'europe/paris'\n[[layouts]]\n"
        r"pattern = '(?P<camera>K\d)~(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)~(?P<hour>\d\d)(?P<minute>\d\d)'"
        "\n[cameras.k7]\nname = 'Küche'\nTimezone = 'Europe/London'\nclock_offset_s = -30\n",
        encoding="utf-16",
    )
    (camera,) = vadscan.plan(tmp_path / "archive", out=tmp_path).cameras
    assert (camera.camera, camera.first) == ("Küche", "2026-03-14T10:04:30+01:00")


def test_time_estimate_is_higher_for_many_short_files_than_for_one_of_equal_duration(tmp_path):
    synthetic_video.write_video(tmp_path / "one" / "a.mp4", 120, size=(96, 54), fps=2)
    for index in range(12):
        synthetic_video.write_video(tmp_path / "many" / f"{index}.mp4", 10, size=(96, 54), fps=2)
    single_file_s, many_files_s = (
        vadscan.plan(tmp_path / directory_name, out=tmp_path / "out", jobs=1).estimate_s[1]
        for directory_name in ("one", "many")
    )
    assert many_files_s > 2 * single_file_s

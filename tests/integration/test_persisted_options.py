"""An output directory persists the options of its last scan."""

from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.outputs import query_database

import vadscan


def test_output_directory_persists_options_and_prompts_until_overridden(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 4, synthetic_video.create_walker(0, 4))
    (tmp_path / "own.toml").write_text('location = "mine"\nnormal = ["a street"]\n[abnormal]\nfire = ["a fire"]')

    def scan_archive(**options):
        summary = vadscan.scan(tmp_path / "archive", out=tmp_path / "out", **options)
        return round(summary.new_s), summary.descriptions.rpartition(" ")[2]

    assert scan_archive(samples_per_second=4, exhaustive=True, prompts=tmp_path / "own.toml") == (4, "(mine)")
    (tmp_path / "own.toml").unlink()
    assert scan_archive() == (0, "(mine)")
    assert vadscan.plan(tmp_path / "archive", out=tmp_path / "out").new_s == 0
    assert invoke_cli("scan", tmp_path / "archive", "--out", tmp_path / "out", "--json").stdout.count('"new_s": 0') == 1
    assert scan_archive(exhaustive=False, location="subway") == (0, "'subway'")
    assert scan_archive(model="default", detector="none") == (0, "'subway'")
    assert query_database(tmp_path / "out", "select count(*) from frame_scores") == [(16,)]

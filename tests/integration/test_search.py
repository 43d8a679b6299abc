"""Which footage a search covers, and how it prints its hits."""

from helpers import synthetic_video
from helpers.command_line import invoke_cli

import vadscan

FIRE_QUERY = "a fire with flames and smoke"


def test_static_scene_is_searchable(tmp_path):
    synthetic_video.write_video(tmp_path / "a" / "gate_20260314_140000.mp4", 30)
    vadscan.scan(tmp_path / "a", out=tmp_path, top=0)
    assert [round(hit.peak_s) for hit in vadscan.search("houses", out=tmp_path, since="2026-03-14 14:00:20")] == [20]


def test_search_applies_scope_and_prints_one_line_per_hit(scanned_archive):
    lines = invoke_cli(
        "search", FIRE_QUERY, "--out", scanned_archive / "out", "--hours", "6-8", "--top", 2
    ).stdout.splitlines()
    assert len(lines) == 2
    assert "yard/05.00.mp4 at 0:0" in lines[0]

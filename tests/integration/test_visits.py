"""Visits across files and scans, and the commands that list them."""

import csv
import json

import pytest
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.scans import (
    scan_archive,
)
from helpers.visit_scenes import create_visitor, rerank_with_settings

import vadscan


def test_visits_command_and_export_list_filtered_visits(week_root):
    output_arguments = ("--out", week_root / "out")
    rerank_with_settings(week_root, "")
    assert invoke_cli("visits", *output_arguments, "--zone", "Middle").stdout.splitlines()[-1] == "6 visits."
    assert (
        invoke_cli("visits", *output_arguments, "--what", "vehicle").stdout
        == "No such visit is known, but not all of this time was seen.\n"
    )
    assert len(json.loads(invoke_cli("visits", *output_arguments, "--since", "2026-03-13", "--json").stdout)) == 3
    invoke_cli("export", *output_arguments, "--visits", week_root / "visits.csv", "--zone", "left", check=True)
    with (week_root / "visits.csv").open(encoding="utf-8-sig") as file:
        assert [row["what"] for row in csv.DictReader(file)] == ["person"] * 7
    assert_one_line_error(invoke_cli("visits", *output_arguments, "--zone", "lawn"), "lawn", "left, middle, sky")
    assert_one_line_error(invoke_cli("visits", *output_arguments, "--what", "ghost"), "ghost", "person", status=2)
    assert "7 visits: 7 by people." in invoke_cli("report", *output_arguments).stdout
    assert "7 visits: 7 by people." in (week_root / "out" / "report.html").read_text().partition("</h1>")[0]


@pytest.mark.parametrize("scan_count", [1, 3])
def test_visit_continues_across_files_jobs_and_scans(tmp_path, scan_count):
    """Jobs end at 14:05 and 14:10, while the visitor stands still."""
    visitor = create_visitor((10, -0.1), (14, 0.5), (350, 0.5), (354, 1.1))
    for index, (start_s, duration_s) in enumerate([(0, 30), (30, 300), (330, 30)]):
        name = f"door_20260309_14{(270 + start_s) // 60:02}{(270 + start_s) % 60:02}.mp4"
        synthetic_video.write_video(
            tmp_path / "archive" / name, duration_s, visitor, start_offset_s=start_s, fps=2, gop=4
        )
        if scan_count == 3 or index == 2:
            scan_archive(tmp_path)
    (visit,) = vadscan.visits(out=tmp_path / "out")
    assert (visit.start_s, visit.end_s) == (pytest.approx(10.5, abs=1.5), pytest.approx(353.5, abs=1.5))

"""Wall-clock times and verdict ranges across timestamp discontinuities."""

import csv

import pytest
from helpers import synthetic_video
from helpers.outputs import read_manifest_sources, read_page_data
from helpers.verdicts import write_verdict_file

import vadscan


@pytest.fixture
def gap_root(tmp_path):
    """An archive whose one file covers 14:00:00 to 14:00:10, then jumps to 15:00:00, with a fire on each side."""
    first_path = synthetic_video.write_video(tmp_path / "first.ts", 10, synthetic_video.create_fire(8, 10))
    second_path = synthetic_video.write_video(
        tmp_path / "second.ts", 10, synthetic_video.create_fire(0, 1.5, x=0.3), first_pts=36_000
    )
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive" / "gate_20260314_140000.ts").write_bytes(first_path.read_bytes() + second_path.read_bytes())
    (tmp_path / "settings.toml").write_text("timezone = 'UTC'")
    return tmp_path


def test_scope_export_and_tables_account_for_discontinuity(gap_root):
    scope_kwargs = {"since": "2026-03-14 14:30", "out": gap_root}
    (incident,) = vadscan.scan(gap_root / "archive", **scope_kwargs).incidents
    assert (incident.started_at, incident.time_is_guess) == ("2026-03-14T15:00:00+00:00", True)
    assert vadscan.search("a fire", **scope_kwargs)[0].start_s == pytest.approx(10)
    vadscan.export_table("scores", gap_root / "scores.csv", **scope_kwargs)
    with (gap_root / "scores.csv").open(encoding="utf-8-sig") as file:
        assert {row["time"][11:18] for row in csv.DictReader(file)} == {"15:00:0"}
    assert vadscan.export_table("incidents", gap_root / "incidents.csv", **scope_kwargs) == 1
    (export_directory,) = vadscan.export(
        out=gap_root, cameras=["gate"], since="2026-03-14 14:00:07", until="2026-03-14 15:00:02"
    )
    assert [(source["from"][11:19], source["to"][11:19]) for source in read_manifest_sources(export_directory)] == [
        ("14:00:07", "14:00:10"),
        ("15:00:00", "15:00:02"),
    ]


def test_verdict_ends_at_discontinuity(gap_root):
    first_incident = min(
        vadscan.scan(gap_root / "archive", out=gap_root).incidents, key=lambda incident: incident.start_s
    )
    verdicts = write_verdict_file(gap_root, (first_incident, "confirmed"))
    verdicts.write_text(verdicts.read_text().replace('"end_s": 10.0', '"end_s": 15.0'))
    incidents = vadscan.rerank(out=gap_root, verdicts=verdicts).incidents
    assert sorted((incident.peak_s > 10, incident.verdict) for incident in incidents) == [
        (False, "confirmed"),
        (True, None),
    ]
    assert [source["end_s"] for source in read_manifest_sources(vadscan.export(confirmed=True, out=gap_root)[0])] == [
        10
    ]


@pytest.mark.parametrize(("second_start", "is_contiguous"), [("140010", True), ("230000", False)])
def test_verdict_extends_into_next_file_only_if_contiguous(tmp_path, second_start, is_contiguous):
    synthetic_video.write_video(
        tmp_path / "archive" / "gate_20260314_140000.mp4", 10, synthetic_video.create_fire(8, 10)
    )
    synthetic_video.write_video(
        tmp_path / "archive" / f"gate_20260314_{second_start}.mp4", 10, synthetic_video.create_fire(0, 2)
    )
    first_incident = next(
        incident for incident in vadscan.scan(tmp_path / "archive", out=tmp_path).incidents if "140000" in incident.path
    )
    incidents = vadscan.rerank(
        out=tmp_path, verdicts=write_verdict_file(tmp_path, (first_incident, "confirmed"))
    ).incidents
    assert sorted(str(incident.verdict) for incident in incidents) == ["None", "confirmed"][is_contiguous:]
    assert len(read_page_data(tmp_path)["verdicts"][0]["spans"]) == 1 + is_contiguous
    assert len(read_manifest_sources(vadscan.export(confirmed=True, out=tmp_path)[0])) == 1 + is_contiguous

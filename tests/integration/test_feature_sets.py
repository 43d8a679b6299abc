"""Stored features survive crashes and option changes, and idle footage needs few rows."""

import shutil

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database, read_public_views
from helpers.stub_workers import InProcessWorkers, make_crash_predicate
from helpers.verdicts import write_verdict_file

import vadscan


@pytest.fixture
def scan_long_file(tmp_path, monkeypatch):
    """A function that scans a file of three segments, with a fire in the second."""
    monkeypatch.setattr("vadscan.archive.probe.SEGMENT_DURATION_S", 10.0)
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 30, synthetic_video.create_fire(13, 16))
    return lambda **options: vadscan.scan(tmp_path / "archive", out=tmp_path, **options)


@pytest.mark.parametrize("changed_options", [{"shortest_event": 0.5}, {"samples_per_second": 1}])
def test_crashed_segment_retains_previous_features_and_is_the_only_one_retried(
    scan_long_file, tmp_path, monkeypatch, changed_options
):
    scan_long_file()
    previous_views = read_public_views(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(
            InProcessWorkers, "should_crash", make_crash_predicate(lambda segment: segment.start_s == pytest.approx(10))
        )
        (problem,) = scan_long_file(**changed_options).problems
    assert "earlier scan stay in use" in problem.detail
    assert read_public_views(tmp_path)[1:] == previous_views[1:]
    summary = scan_long_file()
    assert (summary.new_s, summary.problems, summary.sum_coverage("scanned_s")) == (
        pytest.approx(10),
        [],
        pytest.approx(30),
    )
    assert 13 <= summary.incidents[0].peak_s < 16


def test_first_scan_retains_segments_that_did_not_crash(scan_long_file, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(InProcessWorkers, "should_crash", make_crash_predicate(lambda segment: not segment.start_s))
        assert 13 <= scan_long_file().incidents[0].peak_s < 16
    assert query_database(tmp_path, "select status, duration_s from files") == [("partial", pytest.approx(20))]
    assert scan_long_file().new_s == pytest.approx(10)
    assert query_database(tmp_path, "select status, duration_s from files") == [("ok", pytest.approx(30))]


def test_deleted_footage_stays_in_rankings_and_searches_after_option_change(scanned_archive):
    output_directory = scanned_archive / "out"
    fire_incident = next(
        incident for incident in vadscan.rerank(out=output_directory).incidents if incident.camera == "gate"
    )
    vadscan.rerank(out=output_directory, verdicts=write_verdict_file(output_directory, (fire_incident, "confirmed")))
    shutil.rmtree(scanned_archive / "archive" / "recordings" / "2026-03-14")
    summary = vadscan.scan(scanned_archive / "archive", out=output_directory, samples_per_second=4)
    assert [(incident.camera, incident.kind) for incident in summary.incidents if incident.verdict] == [
        ("gate", "fire or explosion")
    ]
    assert {hit.camera for hit in vadscan.search("a fire", out=output_directory)[:3]} == {"gate", "yard", "archive"}


def test_idle_interval_is_stored_in_few_rows_but_view_lists_every_sample(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4", 200, synthetic_video.create_walker(100, 104), size=(192, 108)
    )
    vadscan.scan(tmp_path / "archive", out=tmp_path)
    offsets_s = np.array(query_database(tmp_path, "select offset_s from frame_scores order by 1")).ravel()
    assert np.abs(np.diff(offsets_s) - 0.5).max() < 0.45
    assert len(offsets_s) == pytest.approx(400, abs=3)
    assert query_database(tmp_path, "select count(*) < 60 from scores") == [(1,)]
    assert query_database(tmp_path, "select length(records) < 3000 from span_data where runs is not null") == [(1,)]
    assert vadscan.export_table("scores", tmp_path / "scores.csv", out=tmp_path) == len(offsets_s)

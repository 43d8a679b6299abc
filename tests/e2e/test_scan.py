"""Scans with the real models, or with real worker processes."""

import shutil

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database, read_public_views
from helpers.scans import (
    GATE_DIRECTORY,
    SPECIAL_CHARACTERS_FILE_NAME,
)

import vadscan


def test_new_feature_set_version_replaces_only_that_set_and_records_precision(
    scanned_archive, monkeypatch, in_process_workers
):
    versions = vadscan.extraction.jobs.get_feature_set_versions()
    monkeypatch.setattr("vadscan.extraction.jobs.get_feature_set_versions", lambda: versions | {"views": 99})
    shutil.rmtree(scanned_archive / "archive" / "recordings" / "2026-03-14")
    previous_views = read_public_views(scanned_archive / "out")
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").new_s == pytest.approx(30)
    assert read_public_views(scanned_archive / "out")[1:] == previous_views[1:]
    count_query = "select name, version, count(*) from extractions join channels c on c.id = channel_id"
    count_query += " where name not in ('second look', 'sound') group by 1, 2"
    expected = {(name, version, 4 if name == "views" else 7) for name, version in versions.items()}
    assert set(query_database(scanned_archive / "out", count_query)) == {*expected, ("views", 99, 3)}
    assert query_database(scanned_archive / "out", "select distinct precision from progress") == [("int8",)]


def test_fires_rank_first_with_fire_reason(scanned_archive):
    top_clips = query_database(scanned_archive / "out", "select camera, reason from clips where rank <= 3")
    assert sorted(camera for camera, _ in top_clips) == ["archive", "gate", "yard"]
    assert all(reason.startswith("fire or explosion: ") for _, reason in top_clips)


def test_public_views_contain_files_scores_and_clips(scanned_archive):
    output_directory = scanned_archive / "out"
    assert query_database(
        output_directory, "select path, camera, status, detail, started_at, duration_s from files order by path"
    )[:2] == [
        (SPECIAL_CHARACTERS_FILE_NAME, "archive", "ok", None, None, pytest.approx(10)),
        (f"{GATE_DIRECTORY}/59.10.mp4", "gate", "ok", None, "2026-03-14T23:59:10+00:00", pytest.approx(10)),
    ]
    assert query_database(output_directory, "select count(distinct path), min(idle), max(idle) from frame_scores") == [
        (7, 0, 1)
    ]
    scores = query_database(output_directory, "select score from clips order by rank")
    assert scores == sorted(scores, reverse=True)
    assert (
        query_database(output_directory, "select count(*) from adaptation where camera = 'gate' and bias != 0")[0][0]
        > 100
    )


def test_event_spanning_two_files_is_one_incident(scanned_archive):
    ((path, start_s, end_s),) = query_database(
        scanned_archive / "out", "select path, start_s, end_s from clips where camera = 'gate' and reason like 'fire%'"
    )
    assert path == f"{GATE_DIRECTORY}/59.20.mp4"
    assert 4 < start_s < 8
    assert 13 < end_s < 18


def test_results_are_independent_of_worker_count(stub_models_in_every_process, scanned_archive, tmp_path):
    vadscan.scan(scanned_archive / "archive", out=tmp_path / "parallel", jobs=2)
    assert read_public_views(tmp_path / "parallel") == read_public_views(scanned_archive / "out")


def test_split_files_score_like_single_file(tmp_path, stub_verification_model):
    actors, scores = (synthetic_video.create_walker(2, 12), synthetic_video.create_fire(18, 22)), []
    synthetic_video.write_video(tmp_path / "long" / "2026-03-14T14-00-00.mp4", 30, *actors)
    for start_s in (0, 10, 20):
        synthetic_video.write_video(
            tmp_path / "short" / f"2026-03-14T14-00-{start_s:02}.mp4", 10, *actors, start_offset_s=start_s
        )
    for name in ("long", "short"):
        vadscan.scan(tmp_path / name, out=tmp_path / f"{name}-out")
        rows = query_database(
            tmp_path / f"{name}-out", "select offset_s + substr(path, 18, 2), score from frame_scores order by 1"
        )
        scores.append(np.interp(np.arange(30), *zip(*rows, strict=True)))
    assert np.abs(scores[0] - scores[1]).max() < 0.75  # In z-score units; the videos are encoded separately.


def test_paper_method_uses_paper_prompts_and_scores_from_0_to_1(scanned_archive, in_process_workers):
    summary = vadscan.rerank(out=scanned_archive / "out", method="paper")
    ((min_score, max_score),) = query_database(
        scanned_archive / "out", "select min(score), max(score) from frame_scores"
    )
    assert (summary.descriptions, summary.incidents[0].kind) == ("the built-in list 'paper'", "abnormal event")
    assert 0 <= min_score < max_score <= 1
    assert vadscan.rerank(out=scanned_archive / "out").method == "paper"

"""Incremental ranking processes only new or changed footage."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import (
    scan_archive,
)
from helpers.verdicts import write_verdict_file

import vadscan
from vadscan.events import rules as rules_module
from vadscan.scoring import cache as score_cache
from vadscan.scoring.methods import Scorer

SCORES_SQL = "select * from frame_scores where path not like '%0313%' order by 1, 2"


def write_day(root, day, *actors, time_of_day="120000"):
    synthetic_video.write_video(
        root / "archive" / f"gate_202603{day}_{time_of_day}.mp4", 8, *actors, noise=1, fps=5, gop=10
    )


def scan_three_days(root):
    write_day(root, 10, synthetic_video.create_walker(1, 7))
    write_day(root, 11, synthetic_video.create_fire(3, 6))
    write_day(root, 12, synthetic_video.create_walker(1, 7, y=0.7))
    scan_archive(root)


@pytest.fixture
def scored_days(shared_scans, monkeypatch):
    """Scan three days, and return a list that records the day of each partition scored afterward."""
    monkeypatch.setattr(score_cache, "MIN_STABLE_DURATION_S", 13)
    shared_scans.copy(scan_three_days)
    days, score_partition = [], Scorer.score_partition
    monkeypatch.setattr(
        Scorer,
        "score_partition",
        lambda scorer, partition: days.append(partition.videos[0].name[11:13]) or score_partition(scorer, partition),
    )
    return days


def track_score_writes(output_directory):
    with closing(sqlite3.connect(output_directory / "vadscan.db")) as db:
        db.executescript("create table writes (video_id)")
        for action, row_alias in (("insert", "new"), ("delete", "old"), ("update", "new")):
            insert_sql = f"insert into writes values ({row_alias}.video_id)"
            db.executescript(f"create trigger on_{action} after {action} on scores begin {insert_sql}; end")
    return lambda: {
        row[0]
        for row in query_database(
            output_directory, "select substr(path, 12, 2) from writes join videos on id = video_id"
        )
    }


def test_only_new_day_is_scored_and_written_and_older_incidents_remain(tmp_path, scored_days):
    expected_scores, get_written_days = (
        query_database(tmp_path / "out", SCORES_SQL),
        track_score_writes(tmp_path / "out"),
    )
    write_day(tmp_path, 13, synthetic_video.create_walker(1, 7))
    assert [incident.path[11:13] for incident in scan_archive(tmp_path).standing_out] == ["11"]
    vadscan.rerank(out=tmp_path / "out")
    vadscan.rerank(out=tmp_path / "out", since="2026-03-12")
    assert (scored_days, get_written_days(), query_database(tmp_path / "out", SCORES_SQL)) == (
        ["13"],
        {"13"},
        expected_scores,
    )


def test_dismissal_and_pruning_reuse_scores_but_new_prompts_rescore(tmp_path, scored_days):
    output_directory, get_written_days = tmp_path / "out", track_score_writes(tmp_path / "out")
    (fire,) = vadscan.rerank(out=output_directory).standing_out
    assert not vadscan.rerank(
        out=output_directory, verdicts=write_verdict_file(output_directory, (fire, "dismissed"))
    ).standing_out
    assert (scored_days, get_written_days()) == ([], {"11"})
    assert vadscan.prune("2026-03-11", output_directory) == 1
    assert (
        scored_days,
        query_database(output_directory, "select distinct substr(path, 12, 2) from frame_scores order by 1"),
    ) == (
        [],
        [("11",), ("12",)],
    )
    vadscan.rerank(out=output_directory, location="house")
    assert scored_days == ["11", "12"]


def test_day_outside_previous_scope_is_verified_when_scope_widens(tmp_path, scored_days):
    assert not vadscan.rerank(out=tmp_path / "out", location="house", since="2026-03-12").standing_out
    scored_days.clear()
    assert [incident.path[11:13] for incident in vadscan.rerank(out=tmp_path / "out").standing_out] == ["11"]
    assert scored_days == ["10", "11"]


def test_database_is_unlocked_during_scoring_and_visit_building(tmp_path, scored_days, monkeypatch):
    called_names = []

    def wrap_with_lock_check(function):
        def check_lock_and_call(*args):
            with closing(sqlite3.connect(tmp_path / "out" / "vadscan.db", timeout=0)) as db:
                db.execute("begin exclusive")
            called_names.append(function.__name__)
            return function(*args)

        return check_lock_and_call

    for module, name in (
        (score_cache.activity_bins, "compute_partition_activity"),
        (vadscan.tracking.visit_builder, "extend_stationary_tracks"),
        (vadscan.ranking.ranker, "build_incident"),
    ):
        monkeypatch.setattr(module, name, wrap_with_lock_check(getattr(module, name)))
    write_day(tmp_path, 13, synthetic_video.create_walker(1, 7))
    scan_archive(tmp_path)
    assert set(called_names) == {"compute_partition_activity", "extend_stationary_tracks", "build_incident"}


def test_incident_across_midnight_is_listed_once(tmp_path):
    for name, start_offset_s in (("20260314_235950", 0), ("20260315_000000", 10)):
        synthetic_video.write_video(
            tmp_path / "archive" / f"gate_{name}.mp4",
            10,
            synthetic_video.create_fire(7, 14),
            start_offset_s=start_offset_s,
        )
    (incident,) = scan_archive(tmp_path).standing_out
    assert (incident.start_s < 8, incident.end_s > 13) == (True, True)


def test_visits_do_not_depend_on_video_batch_size(tmp_path, monkeypatch):
    for start_offset_s in range(0, 40, 5):
        synthetic_video.write_video(
            tmp_path / "archive" / f"gate_20260314_1200{start_offset_s:02}.mp4",
            5,
            synthetic_video.create_walker(3, 24),
            synthetic_video.create_walker(29, 38),
            start_offset_s=start_offset_s,
        )
    results = []
    for batch_size in (1000, 2):
        monkeypatch.setattr("vadscan.tracking.visit_builder.VIDEO_BATCH_SIZE", batch_size)
        vadscan.scan(tmp_path / "archive", out=tmp_path / str(batch_size), top=0)
        results.append(
            query_database(tmp_path / str(batch_size), "select path, start_s, end_s, what from visits order by 1")
        )
    assert results[0] == results[1]
    assert np.shape(results[0]) == (2, 4)


def test_incident_across_partition_boundary_is_listed_once_and_keeps_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("vadscan.scoring.partitions.MAX_SAMPLE_COUNT", 30)
    for start_offset_s in (0, 20):
        synthetic_video.write_video(
            tmp_path / "archive" / f"gate_20260314_1200{start_offset_s:02}.mp4",
            20,
            synthetic_video.create_fire(14, 27),
            start_offset_s=start_offset_s,
        )
    (incident,) = scan_archive(tmp_path).standing_out
    assert query_database(tmp_path / "out", "select count(*) from chapters") == [(2,)]
    assert (incident.start_s < 15, incident.end_s > 25, len(incident.segments)) == (True, True, 2)
    summary = vadscan.rerank(
        out=tmp_path / "out", verdicts=write_verdict_file(tmp_path / "out", (incident, "confirmed"))
    )
    assert [(reranked.id, reranked.verdict) for reranked in summary.standing_out] == [(incident.id, "confirmed")]


def test_visit_matching_no_rule_is_rechecked_only_when_rules_change(tmp_path, scored_days, monkeypatch):
    checked_days, match_rule = [], rules_module.match_rule
    monkeypatch.setattr(
        rules_module, "match_rule", lambda *args: checked_days.append(args[1].path[11:13]) or match_rule(*args)
    )

    def scan_with_zone(zone_top):
        zone_toml = f"[cameras.gate.zones]\npath = [0, {zone_top}, 1, {zone_top + 0.15}]\n"
        (tmp_path / "out" / "settings.toml").write_text(
            f'{zone_toml}[[rules]]\nname = "In"\nwhat = "person"\nzone = "path"'
        )
        checked_days.clear()
        return sorted(
            incident.path[11:13] for incident in scan_archive(tmp_path).standing_out if incident.kind == "In"
        ), sorted(checked_days)

    assert scan_with_zone(0.6) == (["12"], ["10", "12"])
    write_day(tmp_path, 13, synthetic_video.create_walker(1, 7))
    assert scan_with_zone(0.6) == (["12"], ["12", "13"])
    assert scan_with_zone(0.8) == (["10", "13"], ["10", "12", "13"])

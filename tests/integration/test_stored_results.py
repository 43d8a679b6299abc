"""Commands that read results refresh a stale or narrower ranking, or report its limitations."""

import json
import time
from datetime import UTC, datetime

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import (
    scan_archive,
)

import vadscan
from vadscan import pipeline
from vadscan.ranking import ranker
from vadscan.report.claims import format_headline
from vadscan.scoring import cache as score_cache
from vadscan.utils import output_layout

FIRE_FILE = "gate_20260314_140000.mp4"
FIRE_SCOPE = {"since": "2026-03-14 14:00:00", "until": "2026-03-14 14:00:10", "cameras": ["gate"]}


class SimulatedKill(BaseException):
    pass


def raise_simulated_kill(*_, **__):
    raise SimulatedKill


def write_fire_video(root_directory):
    synthetic_video.write_video(
        root_directory / "archive" / FIRE_FILE,
        10,
        synthetic_video.create_fire(3, 7),
        synthetic_video.create_walker(1, 9, height_fraction=0.5),
        fps=5,
    )


def get_digest(root_directory, **options):
    return vadscan.digest(out=root_directory / "out", **options)


def scan_idle_cameras(root):
    synthetic_video.write_video(root / "archive" / "gate_20260314_135956.mp4", 4, fps=5)
    synthetic_video.write_video(root / "archive" / "yard_20260314_140000.mp4", 4, scene=1, fps=5)
    scan_archive(root)


def scan_idle_cameras_and_fire(root):
    scan_idle_cameras(root)
    write_fire_video(root)
    scan_archive(root)


@pytest.fixture
def root_directory(shared_scans):
    """A directory with an archive that has no incidents, and its scan output."""
    return shared_scans.copy(scan_idle_cameras)


def test_current_ranking_is_read_without_lock(root_directory):
    with output_layout.lock_output_directory(root_directory / "out"):
        digest = get_digest(root_directory)
    assert (digest.subject, digest.who_came) == ("archive: Nothing stands out", "Nobody came.")


@pytest.mark.parametrize("stage", ["build_visits", "rank_incidents", "write_report"])
def test_readers_complete_stages_of_killed_scan_and_digest_reports_unfinished_scan(root_directory, stage):
    write_fire_video(root_directory)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(pipeline, stage, raise_simulated_kill)
        scan_archive(root_directory)
    assert "person" in {visit.what for visit in vadscan.visits(out=root_directory / "out")}
    digest = get_digest(root_directory, **FIRE_SCOPE)
    assert digest.subject == "archive: The last scan has not finished; 1 incident stands out"
    assert not any("out of date" in caveat for caveat in digest.caveats), digest.caveats
    assert FIRE_FILE in (root_directory / "out" / "report.html").read_text()
    scan_archive(root_directory)
    assert get_digest(root_directory, **FIRE_SCOPE).subject == "archive: 1 incident stands out"


def test_digest_reports_stale_ranking_when_lock_prevents_refresh(root_directory):
    (root_directory / "out" / "settings.toml").write_text("open = '08:00-09:00'")
    with output_layout.lock_output_directory(root_directory / "out"):
        digest = get_digest(root_directory)
    assert digest.subject == "archive: The ranking may be out of date; incidents may have been missed"
    assert ("Nobody came" in digest.who_came, "another vadscan" in digest.caveats[0]) == (False, True)


def test_scores_left_by_killed_ranking_are_recomputed_before_export(shared_scans):
    root_directory = shared_scans.copy(scan_idle_cameras_and_fire)
    expected = query_database(root_directory / "out", "select * from frame_scores")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(ranker, "list_incidents", raise_simulated_kill)
        vadscan.rerank(out=root_directory / "out", method="novelty")
    assert query_database(root_directory / "out", "select * from frame_scores") != expected
    vadscan.export_table("scores", root_directory / "scores.csv", out=root_directory / "out")
    assert query_database(root_directory / "out", "select * from frame_scores") == expected


def test_digest_uses_modified_settings_and_prompt_set(shared_scans):
    root_directory = shared_scans.copy(scan_idle_cameras_and_fire)
    (root_directory / "out" / "settings.toml").write_text("open = '08:00-09:00'\n[cameras.gate]\nname = 'Front'")
    assert {incident.camera for incident in get_digest(root_directory, cameras=["front"]).outside_hours} == {"Front"}
    (root_directory / "out" / "prompts.toml").write_text(
        'normal = ["a street"]\n[abnormal]\nblaze = ["flames", "a big fire"]'
    )
    assert [incident.kind for incident in get_digest(root_directory).stood_out] == ["blaze"]


@pytest.mark.parametrize("narrow_scope", [{"cameras": ["yard"]}, {"until": "2026-03-14 13:59:59"}, {"hours": "13-14"}])
def test_tables_and_evaluation_are_not_truncated_by_narrow_ranking_scope(shared_scans, narrow_scope):
    root_directory = shared_scans.copy(scan_idle_cameras_and_fire)
    (root_directory / "labels.csv").write_text(f"video,start_s,end_s\n{FIRE_FILE},3,7")
    assert not vadscan.rerank(out=root_directory / "out", **narrow_scope).standing_out
    assert vadscan.evaluate(root_directory / "labels.csv", root_directory / "out").found == 1
    vadscan.rerank(out=root_directory / "out", **narrow_scope)
    vadscan.export_table("incidents", root_directory / "incidents.json", out=root_directory / "out")
    assert json.loads((root_directory / "incidents.json").read_text())[0]["kind"] == "fire or explosion"


def test_truncated_ranking_is_recomputed_for_earlier_scope(root_directory, monkeypatch):
    monkeypatch.setattr("vadscan.events.visits.MAX_EVENT_COUNT", 1)
    for day in (15, 16):
        synthetic_video.write_video(
            root_directory / "archive" / f"gate_202603{day}_140000.mp4",
            10,
            synthetic_video.create_walker(1, 9, height_fraction=0.5),
            fps=5,
        )
    (root_directory / "out" / "settings.toml").write_text("open = '08:00-09:00'")
    assert [incident.started_at[:10] for incident in scan_archive(root_directory).standing_out] == ["2026-03-16"]
    assert [incident.started_at[:10] for incident in get_digest(root_directory, until="2026-03-15").outside_hours] == [
        "2026-03-15"
    ]


def test_digest_lists_incident_that_overlaps_scope_but_peaks_before_it(root_directory):
    write_fire_video(root_directory)
    (fire_incident,) = scan_archive(root_directory).standing_out
    assert fire_incident.peak_s < 7.5 < fire_incident.end_s
    assert get_digest(root_directory, since="2026-03-14 14:00:07.5", until="2026-03-14 14:00:10").stood_out == [
        fire_incident
    ]


@pytest.mark.parametrize("is_marked_missing", [False, True])
def test_failed_verification_is_reported_and_retried_when_footage_is_restored(
    root_directory, monkeypatch, is_marked_missing
):
    monkeypatch.setattr(score_cache, "MIN_STABLE_DURATION_S", 1)
    write_fire_video(root_directory)
    scan_archive(root_directory, until="2026-03-14 14:00:00.2")
    (root_directory / "archive" / FIRE_FILE).rename(root_directory / "away.mp4")
    if is_marked_missing:
        assert "fire or explosion: looks like" not in scan_archive(root_directory).incidents[0].reason
        assert (
            get_digest(root_directory, **FIRE_SCOPE)
            .caveats[0]
            .startswith("1 file left the archive before verification")
        )
    else:
        headline = format_headline(vadscan.rerank(out=root_directory / "out"))
        assert headline == "Verification failed; incidents may have been missed"
    (root_directory / "away.mp4").rename(root_directory / "archive" / FIRE_FILE)
    summary = scan_archive(root_directory)
    assert (summary.incidents[0].reason.startswith("fire or explosion: looks like"), summary.failures) == (True, [])


def test_prune_retains_other_incidents_when_reranking_fails(shared_scans):
    root_directory = shared_scans.copy(scan_idle_cameras_and_fire)
    (root_directory / "out" / "prompts.toml").write_text('normal = ["a street"')
    assert vadscan.prune("2020-01-01", root_directory / "out") == 0
    with pytest.raises(vadscan.VadscanError, match=r"1 file were forgotten, but .*prompts\.toml"):
        vadscan.prune("2026-03-14 14:00:01", root_directory / "out")
    (root_directory / "out" / "prompts.toml").unlink()
    assert [incident.kind for incident in get_digest(root_directory).stood_out] == ["fire or explosion"]


def test_digest_after_failed_scan_reports_cause(root_directory):
    (root_directory / "archive").rename(root_directory / "unmounted")
    with pytest.raises(vadscan.VadscanError):
        scan_archive(root_directory)
    digest = get_digest(root_directory)
    assert digest.subject == "archive: The last scan failed; incidents may have been missed"
    assert (str(root_directory / "archive") in digest.caveats[0], "Nobody came" in digest.who_came) == (True, False)


@pytest.mark.parametrize("name", ["settings.toml", "vadscan.db"])
def test_failure_digest_is_written_when_output_is_unreadable(root_directory, name):
    (root_directory / "out" / name).write_text("damaged [" * 20)
    with pytest.raises(vadscan.VadscanError):
        scan_archive(root_directory)
    with pytest.raises(vadscan.VadscanError, match=name):
        get_digest(root_directory, to=root_directory / "digest.txt")
    subject, *lines = (root_directory / "digest.txt").read_text().splitlines()
    assert subject == "out: The last scan failed; the footage was not checked"
    assert any(name in line for line in lines)


def test_time_since_last_scan_is_reported_as_unscanned_not_as_camera_outage(tmp_path, monkeypatch):
    start_timestamp = int(time.time()) - 12
    name = f"gate_{datetime.fromtimestamp(start_timestamp, UTC):%Y%m%d_%H%M%S}.mp4"
    synthetic_video.write_video(tmp_path / "archive" / name, 10, fps=5)
    scan_archive(tmp_path)
    since = datetime.fromtimestamp(start_timestamp, UTC).isoformat()
    assert get_digest(tmp_path, since=since).who_came.startswith("Nobody came")
    monkeypatch.setattr("vadscan.report.summary.time.time", lambda: start_timestamp + 86_400)
    digest = get_digest(tmp_path, since=since)
    assert (digest.who_came, digest.silent_cameras) == ("Nobody was seen in the footage that there is.", [])
    assert "(not scanned yet, or pruned) for 24.0 h" in " ".join(digest.caveats)


def test_gaps_of_motion_triggered_camera_are_reported_as_caveats(tmp_path):
    for hour in range(10, 15):
        synthetic_video.write_video(
            tmp_path / "archive" / f"gate_20260314_{hour}0000.mp4", 4, synthetic_video.create_speck(1, 3, 12), fps=5
        )
    assert scan_archive(tmp_path).cameras[0].records_on_motion
    digest = get_digest(tmp_path)
    assert digest.subject == "archive: No incident was found in the 20 s that was seen"
    assert ("Nobody came" in digest.who_came, "could hide an outage" in digest.caveats[0]) == (False, True)
    assert vadscan.visits(out=tmp_path / "out", what="vehicle").caveats == digest.caveats[:1]

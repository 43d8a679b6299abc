"""Repetition never suppresses an alarm, but a dismissal does. A reviewed incident keeps its id, kind and grade."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import (
    scan_archive,
)
from helpers.stub_event_detector import register_stub_detector
from helpers.verdicts import write_verdict_file

import vadscan
from vadscan.events import audio, schedules
from vadscan.scoring import baseline
from vadscan.scoring.explanations import Explanation
from vadscan.scoring.peaks import STRONG_RANK_SCORE
from vadscan.verification.zero_shot import ZeroShotClassifier

VISITOR = synthetic_video.create_walker(1, 4.5, height_fraction=0.5)


def draw_fall(image, time_s, x=0.5):
    if time_s >= 1:
        position = min(x, (time_s - 1.5) / 6)
        synthetic_video.draw_person(image, position, 0.9, 0.5, stride=40 * position, is_lying=time_s >= 7)


def write_day(root, day, *actors, time="140000", duration_s=12, **options):
    path = root / "archive" / f"gate_202603{day:02}_{time}.mp4"
    synthetic_video.write_video(path, duration_s, *actors, fps=5, gop=10, noise=1 + day / 100, **options)


def list_incidents_within(summary, reviewed):
    return [
        (incident.id, incident.kind, incident.grade, incident.verdict)
        for incident in summary.incidents
        if incident.path == reviewed.path and reviewed.start_s <= incident.peak_s <= reviewed.end_s
    ]


def apply_verdict(root, incident, verdict):
    return vadscan.rerank(out=root / "out", verdicts=write_verdict_file(root / "out", (incident, verdict)))


def list_alarms(summary):
    return sorted((int(incident.path[11:13]), incident.kind) for incident in summary.standing_out)


EVENTS = {
    "fire or explosion": {"actors": [synthetic_video.create_fire(3, 5)], "duration_s": 7},
    "person lying": {"actors": [draw_fall], "duration_s": 24},
    "sudden noise": {"actors": [], "sound": "aac", "burst_times_s": [6]},
}


def write_event(root, day, kind):
    options = dict(EVENTS[kind])
    write_day(root, day, *options.pop("actors"), **options)


@pytest.mark.parametrize("kind", EVENTS)
def test_event_repeated_on_six_days_stands_out_each_time(tmp_path, kind):
    for day in range(1, 7):
        write_event(tmp_path, day, kind)
    assert list_alarms(scan_archive(tmp_path, top=0)) == [(day, kind) for day in range(1, 7)]


def test_alarms_do_not_exhaust_the_verification_budget(tmp_path):
    fires = [synthetic_video.create_fire(start_s, start_s + 2) for start_s in range(5, 300, 20)]
    write_day(tmp_path, 1, *fires, duration_s=300, size=(128, 72))
    assert sorted(incident.peak_s // 20 for incident in scan_archive(tmp_path, top=0).standing_out) == list(range(15))
    count_sql = "select count(*) from span_data where records = x''"
    initial_rows = query_database(tmp_path / "out", count_sql)
    vadscan.rerank(out=tmp_path / "out", top=0)
    assert query_database(tmp_path / "out", count_sql) == initial_rows


@pytest.mark.parametrize("kind", EVENTS)
def test_dismissal_suppresses_later_repeats_and_its_footage_is_not_relisted(tmp_path, kind):
    write_event(tmp_path, 1, kind)
    (dismissed,) = scan_archive(tmp_path).standing_out
    apply_verdict(tmp_path, dismissed, "dismissed")
    for day in (2, 3):
        write_event(tmp_path, day, kind)
        summary = scan_archive(tmp_path, top=0)
        assert list_alarms(summary) == []
        assert list_incidents_within(summary, dismissed) == [(dismissed.id, kind, "faint", "dismissed")]


def test_dismissed_noise_does_not_suppress_much_louder_noise(tmp_path, monkeypatch):
    write_event(tmp_path, 1, "sudden noise")
    (dismissed,) = scan_archive(tmp_path).standing_out
    apply_verdict(tmp_path, dismissed, "dismissed")
    write_event(tmp_path, 2, "sudden noise")
    detect_audio_events = audio.detect_audio_events

    def detect_with_louder_last(*arguments):
        first, last = detect_audio_events(*arguments)
        return [first, replace(last, level=last.level + 10)]

    monkeypatch.setattr(audio, "detect_audio_events", detect_with_louder_last)
    assert list_alarms(scan_archive(tmp_path)) == [(2, "sudden noise")]


def test_dismissing_visit_outside_opening_hours_suppresses_no_other(tmp_path):
    for day in (1, 2):
        write_day(tmp_path, day, VISITOR)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "settings.toml").write_text("open = '08:00-09:00'")
    first_incident = min(scan_archive(tmp_path).standing_out, key=lambda incident: incident.path)
    assert list_alarms(apply_verdict(tmp_path, first_incident, "dismissed")) == [(2, schedules.OUTSIDE_OPENING_HOURS)]


def stub_verified_fall(monkeypatch):
    """Add a verified fall to each ranking, so that the incident has a different trigger and kind."""
    explanation = Explanation("description", "fall or collapse", "looks like a fall", None)
    register_stub_detector(monkeypatch, 9, explanation, rank_score=STRONG_RANK_SCORE)


@pytest.mark.parametrize("verdict", ["confirmed", "dismissed"])
@pytest.mark.parametrize("is_verified_first", [False, True])
def test_reviewed_incident_is_preserved_when_its_detector_changes(tmp_path, verdict, is_verified_first):
    write_event(tmp_path, 1, "person lying")
    summaries = []
    for is_verified in (is_verified_first, not is_verified_first):
        with pytest.MonkeyPatch.context() as patch:
            if is_verified:
                stub_verified_fall(patch)
            if not summaries:
                (reviewed,) = scan_archive(tmp_path).standing_out
            summaries.append(
                apply_verdict(tmp_path, reviewed, verdict) if not summaries else vadscan.rerank(out=tmp_path / "out")
            )
    for summary in summaries:
        expected_grade = reviewed.grade if verdict == "confirmed" else "faint"
        assert list_incidents_within(summary, reviewed) == [(reviewed.id, reviewed.kind, expected_grade, verdict)]


@pytest.mark.parametrize("options", [{"method": "novelty"}, {"prompts": "flood.toml"}, {"samples_per_second": 1}])
def test_confirmed_incident_keeps_id_grade_and_kind_under_other_options(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flood.toml").write_text('normal = ["a street"]\n[abnormal]\nflood = ["a flooded floor"]')
    write_day(tmp_path, 1, synthetic_video.create_fire(3, 7), synthetic_video.create_walker(12, 24), duration_s=26)
    (fire,) = scan_archive(tmp_path).standing_out
    apply_verdict(tmp_path, fire, "confirmed")
    (confirmed,) = [incident for incident in scan_archive(tmp_path, **options).incidents if incident.verdict]
    assert (confirmed.id, confirmed.grade, confirmed.kind) == (fire.id, "strong", "fire or explosion")


def test_dismissing_incident_keeps_simultaneous_event_of_another_kind(tmp_path):
    write_day(tmp_path, 1, synthetic_video.create_fire(3, 9), sound="aac", burst_times_s=[6])
    fire = next(incident for incident in scan_archive(tmp_path).standing_out if incident.kind == "fire or explosion")
    assert list_alarms(apply_verdict(tmp_path, fire, "dismissed")) == [(1, "sudden noise")]


def test_recurring_night_visitor_does_not_remove_quiet_hours(tmp_path):
    for day in range(2, 9):
        write_day(tmp_path, day, VISITOR, duration_s=5, time="100000")
    for day in (3, 4, 7):
        write_day(tmp_path, day, VISITOR, duration_s=5, time="031000")
    assert list_alarms(scan_archive(tmp_path, top=0)) == [(day, schedules.QUIET_HOURS) for day in (3, 4, 7)]


def test_confirmed_night_visits_do_not_remove_quiet_hours(tmp_path):
    for day in range(2, 6):
        write_day(tmp_path, day, VISITOR, duration_s=5, time="100000")
    for day in range(2, 6):
        write_day(tmp_path, day, VISITOR, duration_s=5, time="031000")
        (latest,) = [incident for incident in scan_archive(tmp_path).standing_out if not incident.verdict]
        assert (int(latest.path[11:13]), latest.kind) == (day, schedules.QUIET_HOURS)
        apply_verdict(tmp_path, latest, "confirmed")


def test_summary_notes_a_raised_margin_threshold(tmp_path, monkeypatch):
    monkeypatch.setattr(
        ZeroShotClassifier,
        "compute_margins",
        lambda classifier, *_: np.where(np.unique(classifier.kind_indexes), -1, 1.3),
    )
    monkeypatch.setattr(baseline, "MIN_BASELINE_FOOTAGE_S", 10)
    write_day(tmp_path, 1, synthetic_video.create_walker(0, 12))
    summary = scan_archive(tmp_path)
    assert (summary.standing_out, sum("needs stronger evidence" in note for note in summary.notes)) == ([], 1)

"""Rules, opening hours and quiet hours turn visits into incidents."""

import pytest
from helpers.verdicts import write_verdict_file
from helpers.visit_scenes import filter_incidents, rerank_with_settings

import vadscan


def test_visit_in_quiet_hours_is_reported_in_full_even_after_pruning(week_root):
    for _ in range(2):
        (incident,) = filter_incidents(vadscan.rerank(out=week_root / "out"), "quiet hours")
        assert incident.description == "a person at 03:10; this camera usually sees nobody from 11:30 to 09:00"
        assert (incident.start_s < 3, incident.end_s > 27) == (True, True)
        vadscan.prune("2026-03-13", week_root / "out")
    assert len(vadscan.visits(out=week_root / "out")) == 3


def test_report_notes_insufficient_history_for_quiet_hours(scanned_archive):
    assert "Quiet hours are not known yet for gate and yard" in (scanned_archive / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("rule", "expected_days"),
    [
        ("", [9, 10, 11, 12, 13, 13, 14]),
        ("what = 'vehicle'", []),
        ("zone = 'sky'", []),
        ("crosses = 'middle'\ndays = 'Thu-Sat'", [12, 13, 14]),
        ("camera = 'DOOR'\nzone = 'left'\nlonger_than = '15s'", [13]),
        ("longer_than = '1 min'", []),
        ("days = 'Thu'\nhours = '22:00-06:00'", [13]),
        ("days = 'Fri'\nhours = '22:00-06:00'", []),
    ],
)
def test_rule_applies_on_rerank_without_decoding(week_root, rule, expected_days):
    incidents = filter_incidents(rerank_with_settings(week_root, f"[[rules]]\nname = 'Mine'\n{rule}", top=0), "Mine")
    assert sorted(int(incident.started_at[8:10]) for incident in incidents) == expected_days
    assert all(incident.reason.startswith("Mine: a person at ") for incident in incidents)


def test_opening_hours_create_incidents_and_only_zones_filter_visits(week_root):
    incidents = filter_incidents(
        rerank_with_settings(week_root, "open = 'Mon-Fri 08:00-19:00'"), "outside opening hours"
    )
    assert sorted(incident.started_at[8:13] for incident in incidents) == ["13T03", "14T10"]
    summary = rerank_with_settings(week_root, "open = 'Mon 08:00-09:00'\n[cameras.door]\nonly = ['sky']")
    assert (summary.visits, summary.standing_out) == ({}, [])
    assert rerank_with_settings(week_root, "").visits == {"person": 7}
    assert vadscan.draw_zones(week_root / "out")["door"].stat().st_size


def test_dismissal_does_not_suppress_other_matches_of_a_rule(week_root):
    first_incident, *_ = filter_incidents(rerank_with_settings(week_root, "[[rules]]\nname = 'Anyone'"), "Anyone")
    summary = vadscan.rerank(
        out=week_root / "out", verdicts=write_verdict_file(week_root / "out", (first_incident, "dismissed"))
    )
    assert len(filter_incidents(summary, "Anyone")) == 6

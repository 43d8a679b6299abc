"""A dismissal suppresses the incidents that the real models find similar to it."""

import pytest
from helpers import synthetic_video
from helpers.scans import scan_archive
from helpers.verdicts import write_verdict_file

import vadscan

pytestmark = pytest.mark.usefixtures("in_process_workers")


def scan_repeated_fires(root):
    """Scan a video with four fires on the left and one lying person on the right."""
    fires = [synthetic_video.create_fire(start_s, start_s + 3, x=0.2) for start_s in (20, 60, 100, 140)]
    walkers = [synthetic_video.create_walker(start_s, start_s + 12) for start_s in (2, 30, 44, 70, 110, 124)]
    synthetic_video.write_video(
        root / "archive" / "a.mp4",
        150,
        *fires,
        *walkers,
        synthetic_video.create_walker(88, 91, height_fraction=0.5, is_lying=True),
        noise=2,
    )
    scan_archive(root)


def list_fire_incidents(summary):
    return [incident for incident in summary.incidents if incident.peak_s % 40 // 1 in (19, 20, 21, 22, 23)]


def test_dismissal_suppresses_similar_incidents_but_not_confirmed_or_dissimilar_ones(tmp_path):
    scan_repeated_fires(tmp_path)
    output_directory = tmp_path / "out"
    initial_summary = vadscan.rerank(out=output_directory)
    first, second, *remaining = list_fire_incidents(initial_summary)
    assert [incident.similar_incident_rank for incident in (second, *remaining)] == [first.rank] * 3
    other_incident = next(incident for incident in initial_summary.incidents if 87 < incident.peak_s < 92)
    dismissed_summary = vadscan.rerank(
        out=output_directory, verdicts=write_verdict_file(output_directory, (first, "dismissed"))
    )
    assert [incident.grade for incident in list_fire_incidents(dismissed_summary)] == ["faint"] * 4
    assert (dismissed_summary.incidents[0].peak_s, dismissed_summary.incidents[0].score) == (
        other_incident.peak_s,
        other_incident.score,
    )
    reranked_second = next(
        incident for incident in list_fire_incidents(dismissed_summary) if incident.peak_s == second.peak_s
    )
    confirmed_summary = vadscan.rerank(
        out=output_directory, verdicts=write_verdict_file(output_directory, (reranked_second, "confirmed"))
    )
    assert [
        (incident.peak_s, incident.score) for incident in confirmed_summary.incidents if incident.verdict == "confirmed"
    ] == [(second.peak_s, second.score)]

"""How verdicts persist, and how they affect reports and exports."""

import json
import shutil

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database, read_page_data
from helpers.scans import scan_archive
from helpers.verdicts import write_verdict_file

import vadscan
from vadscan.report.writer import select_incidents


def test_verdicts_persist_across_new_prompts_rescan_and_prune(scanned_archive):
    output_directory = scanned_archive / "out"
    fire = next(incident for incident in vadscan.rerank(out=output_directory).incidents if incident.camera == "gate")
    vadscan.rerank(out=output_directory, verdicts=write_verdict_file(output_directory, (fire, "confirmed")))
    (output_directory / "prompts.toml").write_text(
        'normal = ["a fire", "a street"]\n[abnormal]\nflood = ["a flooded floor"]'
    )
    vadscan.scan(scanned_archive / "archive", out=output_directory, samples_per_second=1)
    assert vadscan.prune("2026-03-15", output_directory) == 2
    (retained,) = [incident for incident in vadscan.rerank(out=output_directory, top=0).incidents if incident.verdict]
    assert (retained.camera, retained.verdict, retained.note) == ("gate", "confirmed", "seen")
    assert f'id="incident-{retained.rank}"' in (output_directory / "report.html").read_text()
    (export_directory,) = vadscan.export(confirmed=True, out=output_directory)
    assert len(json.loads((export_directory / "manifest.json").read_text())["sources"]) == 2


def test_confirmed_incident_persists_when_its_file_is_overwritten(scanned_archive):
    output_directory = scanned_archive / "out"
    fire = next(incident for incident in vadscan.rerank(out=output_directory).incidents if incident.camera == "yard")
    vadscan.rerank(out=output_directory, verdicts=write_verdict_file(output_directory, (fire, "confirmed")))
    synthetic_video.write_video(scanned_archive / "archive" / fire.path, 1, scene=1)
    (retained,) = [
        incident
        for incident in vadscan.scan(scanned_archive / "archive", out=output_directory).incidents
        if incident.verdict
    ]
    assert (retained.kind, "(overwritten" in retained.path) == ("fire or explosion", True)
    assert query_database(output_directory, "select status, duration_s from files where path = ?", fire.path) == [
        ("ok", 1)
    ]


def test_incident_selection_applies_per_camera_quota(scanned_archive):
    template = vadscan.rerank(out=scanned_archive / "out").incidents[0]
    cameras = ["busy"] * 50 + ["quiet"] * 3
    incidents = [
        type(template)(**vars(template) | {"camera": name, "rank": rank}) for rank, name in enumerate(cameras, 1)
    ]
    assert [incident.rank for incident in select_incidents(incidents, 10)] == [1, 2, 3, 4, 5, 6, 7, 51, 52, 53]


def test_merging_two_reviewers_files_retains_confirmation_and_both_notes(scanned_archive):
    output_directory = scanned_archive / "out"
    first = vadscan.rerank(out=output_directory).incidents[0]
    vadscan.rerank(
        out=output_directory, verdicts=write_verdict_file(output_directory, (first, "confirmed"), note="one")
    )
    merged = vadscan.rerank(
        out=output_directory, verdicts=write_verdict_file(output_directory, (first, None), note="two", decided=2e9)
    ).incidents[0]
    assert (merged.verdict, merged.note) == ("confirmed", "one\ntwo")


def test_report_and_export_are_consistent_after_reranking(scanned_archive):
    output_directory = scanned_archive / "out"
    fire_incidents = vadscan.rerank(out=output_directory).standing_out
    vadscan.rerank(
        out=output_directory,
        verdicts=write_verdict_file(output_directory, *((incident, "confirmed") for incident in fire_incidents)),
    )
    first_exports = vadscan.export(confirmed=True, out=output_directory)
    novelty_incidents = [
        incident
        for incident in vadscan.rerank(out=output_directory, method="novelty").incidents
        if incident.verdict == "confirmed"
    ]
    assert {incident.id for incident in novelty_incidents} == {incident.id for incident in fire_incidents}
    summary = vadscan.rerank(
        out=output_directory,
        verdicts=write_verdict_file(output_directory, (novelty_incidents[0], "dismissed"), decided=2e9),
    )
    second_exports = vadscan.export(confirmed=True, out=output_directory)
    assert (
        sum(incident.verdict == "confirmed" for incident in summary.incidents)
        == len(second_exports)
        == len(fire_incidents) - 1
    )
    assert set((output_directory / "evidence").iterdir()) == set(second_exports) < set(first_exports)
    assert len(list((output_directory / "withdrawn").glob("*/*/manifest.json"))) == 1


def test_scoped_report_excludes_notes_clips_and_activity_outside_scope(scanned_archive):
    output_directory = scanned_archive / "out"
    yard = next(incident for incident in vadscan.rerank(out=output_directory).incidents if incident.camera == "yard")
    vadscan.rerank(
        out=output_directory,
        verdicts=write_verdict_file(output_directory, (yard, "confirmed"), note="a private matter"),
    )
    all_media = set((output_directory / "media").iterdir())
    vadscan.rerank(out=output_directory, cameras=["gate"])
    text = (output_directory / "report.html").read_text("utf-8")
    assert ("a private matter" in text, "yard/" in text) == (False, False)
    assert all(path.stem in text for path in (output_directory / "media").iterdir())
    vadscan.rerank(out=output_directory, since="2026-03-15 07:04")
    assert [
        row["cells"].strip(".")
        for row in read_page_data(output_directory)["timeline"]["dated"]
        if row["camera"] == "yard"
    ] == ["2"]
    shutil.rmtree(scanned_archive / "archive")
    vadscan.rerank(out=output_directory)
    assert set((output_directory / "media").iterdir()) == all_media


def test_dismissal_does_not_suppress_incident_in_another_region(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4",
        50,
        synthetic_video.create_fire(10, 13, x=0.2),
        synthetic_video.create_fire(40, 43, x=0.8),
    )
    first, second = vadscan.scan(tmp_path / "archive", out=tmp_path).standing_out
    (remaining,) = vadscan.rerank(
        out=tmp_path, verdicts=write_verdict_file(tmp_path, (first, "dismissed"))
    ).standing_out
    assert (remaining.peak_s, remaining.score) == (second.peak_s, second.score)


def test_verdicts_from_another_archive_or_invalid_file_are_rejected(scanned_archive, tmp_path):
    synthetic_video.write_video(tmp_path / "other" / "archive" / "a.mp4", 3, synthetic_video.create_fire(1, 2))
    other_directory = scan_archive(tmp_path / "other").report.parent
    verdict_path = write_verdict_file(other_directory, (vadscan.rerank(out=other_directory).incidents[0], "dismissed"))
    with pytest.raises(vadscan.VadscanError, match="another archive"):
        vadscan.rerank(out=scanned_archive / "out", verdicts=verdict_path)
    verdict_path.write_text(verdict_path.read_text().replace("dismissed", "maybe"))
    with pytest.raises(vadscan.VadscanError, match=r"verdicts\.1\.verdict"):
        vadscan.rerank(out=other_directory, verdicts=verdict_path)

"""A clip that cannot be extracted again is deleted only by prune, which deletes all media of the pruned videos."""

import pytest
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.outputs import query_database
from helpers.scans import (
    scan_archive,
)
from helpers.verdicts import write_verdict_file

import vadscan

OLD_FILE, NEW_FILE = "gate_20260310_140000.mp4", "gate_20260314_140000.mp4"
SUPPRESSING_SETTINGS = '[cameras.gate]\nonly = ["corner"]\n[cameras.gate.zones]\ncorner = [0.0, 0.0, 0.02, 0.02]'


def write_visit_video(root, name, **options):
    synthetic_video.write_video(
        root / "archive" / name, 7, synthetic_video.create_walker(2, 6.5, height_fraction=0.5), fps=5, gop=10, **options
    )


def scan_old_visit(root):
    write_visit_video(root, OLD_FILE)
    scan_archive(root)


def scan_both_visits_without_clips(root):
    for noise, name in enumerate((OLD_FILE, NEW_FILE)):
        write_visit_video(root, name, noise=noise)
    scan_archive(root, top=0)


def list_media(root, pattern="*"):
    return {path for extension in ("mp4", "jpg") for path in (root / "out").rglob(f"{pattern}.{extension}")}


def read_clips(root):
    return {path.read_bytes() for path in (root / "out").rglob("*.mp4")}


def rerank_with_settings(root, text):
    (root / "out" / "settings.toml").write_text(text)
    return vadscan.rerank(out=root / "out")


@pytest.mark.parametrize("loss", ["deleted", "overwritten", "unmounted"])
def test_irreproducible_clip_is_retained_when_ranking_drops_its_incident(tmp_path, shared_scans, loss):
    shared_scans.copy(scan_old_visit)
    (clip,) = read_clips(tmp_path)
    if loss == "overwritten":
        synthetic_video.write_video(tmp_path / "archive" / OLD_FILE, 2, scene=3)
    else:
        (tmp_path / "archive" / ("" if loss == "unmounted" else OLD_FILE)).rename(tmp_path / "away")
    assert not rerank_with_settings(tmp_path, SUPPRESSING_SETTINGS).incidents
    assert not list((tmp_path / "out" / "media").iterdir())
    rerank_with_settings(tmp_path, "")
    assert [path.read_bytes() for path in (tmp_path / "out" / "media").glob("*.mp4")] == [clip]


def test_clip_is_retained_when_only_its_first_source_file_is_missing(tmp_path):
    for start_s in (0, 10):
        path = tmp_path / "archive" / f"gate_20260310_1400{start_s:02}.mp4"
        synthetic_video.write_video(
            path,
            10,
            synthetic_video.create_walker(6, 19, height_fraction=0.5),
            synthetic_video.create_fire(14, 17),
            start_offset_s=start_s,
            fps=5,
            gop=10,
        )
    assert len(scan_archive(tmp_path).standing_out[0].clip_segments) == 2
    clips = read_clips(tmp_path)
    (tmp_path / "archive" / "gate_20260310_140000.mp4").unlink()
    rerank_with_settings(tmp_path, SUPPRESSING_SETTINGS)
    assert clips <= read_clips(tmp_path)
    assert vadscan.prune("2026-03-10 14:00:11", tmp_path / "out") == 1
    assert clips & read_clips(tmp_path)


def test_unused_reproducible_clip_is_deleted(tmp_path, shared_scans):
    shared_scans.copy(scan_old_visit)
    rerank_with_settings(tmp_path, SUPPRESSING_SETTINGS)
    assert not list_media(tmp_path)


def test_search_retains_irreproducible_clip_of_previous_search(tmp_path, shared_scans):
    shared_scans.copy(scan_both_visits_without_clips)
    vadscan.search(like=f"{OLD_FILE}@5", until="2026-03-10", top=1, report=True, out=tmp_path / "out")
    (clip,) = read_clips(tmp_path)
    (tmp_path / "archive" / OLD_FILE).unlink()
    vadscan.search(like=f"{NEW_FILE}@5", since="2026-03-14", top=1, report=True, out=tmp_path / "out")
    scan_archive(tmp_path, top=0)
    assert clip in read_clips(tmp_path)


def test_recap_replaces_previous_recap_only_if_reproducible(tmp_path, shared_scans):
    shared_scans.copy(scan_both_visits_without_clips)
    for _ in range(2):
        previous_recap = vadscan.recap(out=tmp_path / "out", length="2s", until="2026-03-10").path.read_bytes()
    assert len(list_media(tmp_path, "recap-*")) == 1
    (tmp_path / "archive" / OLD_FILE).unlink()
    vadscan.recap(out=tmp_path / "out", length="2s", since="2026-03-14")
    assert previous_recap in read_clips(tmp_path)
    vadscan.prune("2026-03-12", tmp_path / "out")
    assert [path.name for path in list_media(tmp_path, "recap-*")] == ["recap-gate.mp4"]


def test_clip_unrecorded_by_killed_run_is_recovered(tmp_path, shared_scans):
    shared_scans.copy(scan_old_visit)
    query_database(tmp_path / "out", "delete from saved_clips")
    (tmp_path / "archive" / OLD_FILE).unlink()
    assert "<video" in vadscan.rerank(out=tmp_path / "out").report.read_text()


@pytest.mark.parametrize("is_deleted", [False, True])
def test_prune_deletes_exactly_the_media_of_pruned_videos(tmp_path, shared_scans, is_deleted):
    output_directory = tmp_path / "out"
    shared_scans.copy(scan_old_visit)
    vadscan.search(like=f"{OLD_FILE}@5", report=True, out=output_directory)
    vadscan.draw_zones(output_directory)
    vadscan.recap(out=output_directory, length="2s")
    (export_directory,) = vadscan.export(1, out=output_directory)
    write_visit_video(tmp_path, NEW_FILE, noise=1)
    old_media = list_media(tmp_path) - set(export_directory.iterdir())
    scan_archive(tmp_path)
    vadscan.search(like=f"{NEW_FILE}@5", since="2026-03-14", report=True, out=output_directory)
    new_clips = {path.read_bytes() for path in list_media(tmp_path) - old_media if path.parent.name == "search"}
    old_names = {path.name for path in old_media}
    (tmp_path / "archive" / NEW_FILE).unlink()
    if is_deleted:
        (tmp_path / "archive" / OLD_FILE).unlink()
    assert vadscan.prune("2026-03-12", output_directory) == 1
    assert not old_names & {path.name for path in list_media(tmp_path)}
    assert new_clips and new_clips <= {path.read_bytes() for path in list_media(tmp_path)}
    assert (export_directory / "playable.mp4").exists()


def test_prune_dry_run_reports_deletions_and_changes_nothing(tmp_path):
    for name in (OLD_FILE, "gate_20260311_140000.mp4", NEW_FILE):
        write_visit_video(tmp_path, name, noise=len(list(tmp_path.rglob("*.mp4"))))
    reviewed_incident = next(incident for incident in scan_archive(tmp_path).incidents if "0311" in incident.path)
    vadscan.rerank(
        out=tmp_path / "out", verdicts=write_verdict_file(tmp_path / "out", (reviewed_incident, "confirmed"))
    )
    (tmp_path / "archive" / OLD_FILE).unlink()

    def read_output():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}

    def run_prune(*options):
        return invoke_cli("prune", "--out", tmp_path / "out", *options)

    previous_files = read_output()
    lines = run_prune("--before", "2026-03-12", "--dry-run").stdout.splitlines()
    assert run_prune("--before", "6m").returncode == 2
    assert read_output() == previous_files
    assert lines[:2] == ["Would forget the results of 1 file that ended before 2026-03-12 00:00:00.", "  gate: 1 file"]
    assert lines[3:] == [
        "That includes 1 clip of footage that is no longer in the archive.",
        "Kept for a verdict or a note: 1 file.",
    ]
    assert run_prune("--before", "2026-03-12").stdout.splitlines()[2] == lines[2].replace("Would delete", "Deleted")

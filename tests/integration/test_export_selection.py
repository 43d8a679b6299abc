"""Which footage an export selects, and when it is refused."""

from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.outputs import query_database, read_manifest_sources
from helpers.scans import SPECIAL_CHARACTERS_FILE_NAME

import vadscan


def read_exported_segments(directory):
    return [
        (source["path"].rpartition("/")[2], source["start_s"], source["end_s"])
        for source in read_manifest_sources(directory)
    ]


def test_incident_id_is_stable_across_rankings_and_scopes_and_selects_export(scanned_archive):
    output_directory = scanned_archive / "out"
    ids_by_camera = {incident.camera: incident.id for incident in vadscan.rerank(out=output_directory).standing_out}
    assert [
        incident.id
        for incident in vadscan.rerank(out=output_directory, cameras=["yard"], location="street").standing_out
    ] == [ids_by_camera["yard"]]
    result = invoke_cli("export", ids_by_camera["gate"].lower(), "--out", output_directory)
    assert f"Exported incident {ids_by_camera['gate']} (fire or explosion: " in result.stderr
    assert "of gate, 2026-03-14 23:59:2" in result.stderr
    assert {
        incident.camera: incident.id
        for incident in vadscan.rerank(out=output_directory, location="general").standing_out
    } == ids_by_camera


def test_export_selects_visit_offset_or_open_range_and_rejects_invalid_names(scanned_archive):
    output_directory = scanned_archive / "out"
    visit = vadscan.visits(out=output_directory, cameras=["yard"], what="person")[0]
    ((name, start_s, end_s),) = read_exported_segments(vadscan.export(f"V{visit.id}", out=output_directory)[0])
    assert (name, start_s <= visit.start_s, end_s >= visit.end_s) == ("00.00.mp4", True, True)
    assert read_exported_segments(vadscan.export("59.20.mp4@0:03", out=output_directory)[0]) == [
        ("59.10.mp4", 8, 10),
        ("59.20.mp4", 0, 10),
        ("59.30.mp4", 0, 3),
    ]
    assert read_exported_segments(vadscan.export("05.00.mp4@4-", out=output_directory)[0]) == [("05.00.mp4", 4, 10)]
    assert read_exported_segments(
        vadscan.export(out=output_directory, cameras=["gate"], since="2026-03-14 23:59:45")[0]
    ) == [("59.40.mp4", 5, 10)]
    for name, message, status in (
        ("E999", "no incident E999", 1),
        ("05.00.mp4@9:00", "lasts 10 s", 1),
        ("fire", "is not a rank", 2),
    ):
        assert_one_line_error(invoke_cli("export", name, "--out", output_directory), message, status=status)


def test_export_never_overwrites_and_rejects_modified_footage(scanned_archive):
    ((rank,),) = query_database(scanned_archive / "out", "select min(rank) from clips where camera = 'archive'")
    first, second = (vadscan.export(rank, out=scanned_archive / "out")[0] for _ in range(2))
    assert first != second
    assert_one_line_error(
        invoke_cli("export", rank, "--out", scanned_archive / "out", "--to", scanned_archive / "archive" / "x"),
        "inside",
        status=2,
    )
    synthetic_video.write_video(scanned_archive / "archive" / SPECIAL_CHARACTERS_FILE_NAME, 1)
    assert_one_line_error(invoke_cli("export", rank, "--out", scanned_archive / "out"), "has changed")
    assert_one_line_error(
        invoke_cli("export", "--confirmed", "--out", scanned_archive / "out"), "no incident is confirmed"
    )

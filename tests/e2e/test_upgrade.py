"""Migration of outputs from earlier releases (see format1/make.py and format2/make.py), and corrupt databases."""

import pytest
from helpers.command_line import assert_one_line_error, invoke_cli, run_cli
from helpers.outputs import query_database, read_manifest_sources, read_page_data, read_public_views
from helpers.releases import unpack_output
from helpers.scans import scan_three_cameras
from helpers.stubs import install_stub_models
from helpers.verdicts import load_reviews

import vadscan
from vadscan.config.options import ScopeOptions
from vadscan.report.verdict_io import import_verdicts
from vadscan.storage import database, schema
from vadscan.storage.verdicts import load_verdicts
from vadscan.workspace import open_workspace

pytestmark = pytest.mark.usefixtures("in_process_workers")

FORMAT_1_NOTES = {
    "hidden by a change of rate",
    "across two files, said the café",
    "since deleted",
    "since written over",
}


@pytest.fixture
def output_directory(tmp_path):
    unpack_output("format1", tmp_path)
    assert query_database(tmp_path / "out", "pragma user_version") == [(1,)]
    return tmp_path / "out"


def get_notes(summary):
    return {incident.note for incident in summary.incidents if incident.note}


def test_migration_preserves_view_rows_and_features(output_directory):
    before, features = (
        read_public_views(output_directory),
        query_database(output_directory, "select * from piece_features"),
    )
    with database.open_database(output_directory):
        pass
    assert [
        old_rows == new_rows[: len(old_rows)]
        for old_rows, new_rows in zip(before, read_public_views(output_directory), strict=False)
    ] == [True] * 3
    assert list(map(len, before)) == list(map(len, read_public_views(output_directory)))[:3]
    assert query_database(output_directory, "select id, width, records, embeddings from span_data") == features
    assert query_database(output_directory, "select count(*) from spans") == [(len(features),)]
    assert (
        query_database(output_directory, "pragma integrity_check"),
        query_database(output_directory, "pragma foreign_key_check"),
    ) == (
        [("ok",)],
        [],
    )


def test_migrated_views_compare_text_parameters_numerically(output_directory):
    count_query = "select count(*) from frame_scores where offset_s between ? and ?"
    ((before,),) = query_database(output_directory, count_query, "1", "5")
    with database.open_database(output_directory):
        pass
    assert query_database(output_directory, count_query, "1", "5")[0][0] == before > 0


def test_migrated_schema_equals_new_schema(output_directory, shared_scans):
    scanned_archive = shared_scans.get(scan_three_cameras)
    vadscan.rerank(out=output_directory)
    schema_query = "select sql from sqlite_master order by name"
    assert query_database(output_directory, schema_query) == query_database(scanned_archive / "out", schema_query)


def test_migration_preserves_verdicts_notes_and_clips_including_missing_footage(output_directory):
    previous_cards = {
        card["entry"]["path"]: card["peakAt"]
        for card in read_page_data(output_directory)["cards"]
        if card["known"]["note"]
    }
    summary = vadscan.rerank(out=output_directory)
    assert (get_notes(summary), summary.descriptions) == (FORMAT_1_NOTES, "the built-in list 'street'")
    noted_ranks = {incident.rank for incident in summary.incidents if incident.note}
    cards = {
        card["entry"]["path"]: card["peakAt"]
        for card in read_page_data(output_directory)["cards"]
        if card["rank"] in noted_ranks
    }
    assert len(previous_cards) == 3
    assert all(cards[path] is not None for path in previous_cards)
    assert {hit.camera for hit in vadscan.search("a fire", out=output_directory)[:4]} == {
        "gate",
        "yard",
        "ring",
        "shed",
    }
    (export_directory,) = vadscan.export(confirmed=True, out=output_directory, cameras=["gate"])
    assert len(read_manifest_sources(export_directory)) == 2


def test_scan_after_migration_reuses_options_and_adds_visits_for_available_footage(output_directory):
    assert "Who came is not known." in invoke_cli("report", "--out", output_directory).stdout
    assert "not known for 7 files" in invoke_cli("visits", "--out", output_directory).stderr
    assert vadscan.scan(output_directory.with_name("archive"), out=output_directory).new_s == pytest.approx(47, abs=0.5)
    summary = vadscan.scan(
        output_directory.with_name("archive"), out=output_directory, shortest_event=2, samples_per_second=2
    )
    assert (summary.new_s, get_notes(summary), summary.sum_coverage("files_missing")) == (0, FORMAT_1_NOTES, 3)
    assert (summary.sum_coverage("visits_unknown_s"), vadscan.visits(out=output_directory).unknown_files) == (24, 3)
    assert (
        vadscan.rerank(out=output_directory, since="2026-03-14 10:30", until="2026-03-14 12:00").cameras[0].camera
        == "door"
    )


def test_dry_run_and_failed_migration_leave_database_unchanged(output_directory, monkeypatch):
    before = (output_directory / "vadscan.db").read_bytes()
    assert len(vadscan.plan(output_directory.with_name("archive"), out=output_directory).cameras) == 5
    with monkeypatch.context() as patch, pytest.raises(vadscan.VadscanError, match="no such table"):
        patch.setattr(schema, "SECOND_VIEWS", f"{schema.SECOND_VIEWS}; select * from nowhere")
        vadscan.rerank(out=output_directory)
    assert (output_directory / "vadscan.db").read_bytes() == before
    assert get_notes(vadscan.rerank(out=output_directory)) == FORMAT_1_NOTES


def test_killed_migration_rolls_back_to_format_1(output_directory):
    before = read_public_views(output_directory)
    kill_script = "import os, vadscan.storage.upgrade as upgrade\nupgrade._migrate_verdicts = lambda db: os._exit(9)"
    assert run_cli("report", "--out", output_directory, env={"AT_STARTUP": kill_script}).returncode == 9
    assert (query_database(output_directory, "pragma user_version"), read_public_views(output_directory)) == (
        [(1,)],
        before,
    )


@pytest.mark.parametrize("byte_offset", [0, 9000])
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_corrupt_database_error_gives_working_verdict_recovery_steps(
    output_directory, monkeypatch, is_upgraded, byte_offset
):
    if is_upgraded:
        vadscan.rerank(out=output_directory)
    with (output_directory / "vadscan.db").open("r+b") as file:
        file.seek(byte_offset)
        file.write(b"\xff" * 60_000)
    result = invoke_cli("report", "--out", output_directory)
    assert_one_line_error(result, "is damaged", "To save its verdicts")
    backup_path = result.stderr.partition("--verdicts ")[2].partition(" with that")[0]
    install_stub_models(monkeypatch)  # Verdicts are restored by footage, whichever model scanned it.
    vadscan.scan(output_directory.with_name("archive"), out=output_directory.with_name("new"))
    assert get_notes(vadscan.rerank(out=output_directory.with_name("new"), verdicts=backup_path)) == {
        "across two files, said the café"
    }


FORMAT_2_REVIEWS = [("confirmed", "no injuries\nsaid the café"), ("dismissed", "a bonfire")]


def test_format_2_migrates_completely_and_importing_its_verdict_files_changes_nothing(tmp_path):
    output_directory = unpack_output("format2", tmp_path)
    before = read_public_views(output_directory)
    files = [tmp_path / "download.json", output_directory / "report.html", *output_directory.glob("verdicts-*.json")]
    assert (
        query_database(output_directory, "pragma user_version"),
        load_reviews(output_directory),
        read_public_views(output_directory),
    ) == (
        [(2,)],
        FORMAT_2_REVIEWS,
        before,
    )
    with open_workspace(ScopeOptions(out=output_directory)) as (workspace, _):
        verdicts = load_verdicts(workspace.db).all_verdicts
        for path in files:
            import_verdicts(workspace.db, workspace.catalog, output_directory, path)
        assert load_verdicts(workspace.db).all_verdicts == verdicts
    assert (verdicts[0].grade, verdicts[0].score) in query_database(
        output_directory, "select grade, score from clips where camera = 'gate'"
    )
    assert get_notes(vadscan.rerank(out=output_directory)) == {note for _, note in FORMAT_2_REVIEWS}


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize("pattern", ["download.json", "out/report.html", "out/verdicts-*.json"])
def test_each_verdict_file_restores_verdicts_in_another_output_directory(tmp_path, pattern, is_upgraded):
    source, output_directory = (unpack_output("format2", tmp_path / name) for name in ("source", "target"))
    query_database(output_directory, "delete from verdicts")
    query_database(output_directory, "update meta set value = '\"another\"' where key = 'identity'")
    if is_upgraded and pattern != "download.json":
        vadscan.rerank(out=source)
    with open_workspace(ScopeOptions(out=output_directory)) as (workspace, _):
        for path in (*source.parent.glob(pattern), source.parent / "download.json"):
            import_verdicts(workspace.db, workspace.catalog, output_directory, path)
            assert load_reviews(output_directory) == FORMAT_2_REVIEWS

"""Invalid arguments and directories give a one-line error and the right exit status."""

from zoneinfo import ZoneInfo

import pytest
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.outputs import query_database

from vadscan.core.timestamps import parse_timestamp
from vadscan.utils import output_layout

PARIS = ZoneInfo("Europe/Paris")


def test_end_date_is_inclusive_and_ambiguous_date_is_rejected(tmp_path):
    assert parse_timestamp("2026-03-14", PARIS, is_end=True) == parse_timestamp("2026-03-15", PARIS)
    assert_one_line_error(
        invoke_cli("scan", tmp_path, "--since", "01/02/2026", "--out", tmp_path), "01/02/2026", status=2
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("changes", "--camera", "gate", "--box", "10,20,300,400"), "from 0 to 1"),
        (("changes", "--camera", "gate"), "--box"),
        (("recap", "--length", "3h"), "--length must be"),
        (("recap", "--to", "a.avi"), ".mp4"),
    ],
)
def test_invalid_options_raise_usage_error(scanned_archive, arguments, expected_message):
    assert_one_line_error(invoke_cli(*arguments, "--out", scanned_archive / "out"), expected_message, status=2)


def test_concurrent_run_on_same_output_directory_is_rejected(scanned_archive):
    with output_layout.lock_output_directory(scanned_archive / "out"):
        assert_one_line_error(
            invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out"), "another vadscan"
        )


def test_newer_or_foreign_database_is_rejected_unmodified(scanned_archive):
    for pragma, expected_message in (
        ("user_version = 99", "newer vadscan"),
        ("user_version = 0", "not a vadscan database"),
    ):
        query_database(scanned_archive / "out", f"pragma {pragma}")
        query_database(scanned_archive / "out", "pragma application_id = 0")
        previous_bytes = (scanned_archive / "out" / "vadscan.db").read_bytes()
        assert_one_line_error(
            invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out"), expected_message
        )
        assert (scanned_archive / "out" / "vadscan.db").read_bytes() == previous_bytes


@pytest.mark.parametrize(
    ("option", "value"),
    [("--samples-per-second", "fast"), ("--shortest-event", "2h"), ("--normal", ""), ("--location", " ")],
)
def test_an_invalid_value_is_a_usage_error(tmp_path, option, value):
    assert_one_line_error(invoke_cli("scan", tmp_path, "--out", tmp_path / "out", option, value), option, status=2)


def test_invalid_directories_give_one_line_errors(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 1)
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    assert_one_line_error(invoke_cli("scan", tmp_path / "absent", "--out", tmp_path / "out"), "absent", "No such file")
    assert_one_line_error(invoke_cli("scan", tmp_path / "empty", "--out", tmp_path / "out"), "no video found")
    assert_one_line_error(invoke_cli("scan", tmp_path / "archive", "--out", tmp_path / "file" / "out"), "cannot write")
    assert_one_line_error(invoke_cli("report", "--out", tmp_path / "out"), "no scan in")


def test_unknown_camera_or_empty_scope_gives_one_line_error(scanned_archive):
    assert_one_line_error(
        invoke_cli("report", "--out", scanned_archive / "out", "--camera", "gaet"), "gaet", "gate, yard"
    )
    assert_one_line_error(
        invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out", "--since", "2030-01-01"),
        "no footage",
    )

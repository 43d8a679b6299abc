"""vadscan's assumptions about its environment: executables, time zones, encodings and imports."""

import subprocess
import sys
from importlib import resources

import pytest
from helpers import synthetic_video
from helpers.command_line import run_cli
from helpers.outputs import query_database
from helpers.platforms import posix_only
from helpers.scans import YARD_DIRECTORY


def test_cached_scan_does_not_import_torch_and_cli_does_not_import_numpy(scanned_archive):
    script = f"""
import sys, vadscan.cli
assert "numpy" not in sys.modules
vadscan.scan({str(scanned_archive / "archive" / YARD_DIRECTORY)!r}, out={str(scanned_archive / "new")!r})
assert "torch" not in sys.modules
"""
    (scanned_archive / "unguarded.py").write_text(script)
    subprocess.run([sys.executable, scanned_archive / "unguarded.py"], check=True)


@pytest.fixture
def run_scan(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "2026-07-14T14-00-00.mp4", 6, synthetic_video.create_fire(2, 4))

    def scan_with_environment(env, *options):
        result = run_cli("scan", tmp_path / "archive", "--out", tmp_path / "out", *options, env=env)
        assert result.returncode == 0, result.stderr
        return result

    return scan_with_environment


@posix_only
def test_scan_needs_no_executable_on_path(run_scan, tmp_path):
    assert "Report: " in run_scan({"PATH": str(tmp_path)}).stdout


@posix_only
@pytest.mark.parametrize("timezone", ["CET-1CEST,M3.5.0,M10.5.0/3", "a copied file"])
def test_scan_uses_local_timezone_that_has_no_iana_name(stub_models_in_every_process, run_scan, tmp_path, timezone):
    if timezone == "a copied file":
        timezone = tmp_path / "localtime"
        timezone.write_bytes(resources.files("tzdata").joinpath("zoneinfo", "Europe", "Paris").read_bytes())
    result = run_scan({"TZ": str(timezone)}, "--since", "2026-07-14 13:59", "--hours", "14-15")
    assert query_database(tmp_path / "out", "select started_at from files") == [("2026-07-14T14:00:00+02:00",)]
    assert "1. " in result.stdout


def test_unencodable_characters_are_escaped_on_legacy_code_page(stub_models_in_every_process, run_scan, tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "大門" / "a.mp4", 2, scene=3)
    assert "\\u5927\\u9580: 2 s" in run_scan({"PYTHONIOENCODING": "cp1252"}).stdout

"""Export of scores and incidents as tables."""

import csv
import json

from helpers.command_line import invoke_cli
from helpers.outputs import query_database
from helpers.scans import (
    SPECIAL_CHARACTERS_FILE_NAME,
)

import vadscan


def test_table_export_escapes_formulas_in_csv_but_not_in_json(scanned_archive):
    (scanned_archive / "archive" / SPECIAL_CHARACTERS_FILE_NAME).rename(scanned_archive / "archive" / "=1+1.mp4")
    vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out")
    invoke_cli(
        "export",
        "--out",
        scanned_archive / "out",
        "--scores",
        scanned_archive / "scores.csv",
        "--incidents",
        scanned_archive / "incidents.json",
        check=True,
    )
    with (scanned_archive / "scores.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == query_database(scanned_archive / "out", "select count(*) from frame_scores")[0][0]
    assert (rows[0]["path"], rows[-1]["time"][:19]) == ("'=1+1.mp4", "2026-03-15T07:05:09")
    assert min(float(row["score"]) for row in rows) < 0
    assert "=1+1.mp4" in [incident["path"] for incident in json.loads((scanned_archive / "incidents.json").read_text())]

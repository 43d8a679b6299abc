"""Export of scores, incidents and visits as CSV or JSON."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Unpack

import numpy as np

from vadscan.commands.stored_results import open_ranking, open_visits
from vadscan.commands.visits import find_visits
from vadscan.config.keywords import VisitKeywords
from vadscan.config.options import VisitOptions
from vadscan.core import visit
from vadscan.core.incident import SUMMARY_FIELDS
from vadscan.core.scope import Scope
from vadscan.storage import results
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.utils.files import write_atomically
from vadscan.workspace import Workspace

FORMULA_PATTERN = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
SCORE_FIELDS = ("path", "camera", "offset_s", "time", "score", "idle")


def export_table(table: str, target: Path | str, **kwargs: Unpack[VisitKeywords]) -> int:
    """Write "scores", "incidents" or "visits" to a .csv or .json file, and return the number of rows."""
    options, target = VisitOptions(**kwargs), Path(target)
    if table not in TABLES or target.suffix.lower() not in (".csv", ".json"):
        raise UsageError(f"scores, incidents or visits go to a file that ends in .csv or .json, not {target.name}")
    if (options.what or options.zone) and table != "visits":
        raise UsageError("--what and --zone go only with visits")
    fields, iter_rows = TABLES[table]
    write_rows = _write_csv if target.suffix.lower() == ".csv" else _write_json
    open_results = open_visits if table == "visits" else open_ranking
    try:
        with open_results(options) as (workspace, scope), write_atomically(target) as temporary_path:
            return write_rows(temporary_path, fields, iter_rows(workspace, scope, options))
    except OSError as error:
        raise VadscanError(f"cannot write {target}: {error.strerror}") from None


def _write_csv(path: Path, fields: tuple[str, ...], rows: Iterator[tuple]) -> int:
    row_count = 0
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # The byte order mark makes Excel read UTF-8.
        writer = csv.writer(file)
        writer.writerow(fields)
        for row in rows:
            writer.writerow(map(_escape_csv_cell, row))
            row_count += 1
    return row_count


def _write_json(path: Path, fields: tuple[str, ...], rows: Iterator[tuple]) -> int:
    row_count = 0
    with path.open("w") as file:
        file.write("[")
        for row in rows:
            file.write((",\n" if row_count else "\n") + json.dumps(dict(zip(fields, row, strict=True))))
            row_count += 1
        file.write("\n]\n")
    return row_count


def _escape_csv_cell(cell: object) -> object:
    """Serialize a sequence as JSON, and prefix text that a spreadsheet would run as a formula with an apostrophe."""
    if isinstance(cell, list | tuple):
        return json.dumps(cell)
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell


def _iter_score_rows(workspace: Workspace, scope: Scope, _: VisitOptions) -> Iterator[tuple]:
    for video in sorted(filter(scope.overlaps_video, workspace.catalog.list_videos()), key=lambda video: video.name):
        offsets_s, scores, is_idle = results.load_video_scores(workspace.db, video.id)
        path = video.path
        for index in np.flatnonzero(scope.contains_offsets(video, offsets_s)).tolist():
            iso_time = video.format_iso(float(offsets_s[index]), "milliseconds")
            yield path, video.camera, float(offsets_s[index]), iso_time, float(scores[index]), int(is_idle[index])


def _iter_incident_rows(workspace: Workspace, scope: Scope, _: VisitOptions) -> Iterator[tuple]:
    for incident in results.load_incidents(workspace.db):
        if scope.contains_offset(workspace.catalog.videos[incident.peak_video_id], incident.peak_s):
            yield tuple(incident.to_summary_dict().values())


def _iter_visit_rows(workspace: Workspace, scope: Scope, options: VisitOptions) -> Iterator[tuple]:
    return (
        tuple(visit_record.to_summary_dict().values())
        for visit_record in find_visits(workspace, scope, options, with_thumbnails=False)
    )


TABLES: dict[str, tuple[tuple[str, ...], Callable[[Workspace, Scope, VisitOptions], Iterator[tuple]]]] = {
    "scores": (SCORE_FIELDS, _iter_score_rows),
    "incidents": (SUMMARY_FIELDS, _iter_incident_rows),
    "visits": (visit.SUMMARY_FIELDS, _iter_visit_rows),
}

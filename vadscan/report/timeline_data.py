"""The timeline's page data: for each camera and day, one character per time bin."""

from datetime import date, timedelta
from typing import Any

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.core.clock import DAY_S, TimeZone, to_wall_clock_s
from vadscan.core.incident import Incident
from vadscan.core.scope import Scope
from vadscan.report.summary import Summary
from vadscan.storage import metadata
from vadscan.storage.features import load_timelines

NO_FOOTAGE_CELL = ord(".")
MAX_DAY_COUNT = 400  # Only this many of the latest days are shown.
MAX_CELL_COUNT = 250_000  # over all cameras and days
BIN_DURATIONS_S = (60, 300, 600, 1800, 3600)  # The shortest that stays within MAX_CELL_COUNT is used.
EPOCH = date(1970, 1, 1)


def _encode_cells(cell_indices: np.ndarray, levels: np.ndarray, cell_count: int) -> str:
    """Return one character per cell: the digit of its highest activity level, or NO_FOOTAGE_CELL."""
    cells = np.full(cell_count, NO_FOOTAGE_CELL, np.uint8)
    np.maximum.at(cells, cell_indices, (levels + ord("0")).astype(np.uint8))
    return cells.tobytes().decode()


def build_timeline_data(
    db: Database, catalog: Catalog, timezone: TimeZone, summary: Summary, scope: Scope, incidents: list[Incident]
) -> dict[str, Any]:
    camera_names = {camera.camera for camera in summary.cameras}
    activity_by_camera = {
        camera: activity for camera, activity in metadata.ACTIVITY_BINS.load(db).items() if camera in camera_names
    }
    dated_activity = {}
    for camera, (bin_s, bins, levels) in (
        (camera, activity["dated"]) for camera, activity in activity_by_camera.items()
    ):
        timestamps = np.array(bins, int) * bin_s
        if (
            is_in_scope := scope.contains_timestamps(timestamps, timezone)
            | scope.contains_timestamps(timestamps + bin_s - 1, timezone)
        ).any():
            dated_activity[camera] = to_wall_clock_s(timestamps[is_in_scope], timezone), np.array(levels)[is_in_scope]
    # A camera without footage in the scope still gets a row.
    dated_activity |= {
        coverage.camera: (np.zeros(0, int),) * 2
        for coverage in summary.cameras
        if coverage.not_recorded_s and dated_activity and coverage.camera not in dated_activity
    }
    days = np.unique(
        np.concatenate([np.zeros(0, int), *(wall_times_s // DAY_S for wall_times_s, _ in dated_activity.values())])
    )
    # Include days without footage, unless the range is long and sparse.
    if len(days) and days[-1] - days[0] < max(31, 2 * len(days)):
        days = np.arange(days[0], days[-1] + 1)
    days = days[-MAX_DAY_COUNT:]
    bin_s = next(
        (
            duration_s
            for duration_s in BIN_DURATIONS_S
            if len(dated_activity) * len(days) * DAY_S / duration_s <= MAX_CELL_COUNT
        ),
        BIN_DURATIONS_S[-1],
    )
    bins_per_day, rows = DAY_S // bin_s, []
    for camera, (wall_times_s, levels) in dated_activity.items():
        is_retained = wall_times_s // DAY_S >= days[0]
        cell_indices = (
            np.searchsorted(days, wall_times_s[is_retained] // DAY_S) * bins_per_day
            + wall_times_s[is_retained] % DAY_S // bin_s
        )
        rows.append(
            {"camera": camera, "cells": _encode_cells(cell_indices, levels[is_retained], len(days) * bins_per_day)}
        )
    return {
        "days": [str(EPOCH + timedelta(days=day)) for day in days.tolist()],
        "perDay": bins_per_day,
        "dated": rows,
        "undated": []
        if scope.needs_clock
        and not any(camera.files_without_clock > len(camera.left_out) for camera in summary.cameras)
        else _build_undated_rows(db, catalog, activity_by_camera, incidents),
    }


def _build_undated_rows(
    db: Database, catalog: Catalog, activity_by_camera: dict[str, Any], incidents: list[Incident]
) -> list[dict[str, Any]]:
    """Return the rows of footage without a clock, which is concatenated in order of file name."""
    undated_activity = {
        camera: activity["undated"] for camera, activity in activity_by_camera.items() if activity["undated"][1]
    }
    timelines, rows = load_timelines(db, catalog.list_videos()) if undated_activity else {}, []
    for camera, (_, bins, levels) in undated_activity.items():
        starts_s, duration_s = timelines[camera].compute_undated_layout()
        markers = [
            [incident.rank, (starts_s[incident.peak_video_id] + incident.peak_s) / duration_s]
            for incident in incidents
            if incident.peak_video_id in starts_s
        ]
        rows.append(
            {"camera": camera, "cells": _encode_cells(np.array(bins), np.array(levels), bins[-1] + 1), "marks": markers}
        )
    return rows

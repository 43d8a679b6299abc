"""The page's visit gallery. Thumbnails are packed into sprite sheets to keep the number of files small."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import batched
from typing import Any

import cv2
import numpy as np
from sqlite_utils import Database

from vadscan.core.clock import TimeZone, format_iso, load_timezone
from vadscan.core.scope import Scope
from vadscan.core.video import VideosById
from vadscan.core.visit import KIND_DESCRIPTIONS, VISIT_KINDS
from vadscan.media.remuxer import decode_jpeg, encode_jpeg
from vadscan.report.clips import MediaStore
from vadscan.storage.visits import VisitThumbnail, list_thumbnails, load_thumbnails
from vadscan.tracking import visit_queries
from vadscan.utils.files import write_bytes
from vadscan.utils.formatting import format_offset, hash_values

MAX_VISIT_COUNT = 100_000  # visits in the gallery
THREAD_COUNT = 4  # threads that render sprite sheets
THUMBNAIL_SIZE_PX = 112  # side of a square thumbnail
SHEET_COLUMN_COUNT = 10  # thumbnails per row of a sprite sheet
SHEET_THUMBNAIL_COUNT = 100  # thumbnails in a full sprite sheet
JPEG_QUALITY = 70  # of sprite sheets, from 0 to 100


def build_visit_gallery(
    db: Database, videos: VideosById, timezone: TimeZone, scope: Scope, cameras: list[str], media_store: MediaStore
) -> dict[str, Any]:
    """Return the gallery's page data, and write the missing sprite sheets.

    Rows are ordered by hour, then camera, then descending display priority.
    """
    camera_indices = {name: index for index, name in enumerate(cameras)}
    camera_by_visit = {
        visit_id: camera_indices[camera]
        for visit_id, camera, _ in visit_queries.list_visits_in_scope(db, videos, scope, VISIT_KINDS, timezone)
        if camera in camera_indices
    }
    visits = list_thumbnails(db, camera_by_visit, MAX_VISIT_COUNT)
    visits_by_day = defaultdict(list)
    for visit in visits:  # Grouping by day keeps the sheets of past days unchanged between runs.
        visits_by_day[camera_by_visit[visit.id], (visit.started_at or "")[:10]].append(visit)
    sheets, sprite_positions = dict[str, Sequence[VisitThumbnail]](), dict[int, tuple[int, int]]()
    for sheet_visits in (
        batch
        for day_visits in visits_by_day.values()
        for batch in batched(day_visits, SHEET_THUMBNAIL_COUNT, strict=False)
    ):
        sprite_positions |= {visit.id: (len(sheets), cell_index) for cell_index, visit in enumerate(sheet_visits)}
        sheets[hash_values([(visit.id, visit.best_s, visit.thumbnail_byte_count) for visit in sheet_visits])] = (
            sheet_visits
        )
    _write_sheets(db, sheets, media_store)
    visits.sort(
        key=lambda visit: (
            not visit.started_at,
            (visit.started_at or "")[:13],
            camera_by_visit[visit.id],
            -visit.display_priority,
        )
    )
    rows = [
        [
            *(
                visit.id,
                camera_by_visit[visit.id],
                VISIT_KINDS.index(visit.kind),
                visit.started_at and visit.started_at[:19],
            ),
            *(max(1, round(visit.duration_s)), *sprite_positions[visit.id]),
            f"{videos[visit.best_video_id].path}@{format_offset(visit.best_s)}"
            if visit.best_video_id in videos
            else "@0:00",
            _get_end_time(videos, visit, timezone),
        ]
        for visit in visits
    ]
    kind_descriptions = {kind: KIND_DESCRIPTIONS[kind] for kind in VISIT_KINDS}
    return {
        "kinds": VISIT_KINDS,
        "kindDescriptions": kind_descriptions,
        "sheets": [
            [f"{media_store.directory.name}/{name}.jpg", -(-len(sheet_visits) // SHEET_COLUMN_COUNT)]
            for name, sheet_visits in sheets.items()
        ],
        "columnCount": SHEET_COLUMN_COUNT,
        "rows": rows,
        "omittedCount": len(camera_by_visit) - len(rows),
    }


def _get_end_time(videos: VideosById, visit: VisitThumbnail, default_timezone: TimeZone) -> str | None:
    """Return the local end time of `visit` in ISO format without a UTC offset, or None if it has no time of day."""
    if "T" not in (started_at := visit.started_at or ""):
        return None
    video = videos.get(visit.best_video_id)
    timezone = load_timezone(video.start.timezone_name) if video else default_timezone
    return format_iso(datetime.fromisoformat(started_at).timestamp() + visit.duration_s, timezone, "milliseconds")[:23]


def _write_sheets(db: Database, sheets: dict[str, Sequence[VisitThumbnail]], media_store: MediaStore) -> None:
    """Write the missing sprite sheets. Threads suffice, since most of the time is spent in OpenCV."""
    missing_names = [name for name in sheets if not media_store.restore_files(name)]
    with db.atomic():
        for name in missing_names:
            media_store.register_sources(name, (visit.best_video_id for visit in sheets[name]))
    thumbnails = (load_thumbnails(db, [visit.id for visit in sheets[name]]) for name in missing_names)
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        for name, sheet in zip(
            missing_names, executor.map(_render_sheet, thumbnails, buffersize=2 * THREAD_COUNT), strict=True
        ):
            write_bytes(media_store.directory / f"{name}.jpg", sheet)


def _render_sheet(thumbnails: list[bytes]) -> bytes:
    """Return a JPEG sprite sheet of the JPEG `thumbnails`. An empty thumbnail leaves its cell gray."""
    sheet = np.full(
        (-(-len(thumbnails) // SHEET_COLUMN_COUNT) * THUMBNAIL_SIZE_PX, SHEET_COLUMN_COUNT * THUMBNAIL_SIZE_PX, 3),
        40,
        np.uint8,
    )
    for cell_index, thumbnail in enumerate(thumbnails):
        top, left = (THUMBNAIL_SIZE_PX * coordinate for coordinate in divmod(cell_index, SHEET_COLUMN_COUNT))
        if thumbnail:
            sheet[top : top + THUMBNAIL_SIZE_PX, left : left + THUMBNAIL_SIZE_PX] = cv2.resize(
                decode_jpeg(thumbnail), (THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX)
            )
    return encode_jpeg(sheet, JPEG_QUALITY)

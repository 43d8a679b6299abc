"""The catalog's tables: video records and scenes."""

import os
from collections.abc import Iterable
from functools import cache
from itertools import accumulate, chain, pairwise
from operator import itemgetter

import numpy as np
from sqlite_utils import Database

from vadscan.core.video import CameraAssignment, FileState, MediaInfo, ScanState, StartTime, VideoRecord, VideosById
from vadscan.storage import metadata
from vadscan.storage.inserts import insert_rows
from vadscan.storage.metadata import increment_generation

# The column of each field of VideoRecord's sub-records. Changing a value needs a migration.
COLUMN_NAMES: dict[type, dict[str, str]] = {
    FileState: {
        "is_missing": "missing",
        "is_overwritten": "overwritten",
        "size": "size",
        "mtime_ns": "mtime_ns",
        "ctime_ns": "ctime_ns",
        "revision": "revision",
        "identity": "identity",
        "fingerprint": "fingerprint",
        "first_packet_crc": "opening",
    },
    MediaInfo: {
        "expected_duration_s": "expected_s",
        "pixel_count": "pixels",
        "has_audio": "has_sound",
        "frame_duration_s": "frame_s",
        "seek_points_json": "cuts_json",
        "discontinuities_json": "breaks_json",
        "creation_timestamp": "created",
        "wall_clock_timestamp": "wall_clock",
    },
    CameraAssignment: {
        "camera": "camera",
        "inferred_camera": "found_camera",
        "camera_group": "folder",
        "camera_aliases_json": "former_cameras_json",
        "is_secondary_stream": "is_copy",
    },
    StartTime: {
        "timestamp": "started",
        "source": "clock_source",
        "day_timestamp": "day",
        "timelapse_factor": "pace",
        "timezone_name": "zone",
    },
    ScanState: {
        "status": "status",
        "detail": "detail",
        "is_openable": "opens",
        "needs_retry": "retry",
        "covered_s": "covered_s",
        "checksums_json": "checksums_json",
    },
}
IDENTITY_COLUMNS = ("id", "name", "is_normal", "track", "first_track_id", "scene")
COLUMN_GROUPS = [
    IDENTITY_COLUMNS,
    *(
        tuple(COLUMN_NAMES[record_type][name] for name in record_type._fields)
        for record_type in (FileState, MediaInfo, CameraAssignment, StartTime, ScanState)
    ),
]
COLUMNS = tuple(chain.from_iterable(COLUMN_GROUPS))
WRITTEN_COLUMNS = (*COLUMNS, "path", "started_at")  # The public views read the last two.
UPSERT_CLAUSE = "on conflict (id) do update set " + ", ".join(
    f"{name} = excluded.{name}" for name in WRITTEN_COLUMNS[1:]
)


def load_videos(db: Database) -> VideosById:
    split_row = itemgetter(*(slice(*bounds) for bounds in pairwise(accumulate(map(len, COLUMN_GROUPS), initial=0))))
    make_record = tuple.__new__  # Unlike `_make`, it runs no Python code for each row.
    make_assignment = cache(CameraAssignment._make)  # The videos of a camera share one instance.
    rows = db.execute(f"select {', '.join(COLUMNS)} from videos")
    videos = {}
    for identity, file, media, assignment, start, scan in map(split_row, rows):
        video_id, name, is_normal, track_index, first_track_id, scene = identity
        videos[video_id] = VideoRecord(
            video_id,
            os.fsdecode(name),
            is_normal,
            track_index,
            first_track_id,
            scene,
            make_record(FileState, file),
            make_record(MediaInfo, media),
            make_assignment(assignment),
            make_record(StartTime, start),
            make_record(ScanState, scan),
        )
    return videos


def _to_row(video: VideoRecord) -> tuple:
    """Return the values of WRITTEN_COLUMNS."""
    return (
        *(video.id, os.fsencode(video.name), video.is_normal, video.track_index, video.first_track_id, video.scene),
        *video.file,
        *video.media,
        *video.assignment,
        *video.start,
        *video.scan,
        video.path,
        video.format_iso(),
    )


def save_videos(db: Database, videos: Iterable[VideoRecord]) -> None:
    if rows := list(map(_to_row, videos)):
        with db.atomic():
            insert_rows(db, "videos", WRITTEN_COLUMNS, rows, upsert_clause=UPSERT_CLAUSE)
            increment_generation(db)


def delete_videos(db: Database, video_ids: Iterable[int]) -> None:
    rows = [(video_id,) for video_id in video_ids]
    if rows:
        with db.atomic():
            metadata.NEXT_VIDEO_ID.save(db, get_next_video_id(db))
            db.conn.executemany("delete from scores where video_id = ?", rows)
            db.conn.executemany("delete from videos where id = ?", rows)
            increment_generation(db)


def get_next_video_id(db: Database) -> int:
    """Return an id that has never been used. Ids are not reused, since open report pages may still refer to them."""
    return max(metadata.NEXT_VIDEO_ID.load(db), db.execute("select ifnull(max(id), 0) + 1 from videos").fetchone()[0])


def load_scenes(db: Database) -> list[tuple[str, np.ndarray, bool]]:
    """Return (name, float32 descriptor, is_daylight) for each scene, in insertion order."""
    rows = db.execute("select name, signature, is_daylight from scenes order by rowid")
    return [
        (name, np.frombuffer(descriptor, "<f2").astype(np.float32), bool(is_daylight))
        for name, descriptor, is_daylight in rows
    ]


def add_scene(db: Database, name: str, descriptor: np.ndarray, is_daylight: bool) -> None:
    db.table("scenes").insert(
        {"name": name, "signature": descriptor.astype("<f2").tobytes(), "is_daylight": is_daylight}
    )

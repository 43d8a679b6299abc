"""Registry of the images and clips that vadscan generates for internal use, and of their source videos.

A file is registered by its stem before it is written, so that `prune` finds all media of a video. Exports belong to the
user, and are not registered.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sqlite_utils import Database

from vadscan.utils.output_layout import (
    CHANGES_DIRECTORY,
    MEDIA_DIRECTORY,
    RETAINED_DIRECTORY,
    SEARCH_DIRECTORY,
    ZONES_DIRECTORY,
)

MEDIA_STEM_PATTERN = "[0-9a-f]" * 20
CLIP_DIRECTORIES = (MEDIA_DIRECTORY, SEARCH_DIRECTORY, RETAINED_DIRECTORY)
RECAP_PATTERN = "recap-*.mp4"
# Part of the migration to format 3. For an older clip, only the video that contains its peak is known.
MEDIA_SOURCES_SCHEMA = """
create table media_sources (
    name text not null, video_id integer not null references videos on delete cascade, primary key (name, video_id)
) without rowid;
create index media_sources_by_video on media_sources (video_id);
insert into media_sources (name, video_id) select name, video_id from saved_clips
"""


class SavedClip(NamedTuple):
    name: str
    video_id: int
    peak_s: float  # Offset of the peak in the source video.
    peak_at_s: float  # Offset of the peak in the clip.


def list_directory_media(directory: Path) -> list[Path]:
    return [*directory.glob(f"{MEDIA_STEM_PATTERN}.mp4"), *directory.glob(f"{MEDIA_STEM_PATTERN}.jpg")]


def list_media_files(db: Database, output_directory: Path) -> list[Path]:
    """Return the generated media in `output_directory`. An unregistered recap is excluded: it may be a user's file."""
    directories = (output_directory / name for name in (*CLIP_DIRECTORIES, CHANGES_DIRECTORY))
    return [
        *(path for directory in directories for path in list_directory_media(directory)),
        *(output_directory / ZONES_DIRECTORY).glob("*-[0-9a-f][0-9a-f][0-9a-f][0-9a-f].jpg"),
        *(path for path in output_directory.glob(RECAP_PATTERN) if get_source_ids(db, path.stem)),
    ]


def register_media(db: Database, name: str, video_ids: Iterable[int]) -> None:
    with db.atomic():
        db.execute("delete from media_sources where name = ?", [name])
        db.execute(
            "insert into media_sources (name, video_id) "
            "select ?, id from videos where id in (select value from json_each(?))",
            [name, json.dumps(list(video_ids))],
        )


def get_source_ids(db: Database, name: str) -> set[int]:
    return {video_id for (video_id,) in db.execute("select video_id from media_sources where name = ?", [name])}


def load_source_ids(db: Database) -> dict[str, set[int]]:
    source_ids = defaultdict(set)
    for name, video_id in db.execute("select name, video_id from media_sources"):
        source_ids[name].add(video_id)
    return dict(source_ids)


def load_saved_clips(db: Database) -> dict[str, SavedClip]:
    query = "select name, video_id, peak_s, peak_at_s from saved_clips"
    return {row[0]: SavedClip(*row) for row in db.execute(query)}


def save_clip(db: Database, clip: SavedClip) -> None:
    row = {"name": clip.name, "video_id": clip.video_id, "peak_s": clip.peak_s, "peak_at_s": clip.peak_at_s}
    db.table("saved_clips").insert(row, replace=True)


def unregister_absent_media(db: Database, output_directory: Path) -> None:
    names = json.dumps([path.stem for path in list_media_files(db, output_directory)])
    with db.atomic():
        for table in ("saved_clips", "media_sources"):
            db.execute(f"delete from {table} where name not in (select value from json_each(?))", [names])

"""The typed keys of the table `meta`, whose values are stored as JSON."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database


@dataclass(frozen=True)
class MetadataKey[Value]:
    stored_name: str
    default: Value

    def load(self, db: Database) -> Value:
        text = self._load_text(db)
        return copy.copy(self.default) if text is None else json.loads(text)

    def save(self, db: Database, value: Value) -> None:
        """Store `value`. If it is unchanged, no write lock is taken."""
        if (text := json.dumps(value)) != self._load_text(db):
            with db.atomic():
                db.execute("insert or replace into meta (key, value) values (?, ?)", [self.stored_name, text])

    def _load_text(self, db: Database) -> str | None:
        row = db.execute("select value from meta where key = ?", [self.stored_name]).fetchone()
        return row[0] if row else None


ARCHIVE_ID = MetadataKey[str]("identity", "")  # random; identifies this database in verdict files and exports
GENERATION = MetadataKey[int]("generation", 0)  # incremented by each change that makes the ranking stale
ROOTS = MetadataKey[list[tuple[bool, str]]]("roots", [])  # (is_normal, absolute path) of each scanned directory
NEXT_VIDEO_ID = MetadataKey[int]("next video", 1)  # so that the id of a pruned video is not reused
PRUNED_UNTIL = MetadataKey[float | None]("pruned until", None)  # timestamp at which the latest pruned footage ends
SERVER_PORT = MetadataKey[int | None]("port", None)

# Options of the latest scan or ranking
SCAN_OPTIONS = MetadataKey[dict[str, Any]]("options", {})  # the persisted fields of ScanOptions
PROMPT_SELECTION = MetadataKey[dict[str, Any]]("choice", {})  # see prompts/selection.py
EMBEDDING_SPACE_KEY = MetadataKey[str | None]("space", None)
MIN_EVENT_DURATIONS = MetadataKey[Sequence[Sequence[Any]]]("guarantees", [])  # each MinEventDuration used so far

# Results of the latest directory listing
SKIPPED_FILE_COUNTS = MetadataKey[dict[str, int]]("passed over", {})  # by reason
UNSUPPORTED_FILE_MESSAGES = MetadataKey[list[str]]("unusable", [])
ACCESS_ERRORS = MetadataKey[dict[str, str]]("closed", {})  # message by path

# Derived state
ASSIGNMENT_HASH = MetadataKey[str | None]("placed", None)  # of the inputs of cameras and start times
VISIT_SETTINGS_HASH = MetadataKey[str | None]("followed", None)
STREAM_COMPARISONS = MetadataKey[dict[Any, list[Any]]]("stream comparisons", {})  # [input hash, result] by video id
RANKING_STATE = MetadataKey[dict[str, Any]]("ranking state", {})  # the fields of RankingState
ACTIVITY_BINS = MetadataKey[dict[str, dict]]("heat", {})  # by camera


def increment_generation(db: Database) -> None:
    with db.atomic():
        GENERATION.save(db, GENERATION.load(db) + 1)

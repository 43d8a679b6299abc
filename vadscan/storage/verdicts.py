"""Stored verdicts and notes: one row per review entry."""

import json
from collections.abc import Iterable
from typing import Any

from sqlite_utils import Database

from vadscan.core.verdict import CardSnapshot, IncidentPeak, ReviewEntry, Verdicts, merge_entries
from vadscan.core.video import VideoSegment
from vadscan.storage.metadata import increment_generation


def load_entries(db: Database) -> list[ReviewEntry]:
    return [_from_row(row) for row in list(db.query("select * from verdicts where video_id is not null"))]


def load_verdicts(db: Database) -> Verdicts:
    return Verdicts.from_entries(load_entries(db))


def save_entries(db: Database, entries: Iterable[ReviewEntry]) -> int:
    """Merge `entries` into the stored ones, and return the number of subjects with a new or revised entry."""
    with db.atomic():
        stored_entries = load_entries(db)
        new_entries = set(merge_entries([*stored_entries, *entries])).difference(stored_entries)
        write_entries(db, new_entries)
        if new_entries:
            increment_generation(db)
    return len({entry.subject for entry in new_entries})


def write_entries(db: Database, entries: Iterable[ReviewEntry]) -> None:
    db.table("verdicts").insert_all(map(_to_row, entries), replace=True)


def _to_row(entry: ReviewEntry) -> dict[str, object]:
    subject, card = entry.subject, entry.card
    return {
        "subject_video_id": subject.video_id,
        "subject_peak_s": subject.peak_s,
        "cause": subject.trigger,
        "id": entry.id,
        "decided": entry.decided,
        "verdict": entry.verdict,
        "note": entry.note,
        "supersedes": json.dumps(entry.supersedes),
        "author": entry.author,
        "author_name": entry.author_name,
        "merged_times": json.dumps(entry.merged_times),
        "video_id": card.video_id,
        "peak_s": card.peak_s,
        "spans": json.dumps(card.segments),
        "kind": card.kind,
        "description": card.description,
        "grade": card.grade,
        "score": card.score,
    }


def _from_row(row: dict[str, Any]) -> ReviewEntry:
    segments = tuple(VideoSegment(*segment) for segment in json.loads(row["spans"]))
    return ReviewEntry(
        subject=IncidentPeak(row["subject_video_id"], row["subject_peak_s"], row["cause"]),
        id=row["id"],
        decided=row["decided"],
        card=CardSnapshot(
            row["video_id"], row["peak_s"], segments, row["kind"], row["description"], row["grade"], row["score"]
        ),
        verdict=row["verdict"],
        note=row["note"],
        supersedes=tuple(map(tuple, json.loads(row["supersedes"]))),
        author=row["author"],
        author_name=row["author_name"],
        merged_times=tuple(json.loads(row["merged_times"])),
    )

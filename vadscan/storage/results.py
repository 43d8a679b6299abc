"""Ranking results: frame scores, incidents and adaptation parameters."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from vadscan.core.incident import Incident
from vadscan.core.run_lengths import expand_runs
from vadscan.core.video import VideoSegment
from vadscan.storage.inserts import insert_rows
from vadscan.storage.verdicts import load_verdicts


class AdaptationRecord(NamedTuple):
    camera: str
    crop_type: str
    description: str
    kind: str
    bias: float
    scale_change: float
    scale: bytes | None  # Diagonal of the adaptation matrix A as float32, or None for the identity.


def clear_incidents(db: Database) -> None:
    for table in ("incidents", "adaptation"):
        db.execute(f"delete from {table}")


def delete_incidents(db: Database, video_ids: set[int]) -> None:
    """Delete the incidents that show any of `video_ids`."""
    ranks = [
        (incident.rank,)
        for incident in load_incidents(db)
        if not video_ids.isdisjoint(segment.video_id for segment in incident.segments)
    ]
    db.conn.executemany("delete from incidents where rank = ?", ranks)


def delete_scores(db: Database, video_ids: Iterable[int]) -> None:
    with db.atomic():
        db.execute(
            "delete from scores where video_id in (select value from json_each(?))", [json.dumps(list(video_ids))]
        )


def update_scores(db: Database, segment: VideoSegment, rows: list[tuple]) -> None:
    """Replace the scores of `segment` with `rows` of (offset_s, score, idle, count, step_s), writing only changes."""
    query = (
        "select offset_s, score, idle, count, step_s from scores where video_id = ? and offset_s >= ? and offset_s < ?"
    )
    stored_rows = set(db.conn.execute(query, segment))
    stale_keys = [(segment.video_id, row[0]) for row in stored_rows.difference(rows)]
    db.conn.executemany("delete from scores where video_id = ? and offset_s = ?", stale_keys)
    new_rows = ((segment.video_id, *row) for row in rows if row not in stored_rows)
    insert_rows(db, "scores", ("video_id", "offset_s", "score", "idle", "count", "step_s"), new_rows, "replace")


def load_video_scores(db: Database, video_id: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a video's offsets in seconds, scores and idle flags, each of shape (samples,)."""
    query = "select offset_s, score, idle, count, step_s from scores where video_id = ? order by offset_s"
    offsets_s, scores, is_idle, counts, steps_s = np.reshape(db.execute(query, [video_id]).fetchall(), (-1, 5)).T
    counts = counts.astype(int)
    return expand_runs(offsets_s, counts, steps_s).round(3), np.repeat(scores, counts), np.repeat(is_idle, counts)


def add_incidents(db: Database, incidents: Iterable[Incident]) -> None:
    db.table("incidents").insert_all(
        {
            "rank": incident.rank,
            "video_id": incident.segments[0].video_id,
            "start_s": incident.start_s,
            "end_s": incident.end_s,
            "score": incident.score,
            "reason": incident.reason,
            "details": json.dumps(incident.to_json()),
        }
        for incident in incidents
    )


def load_incidents(db: Database) -> list[Incident]:
    """Return the incidents in rank order with their current verdicts, which may be newer than the ranking."""
    rows = db.execute("select details from incidents order by rank")
    verdicts = load_verdicts(db)
    incidents = [Incident.from_json(json.loads(details)) for (details,) in rows]
    for incident, verdict in zip(
        incidents, verdicts.match_peaks([incident.peak for incident in incidents]), strict=True
    ):
        incident.apply_verdict(verdict)
    return incidents


def add_adaptation_records(db: Database, records: Iterable[AdaptationRecord]) -> None:
    db.table("adaptation").insert_all(
        {
            "camera": record.camera,
            "view": record.crop_type,
            "description": record.description,
            "kind": record.kind,
            "bias": record.bias,
            "scale_change": record.scale_change,
            "scale": record.scale,
        }
        for record in records
    )


def load_mean_biases(db: Database, cameras: list[str]) -> list[tuple[str, str, float]]:
    """Return (prompt, kind, mean bias over `cameras`) for each prompt, in ascending order of bias."""
    from_clause = "from adaptation where camera in (select value from json_each(?))"
    return db.execute(
        f"select description, kind, avg(bias) {from_clause} group by 1, 2 order by 3, 1", [json.dumps(cameras)]
    ).fetchall()

"""Stored visits (table `stays`), the rule miss cache, and the occupancy retained from pruned footage."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from vadscan.core.feature_set import TRACK_FEATURES
from vadscan.core.tracks import TRACK_POINT_DTYPE
from vadscan.core.video import VideoRecord, VideoSegment
from vadscan.core.visit import PERSON, Visit
from vadscan.storage.inserts import insert_row, insert_rows

TRACK_FEATURES_CONDITION = f"channel_id in (select id from channels where name = '{TRACK_FEATURES}')"
BATCH_SIZE = 500  # Visits fetched per query.
IN_JSON_ARRAY = "in (select value from json_each(?))"


def list_videos_pending_visits(db: Database) -> set[int]:
    """Return the ids of the videos whose tracks have not been built into visits."""
    query = f"select video_id from extractions where is_usable and not is_followed and {TRACK_FEATURES_CONDITION}"
    return {video_id for (video_id,) in db.execute(query)}


def invalidate_visits(db: Database, video_id: int) -> None:
    db.execute("update extractions set is_followed = 0 where video_id = ?", [video_id])


def list_start_video_ids(db: Database, last_video_ids: list[int]) -> set[int]:
    """Return the ids of the first videos of the visits that end in `last_video_ids`."""
    return {
        row[0]
        for row in db.execute(
            f"select video_id from stays where last_video_id {IN_JSON_ARRAY}", [json.dumps(last_video_ids)]
        )
    }


def replace_visits(db: Database, video_ids: list[int], visits: Iterable[tuple[Visit, int]]) -> None:
    """Replace the visits that start or end in `video_ids` with `visits`, given as (visit, id of its last video).

    A visit with the same first video, start offset and class as a replaced one inherits its id.
    """
    parameters = [json.dumps(video_ids)]
    from_clause = f"from stays where last_video_id {IN_JSON_ARRAY} or video_id {IN_JSON_ARRAY}"
    previous_ids = {
        tuple(key): row_id
        for row_id, *key in db.execute(f"select id, video_id, start_s, what {from_clause}", parameters * 2)
    }
    db.execute(f"delete {from_clause}", parameters * 2)
    for visit, last_video_id in visits:
        video_id = visit.segments[0].video_id
        header_row = {
            "id": previous_ids.pop((video_id, visit.start_s, visit.kind), None),
            "video_id": video_id,
            "last_video_id": last_video_id,
            "start_s": visit.start_s,
            "end_s": visit.end_s,
            "first": visit.start_timestamp,
            "duration_s": visit.duration_s,
            "started_at": visit.started_at,
            "what": visit.kind,
            "label": visit.label,
            "best_video_id": visit.best_video_id,
            "best_s": visit.best_s,
            "best_after_s": visit.time_to_best_s,
            "box": json.dumps(visit.box),
            "picture_bytes": len(visit.picture),
        }
        data_row = {
            "id": insert_row(db, "stays", header_row),
            "spans": json.dumps(visit.segments),
            "route": json.dumps(visit.route),
            "stops": json.dumps([stop._asdict() for stop in visit.stops]),
            "points": visit.points.tobytes(),
            "width": visit.quantized_embeddings.shape[1],
            "looks": visit.quantized_embeddings.tobytes(),
            "picture": visit.picture,
        }
        insert_row(db, "stay_data", data_row)
    db.execute(f"update extractions set is_followed = 1 where video_id {IN_JSON_ARRAY}", parameters)


def delete_visits(db: Database, video_id: int) -> None:
    """Delete the visits that start in `video_id`. Those that end in another video are marked for rebuilding."""
    last_videos_query = "select last_video_id from stays where video_id = ?"
    db.execute(f"update extractions set is_followed = 0 where video_id in ({last_videos_query})", [video_id])
    db.execute("delete from stays where video_id = ?", [video_id])


class VisitHeader(NamedTuple):
    id: int
    video_id: int
    kind: str
    start_timestamp: float | None
    duration_s: float
    start_s: float


def list_visits(db: Database, kinds: Sequence[str], video_ids: list[int] | None = None) -> list[VisitHeader]:
    """Return the visits of `kinds` that start in `video_ids` (None for all). Much faster than `load_visits`."""
    query = f"select id, video_id, what, first, duration_s, start_s from stays where what {IN_JSON_ARRAY}"
    parameters = [json.dumps(kinds)]
    if video_ids is not None:
        query = f"{query} and video_id {IN_JSON_ARRAY}"
        parameters = [*parameters, json.dumps(video_ids)]
    return list(map(VisitHeader._make, db.execute(query, parameters)))


class VisitThumbnail(NamedTuple):
    id: int
    kind: str
    started_at: str | None
    duration_s: float
    best_video_id: int
    best_s: float
    thumbnail_byte_count: int
    area: float

    @property
    def display_priority(self) -> float:
        return self.area * bool(self.thumbnail_byte_count) * (1 if self.kind == PERSON else 0.1)


def list_thumbnails(db: Database, visit_ids: Iterable[int], max_count: int) -> list[VisitThumbnail]:
    """Return the thumbnail metadata of the latest `max_count` of `visit_ids`, in chronological order."""
    left, top, right, bottom = (f"json_extract(box, '$[{edge}]')" for edge in range(4))
    area = f"({right} - {left}) * ({bottom} - {top})"
    columns = f"id, what, started_at, duration_s, best_video_id, best_s, picture_bytes, {area}"
    latest_query = f"select id from stays where id {IN_JSON_ARRAY} order by started_at desc, id desc limit ?"
    query = f"select {columns} from stays where id in ({latest_query}) order by started_at, id"
    return list(map(VisitThumbnail._make, db.execute(query, [json.dumps(list(visit_ids)), max_count])))


def load_thumbnails(db: Database, visit_ids: list[int]) -> list[bytes]:
    thumbnails = dict(
        db.execute(f"select id, picture from stay_data where id {IN_JSON_ARRAY}", [json.dumps(visit_ids)])
    )
    return [thumbnails[visit_id] for visit_id in visit_ids]


def list_visit_ids(db: Database, video_ids: Iterable[int]) -> list[int]:
    """Return the ids of the visits that start or end in `video_ids`."""
    query = f"select id from stays where video_id {IN_JSON_ARRAY} or last_video_id {IN_JSON_ARRAY}"
    return [row[0] for row in db.execute(query, [json.dumps(list(video_ids))] * 2)]


def load_visits(
    db: Database, videos: dict[int, VideoRecord], visit_ids: Iterable[int], with_thumbnails: bool = False
) -> Iterator[Visit]:
    query = f"""
        select id, video_id, what, label, spans, points, best_video_id, best_s, best_after_s, box, width, looks,
               iif(?, picture, x''), first, started_at
        from stays join stay_data using (id) where id {IN_JSON_ARRAY}
    """
    # Each batch is fetched completely, since an open cursor would block the writing of a verdict.
    batches = map(json.dumps, batched(sorted(visit_ids), BATCH_SIZE, strict=False))
    for row in (row for batch in batches for row in db.execute(query, [with_thumbnails, batch]).fetchall()):
        (
            visit_id,
            video_id,
            kind,
            label,
            segments_json,
            points,
            best_video_id,
            best_s,
            time_to_best_s,
            box,
            width,
            embeddings,
            *other_values,
        ) = row
        video, (thumbnail, start_timestamp, started_at) = videos[video_id], other_values
        segments = [VideoSegment(*segment) for segment in json.loads(segments_json) if segment[0] in videos]
        yield Visit(
            *(
                kind,
                label,
                segments,
                np.frombuffer(points, TRACK_POINT_DTYPE),
                best_video_id,
                best_s,
                time_to_best_s,
                tuple(json.loads(box)),
            ),
            quantized_embeddings=np.frombuffer(embeddings, np.int8).reshape(-1, width or 1),
            picture=thumbnail,
            id=visit_id,
            camera=video.camera,
            path=video.path,
            best_path=videos.get(best_video_id, video).path,
            start_timestamp=start_timestamp,
            started_at=started_at,
            time_is_guess=video.is_time_guessed(segments[0].start_s),
        )


def load_rule_misses(db: Database) -> dict[str, np.ndarray]:
    """Return, by the hash of a rule set, the ids of the visits that are known to match none of its rules."""
    query = "select rules, json_group_array(id) from cleared group by rules"
    return {rules_hash: np.array(json.loads(visit_ids)) for rules_hash, visit_ids in db.execute(query)}


def save_rule_misses(db: Database, rules_hash: str, visit_ids: Iterable[int]) -> None:
    with db.atomic():
        insert_rows(db, "cleared", ("id", "rules"), ((visit_id, rules_hash) for visit_id in visit_ids), "replace")


def load_occupancy(db: Database) -> list[tuple[str, int, bool]]:
    """Return (inferred camera, half-hour slot, is_visited) for each slot of pruned footage."""
    return db.execute("select found_camera, slot, visited from habits").fetchall()


def add_occupancy(db: Database, rows: Iterable[tuple[str, int, bool]]) -> None:
    upsert_clause = "on conflict do update set visited = max(visited, excluded.visited)"
    insert_rows(db, "habits", ("found_camera", "slot", "visited"), rows, upsert_clause=upsert_clause)


def rename_occupancy_camera(db: Database, old_camera: str, new_camera: str) -> None:
    rows = db.execute("delete from habits where found_camera = ? returning slot, visited", [old_camera]).fetchall()
    add_occupancy(db, [(new_camera, slot, is_visited) for slot, is_visited in rows])

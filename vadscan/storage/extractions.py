"""Extraction state per video and feature set.

An extraction holds one feature set (table `channels`) of one revision of a video. Old features are deleted only when
the extraction that replaces them has finished.
"""

import json
import math
from collections import defaultdict
from typing import NamedTuple

from sqlite_utils import Database

from vadscan.core.clock import TIME_TOLERANCE_S, Discontinuity
from vadscan.core.content_signature import Checksum
from vadscan.core.feature_set import CROP_FEATURES, EmbeddingSpace, FeatureSet, StoredSegment
from vadscan.core.timeline import SegmentsByVideo
from vadscan.storage import metadata
from vadscan.storage.inserts import build_insert, insert_row, insert_rows

MIN_GROWTH_S = 1.0  # Seconds that a file must extend past its last part for that part to be retained.
SPACE_COLUMNS = ("key", "model", "model_identity", "period_s", "has_objects")
FEATURE_SET_KEY_COLUMNS = ("name", "version", "space", "variant")
FEATURE_SET_ID_QUERY = f"select id from channels where ({', '.join(FEATURE_SET_KEY_COLUMNS)}) = (?, ?, ?, ?)"
# The other extractions of the same video and feature set name as extraction `:id`.
SIBLING_EXTRACTIONS_QUERY = """
    select other.id from extractions target join channels c on c.id = target.channel_id
    join extractions other on other.video_id = target.video_id and other.id != target.id
    join channels other_c on other_c.id = other.channel_id and other_c.name = c.name
    where target.id = :id
"""


class ExtractionProgress(NamedTuple):
    """The result of reading one part of a file, from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    covered_s: float = 0.0
    problem: str | None = None
    needs_retry: bool = False  # The failure is transient: it may clear without the file changing.
    precision: str | None = None  # Numeric precision of the encoder that embedded the part.
    checksum: Checksum | None = None
    discontinuities: tuple[Discontinuity, ...] = ()


def _get_key_values(feature_set: FeatureSet) -> list:
    """Return the values of FEATURE_SET_KEY_COLUMNS for `feature_set`."""
    return [feature_set.name, feature_set.version, feature_set.space.key, feature_set.variant]


def save_embedding_space(db: Database, space: EmbeddingSpace) -> None:
    """Insert `space`, or fill in the model of a stored space that format 1 recorded without one."""
    upsert_clause = (
        "on conflict (key) do update set (model, model_identity, period_s, has_objects) = "
        "(excluded.model, excluded.model_identity, excluded.period_s, excluded.has_objects) where model is null"
    )
    row = space.key, space.model, space.model_identity, space.period_s, space.has_objects
    with db.atomic():
        insert_rows(db, "spaces", SPACE_COLUMNS, [row], upsert_clause=upsert_clause)


def load_embedding_spaces(db: Database) -> dict[str, EmbeddingSpace]:
    return {row[0]: EmbeddingSpace(*row) for row in db.execute(f"select {', '.join(SPACE_COLUMNS)} from spaces")}


def list_complete_revisions(db: Database, feature_set: FeatureSet) -> set[tuple[int, int]]:
    """Return (video id, revision) for each complete extraction of `feature_set`."""
    query = f"select video_id, revision from extractions where is_complete and channel_id = ({FEATURE_SET_ID_QUERY})"
    return set(db.execute(query, _get_key_values(feature_set)))


def load_crop_variants(db: Database) -> dict[int, set[str]]:
    """Return the variants of each video's usable crop features, by video id."""
    query = (
        "select video_id, variant from extractions join channels c on c.id = channel_id where is_usable and name = ?"
    )
    variants = defaultdict(set)
    for video_id, variant in db.execute(query, [CROP_FEATURES]):
        variants[video_id].add(variant)
    return dict(variants)


def find_extraction(db: Database, video_id: int, revision: int, feature_set: FeatureSet) -> int | None:
    query = f"select id from extractions where video_id = ? and revision = ? and channel_id = ({FEATURE_SET_ID_QUERY})"
    row = db.execute(query, [video_id, revision, *_get_key_values(feature_set)]).fetchone()
    return row and row[0]


def begin_extraction(db: Database, video_id: int, revision: int, feature_set: FeatureSet) -> int:
    """Return the id of the extraction, creating it if it does not exist."""
    if extraction_id := find_extraction(db, video_id, revision, feature_set):
        return extraction_id
    save_embedding_space(db, feature_set.space)
    db.execute(build_insert("channels", FEATURE_SET_KEY_COLUMNS, "ignore"), _get_key_values(feature_set))
    statement = f"insert into extractions (video_id, revision, channel_id) values (?, ?, ({FEATURE_SET_ID_QUERY}))"
    return db.execute(statement, [video_id, revision, *_get_key_values(feature_set)]).lastrowid or 0


def extend_extraction(db: Database, video_id: int, revision: int, feature_set: FeatureSet, length_s: float) -> None:
    """Move the usable extraction of a file that has grown to `length_s` to its new `revision`.

    Extracted features are retained. The last part is read again only if it had a problem, or if it ends within
    MIN_GROWTH_S of `length_s`.
    """
    query = f"select id from extractions where video_id = ? and is_usable and channel_id = ({FEATURE_SET_ID_QUERY})"
    row = db.execute(query, [video_id, *_get_key_values(feature_set)]).fetchone()
    if row and not find_extraction(db, video_id, revision, feature_set):
        end_sql = "max(0, start_s) + covered_s"
        with db.atomic():
            db.execute("update extractions set revision = ?, is_complete = 0 where id = ?", [revision, *row])
            keep_condition = f"problem is null and {end_sql} < ? - {MIN_GROWTH_S}"
            db.execute(
                f"update progress set end_s = {end_sql} where extraction_id = ? and end_s = ? and {keep_condition}",
                [*row, math.inf, length_s],
            )
            db.execute("delete from progress where extraction_id = ? and end_s = ?", [*row, math.inf])


def load_progress(db: Database, extraction_id: int | None) -> list[ExtractionProgress]:
    columns = "start_s, end_s, covered_s, problem, retry, precision, checksum, breaks"
    query = f"select {columns} from progress where extraction_id = ? order by part"
    return [
        ExtractionProgress(*scalar_values)._replace(
            checksum=checksum and Checksum.from_json(json.loads(checksum)),
            discontinuities=tuple(Discontinuity(*values) for values in json.loads(discontinuities)),
        )
        for *scalar_values, checksum, discontinuities in db.execute(query, [extraction_id])
    ]


def save_progress(db: Database, extraction_id: int, progress: ExtractionProgress) -> bool:
    """Record `progress` for one part, and return whether the caller should store that part's features.

    The part's previous features are deleted, unless `progress.needs_retry` is set and an earlier attempt stored some:
    those are retained, and the result is False.
    """
    segments_sql = "from spans where extraction_id = ? and start_s >= ? and start_s < ?"
    parameters = [extraction_id, progress.start_s - TIME_TOLERANCE_S, progress.end_s - TIME_TOLERANCE_S]
    retained_s = (
        db.execute(f"select total(end_s - start_s) {segments_sql}", parameters).fetchone()[0]
        if progress.needs_retry
        else 0.0
    )
    if retained_s:
        progress = progress._replace(covered_s=retained_s)
    else:
        db.execute(f"delete {segments_sql}", parameters)
    row = {
        "extraction_id": extraction_id,
        "part": round(1000 * max(0.0, progress.start_s)),  # the start in milliseconds
        "start_s": progress.start_s,
        "end_s": progress.end_s,
        "covered_s": progress.covered_s,
        "problem": progress.problem,
        "retry": progress.needs_retry,
        "precision": progress.precision,
        "checksum": progress.checksum and json.dumps(progress.checksum),
        "breaks": json.dumps(progress.discontinuities),
    }
    insert_row(db, "progress", row, "replace")
    return not retained_s


def finish_extraction(db: Database, extraction_id: int) -> bool:
    """Mark an extraction as usable once every part has been attempted, and delete those that it replaces.

    Return False and change nothing if a failed part overlaps features of another usable extraction.
    """
    failed_parts_sql = "from progress p where extraction_id = :id and retry"
    data_loss_query = f"""
        select 1 {failed_parts_sql} and exists (
            select 1 from spans s where extraction_id in ({SIBLING_EXTRACTIONS_QUERY} and other.is_usable)
            and s.start_s < p.end_s - {TIME_TOLERANCE_S} and p.start_s < s.end_s - {TIME_TOLERANCE_S}
        )
    """
    parameters = {"id": extraction_id}
    if db.execute(data_loss_query, parameters).fetchone():
        return False
    assignments = f"is_usable = 1, is_followed = 0, is_complete = not exists (select 1 {failed_parts_sql})"
    db.execute(f"update extractions set {assignments} where id = :id", parameters)
    db.execute(
        f"delete from extractions where id in ({SIBLING_EXTRACTIONS_QUERY} and other_c.space = c.space)", parameters
    )
    return True


def delete_extractions(db: Database, video_id: int) -> None:
    db.execute("delete from extractions where video_id = ?", [video_id])


def list_segments(db: Database, name: str = CROP_FEATURES) -> SegmentsByVideo:
    """Return the stored segments of the feature set `name`, by video id.

    One usable extraction is selected per video: by highest revision, then the last scan's embedding space, then the
    highest extraction id.
    """
    query = """
        select e.id, s.id, video_id, space, start_s, end_s, sample_count, active_count, idle_s, skipped_s, faults
        from extractions e join channels c on c.id = channel_id join spans s on extraction_id = e.id
        where is_usable and name = ? order by video_id, revision desc, space is not ?, e.id desc, start_s
    """
    segments, selected_extraction_ids = defaultdict(list), dict[int, int]()
    for extraction_id, *row in db.execute(query, [name, metadata.EMBEDDING_SPACE_KEY.load(db)]):
        if selected_extraction_ids.setdefault(row[1], extraction_id) == extraction_id:
            segments[row[1]].append(StoredSegment(*row))
    return dict(segments)


def list_videos_with_features(db: Database, name: str) -> set[int]:
    """Return the ids of the videos with usable features of the set `name`. Much faster than `list_segments`."""
    query = """
        select video_id from extractions e where is_usable and channel_id in (select id from channels where name = ?)
        and exists (select 1 from spans where extraction_id = e.id)
    """
    return {video_id for (video_id,) in db.execute(query, [name])}

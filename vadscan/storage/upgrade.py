"""Data migrations from each format to the next. Feature blobs are not rewritten, so they are fast at any size."""

import json
import os
import re
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

from sqlite_utils import Database

from vadscan.core.event_duration import MinEventDuration
from vadscan.core.feature_set import CROP_FEATURES, EmbeddingSpace, FeatureSet
from vadscan.core.legacy_verdicts import LegacyVerdict, convert_legacy_verdicts
from vadscan.core.timeline import resolve_segments
from vadscan.core.verdict import CardSnapshot, IncidentPeak, covers_peak, match_to_peaks
from vadscan.core.video import VideoSegment
from vadscan.storage import extractions, features, metadata
from vadscan.storage.verdicts import write_entries
from vadscan.storage.videos import load_videos
from vadscan.utils.formatting import hash_values

# Format 1 stored only hashes of its options. They are recovered by hashing plausible values.
DEFAULT_MODEL = "hf-hub:timm/vit_base_patch32_clip_224.openai"
DESCRIPTOR_BYTES = 2 * 40 * 24  # Size of one scene descriptor: 40 x 24 float16 values.
CANDIDATE_OPTION_VALUES = [twentieths / 20 for twentieths in range(2, 1201)]  # 0.1 to 60 in steps of 0.05


def migrate_format_1(db: Database) -> None:
    scan_metadata = metadata.MetadataKey[dict[str, Any]]("scanned", {}).load(db)
    _migrate_videos(db)
    _migrate_scenes(db)
    _migrate_features(db, scan_metadata)
    if scan_metadata:
        _migrate_options(db, scan_metadata)
    db.table("videos").transform(drop=["space", "stamp"])
    _migrate_verdicts(db)
    for rank, details in db.execute("select rank, details from incidents").fetchall():
        incident = json.loads(details)
        incident["spans"] = incident.pop("segments")
        db.execute("update incidents set details = ? where rank = ?", [json.dumps(incident), rank])
    db.execute("delete from meta where key in ('scanned', 'ranked', 'placed')")


def _migrate_videos(db: Database) -> None:
    db.execute("update videos set identity = fingerprint, overwritten = 0, opens = status != 'unreadable'")
    # An unread file must be probed again to find its timestamp discontinuities.
    db.execute("update videos set retry = 1 where status = 'pending' and id not in (select video_id from parts)")
    for video_id, name in db.execute("select id, name from videos where missing").fetchall():
        if match := re.fullmatch(rf"(.*) \(overwritten, {video_id}\)", os.fsdecode(name), re.DOTALL):
            db.execute("update videos set name = ?, overwritten = 1 where id = ?", [os.fsencode(match[1]), video_id])
    discontinuities = defaultdict[int, list](list)
    query = "select video_id, start_s, shift_s from spans s join videos v on v.id = video_id and v.stamp = s.stamp"
    for video_id, start_s, shift_s in db.execute(f"{query} order by 1, 2").fetchall():
        if shift_s != (discontinuities[video_id][-1][1] if discontinuities[video_id] else 0):
            discontinuities[video_id].append((start_s, shift_s))
    rows = [
        (json.dumps(video_discontinuities), video_id)
        for video_id, video_discontinuities in discontinuities.items()
        if video_discontinuities
    ]
    db.conn.executemany("update videos set breaks_json = ? where id = ?", rows)


def _migrate_scenes(db: Database) -> None:
    """Fill `scenes`. Format 1 encoded the scene index in the camera name, and did not record daylight."""
    for key, name, descriptors in db.execute("select folder, name, signatures from folder_views").fetchall():
        for index, byte_offset in enumerate(range(0, len(descriptors), DESCRIPTOR_BYTES)):
            scene, camera = f"{key}#{index}", f"{name} (view {index + 1})" if index else name
            descriptor = descriptors[byte_offset : byte_offset + DESCRIPTOR_BYTES]
            db.table("scenes").insert({"name": scene, "signature": descriptor, "is_daylight": False})
            statement = "update videos set scene = ? where found_camera = ? and folder = ? and is_normal = ?"
            db.execute(statement, [scene, camera, name, key.startswith("normal/")])
    db.execute("drop table folder_views")


def _migrate_features(db: Database, scan_metadata: dict[str, Any] | None) -> None:
    """Create an extraction for each format 1 stamp, which has the form "space-variant-revision".

    The stamp in a video's row identifies its usable features.
    """
    get_space = cache(lambda key: _recover_space(db, key, scan_metadata))
    stamps_query = """
        select v.id, s.stamp, s.stamp is v.stamp, ifnull(detail, '') like '%crashed%'
        from (select video_id, stamp from spans union select video_id, stamp from parts) s
        join videos v on v.id = video_id
    """
    for video_id, stamp, is_usable, has_failed_part in db.execute(stamps_query).fetchall():
        space_key, variant, revision = stamp.split("-")
        extraction_id = extractions.begin_extraction(
            db, video_id, int(revision), FeatureSet(CROP_FEATURES, 1, get_space(space_key), variant)
        )
        parameters = [is_usable, is_usable and not has_failed_part, extraction_id]
        db.execute("update extractions set is_usable = ?, is_complete = ? where id = ?", parameters)
        for statement in (
            "insert into new_spans"
            " (id, extraction_id, start_s, end_s, sample_count, active_count, idle_s, skipped_s, faults)"
            " select id, ?, start_s, end_s, sample_count, telling_count, idle_s, skipped_s, faults from spans",
            "insert into progress (extraction_id, part, start_s, end_s, covered_s, problem, retry, breaks)"
            " select ?, part, 0, 0, covered_s, problem, retry, '[]' from parts",
        ):
            db.execute(f"{statement} where video_id = ? and stamp = ?", [extraction_id, video_id, stamp])
    for statement in (
        "drop table parts",
        "drop table spans",
        "alter table new_spans rename to spans",
        "create index spans_by_extraction on spans (extraction_id)",
    ):
        db.execute(statement)


def _recover_space(db: Database, key: str, scan_metadata: dict[str, Any] | None) -> EmbeddingSpace:
    """Return the embedding space whose hash is `key`. Its model is None if no candidate matches."""
    if scan_metadata and key == scan_metadata["space"]:
        model = scan_metadata["model"]
        return EmbeddingSpace(
            key, model["name"], model["identity"], scan_metadata["period_s"], scan_metadata["has_objects"]
        )
    for name, identity in [
        (DEFAULT_MODEL, hash_values(DEFAULT_MODEL)),
        *([scan_metadata["model"].values()] if scan_metadata else []),
    ]:
        if rate := next(
            (rate for rate in CANDIDATE_OPTION_VALUES if hash_values(1, identity, rate, None) == key), None
        ):
            return EmbeddingSpace(key, name, identity, 1 / rate, False)
    query = "select sum(end_s - start_s) / sum(sample_count) from spans where stamp like ?"
    return EmbeddingSpace(key, None, None, db.execute(query, [f"{key}-%"]).fetchone()[0] or 1.0, False)


def _migrate_options(db: Database, scan_metadata: dict[str, Any]) -> None:
    """Recover the last scan's options from their hashes, and store them as metadata."""
    space = _recover_space(db, scan_metadata["space"], scan_metadata)
    extractions.save_embedding_space(db, space)
    durations_by_hash = {hash_values(duration_s, ()): duration_s for duration_s in (None, *CANDIDATE_OPTION_VALUES)}
    query = "select stamp from videos where space = ? and not missing order by id desc"
    variants = (stamp.split("-")[1] for (stamp,) in db.execute(query, [space.key]).fetchall() if stamp)
    duration_s = next((durations_by_hash[variant] for variant in variants if variant in durations_by_hash), 1.0)
    options = {
        "normal": dict(metadata.ROOTS.load(db)).get(True) if scan_metadata["with_normal"] else None,
        "model": None if space.model == DEFAULT_MODEL else space.model,
        "samples_per_second": round(1 / space.period_s, 9),
        "shortest_event": None if duration_s == 1 else duration_s,  # 1 s was the default in format 1.
        "exhaustive": duration_s is None,
    }
    metadata.SCAN_OPTIONS.save(db, options)
    metadata.MIN_EVENT_DURATIONS.save(db, [MinEventDuration.from_options(duration_s, duration_s is None)])
    metadata.EMBEDDING_SPACE_KEY.save(db, space.key)


def _migrate_verdicts(db: Database) -> None:
    query = "select id, video_id, start_s, end_s, peak_s from verdicts where video_id is not null"
    if rows := db.execute(query).fetchall():
        videos = load_videos(db)
        timelines = features.load_timelines(db, (video for video in videos.values() if not video.is_normal))
        for verdict_id, video_id, start_s, end_s, peak_s in rows:
            segments = resolve_segments(
                timelines.get(videos[video_id].camera), VideoSegment(video_id, start_s, end_s), peak_s
            )
            db.execute("update verdicts set spans = ? where id = ?", [json.dumps(segments), verdict_id])
    db.execute("update verdicts set judged = decided")
    # In format 1, a verdict superseded every earlier one whose peak it covered.
    verdicts = _load_format_2_verdicts(db, "verdicts")
    for index, verdict in enumerate(verdicts):
        if any(
            covers_peak(later_verdict, IncidentPeak(verdict.video_id, verdict.peak_s, ""))
            for later_verdict in verdicts[index + 1 :]
        ):
            db.execute("delete from verdicts where id = ?", [verdict.id])
    db.table("verdicts").transform(drop=["path", "camera", "start_s", "end_s"])


class Format2Verdict(NamedTuple):
    """A row of format 2's `verdicts`. Migrations must not depend on how the current format loads that table."""

    id: int
    video_id: int
    peak_s: float
    segments: tuple[VideoSegment, ...]
    changes: tuple[float, ...]
    trigger: str
    verdict: str | None
    note: str
    decided: float
    judged: float
    kind: str
    description: str


def _load_format_2_verdicts(db: Database, table: str) -> list[Format2Verdict]:
    columns = "id, video_id, peak_s, spans, changes, cause, verdict, note, decided, judged, kind, description"
    rows = db.execute(f"select {columns} from {table} where video_id is not null order by decided, id")
    return [
        Format2Verdict(
            row_id,
            video_id,
            peak_s,
            tuple(VideoSegment(*segment) for segment in json.loads(segments_json)),
            tuple(json.loads(changes_json)),
            *other_values,
        )
        for row_id, video_id, peak_s, segments_json, changes_json, *other_values in rows
    ]


def migrate_format_2(db: Database) -> None:
    """Convert each verdict to review entries, with the grade and score of its card if the stored ranking has one."""
    incidents = [json.loads(details) for (details,) in db.execute("select details from incidents order by rank")]
    peaks = [IncidentPeak(card["peak_video_id"], card["peak_s"], card.get("cause", "")) for card in incidents]
    rows = _load_format_2_verdicts(db, "format_2_verdicts")
    matched_rows = match_to_peaks((row for row in rows if row.verdict or row.note), peaks)
    grades = {row: (card["grade"], card["score"]) for card, row in zip(incidents, matched_rows, strict=True)}
    legacy_verdicts = (
        LegacyVerdict(
            CardSnapshot(row.video_id, row.peak_s, row.segments, row.kind, row.description, *grades.get(row, ())),
            *(row.trigger, row.verdict, row.note, row.decided),
            verdict_timestamp=row.judged,
            merged_times=(row.decided, *row.changes),
        )
        for row in rows
    )
    write_entries(db, convert_legacy_verdicts(legacy_verdicts, ()))
    db.execute("drop table format_2_verdicts")

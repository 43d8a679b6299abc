"""Serialization and import of verdicts, in the format that the page sends and saves."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf, nextafter
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from pydantic import ValidationError
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.core.legacy_verdicts import LegacyVerdict, convert_legacy_verdicts
from vadscan.core.scope import Scope
from vadscan.core.timeline import Timeline, resolve_segments
from vadscan.core.verdict import CardSnapshot, IncidentPeak, ReviewEntry, Verdict, select_live_entries
from vadscan.core.video import VideoRecord, VideosById, VideoSegment
from vadscan.report.verdict_file import FORMAT_VERSION, FileItem, VerdictFile
from vadscan.storage import metadata
from vadscan.storage.features import load_timelines
from vadscan.storage.results import load_incidents
from vadscan.storage.verdicts import load_entries, load_verdicts, save_entries
from vadscan.utils.errors import VadscanError
from vadscan.utils.files import format_validation_error, read_text, write_text
from vadscan.utils.formatting import pluralize
from vadscan.utils.output_layout import VERDICTS_FILE

MAX_VERDICT_BYTES = 100_000_000  # the size limit of a verdict file or request
PAGE_DATA_PATTERN = re.compile(r'<script type="application/json" id="data">(.*?)</script>', re.DOTALL)

log = logging.getLogger(__name__)


def serialize_verdict_target(
    videos: VideosById, video_id: int, peak_s: float, segments: Sequence[VideoSegment]
) -> dict[str, Any]:
    """Return the footage that a verdict refers to. The top-level offsets are relative to the video `video_id`."""

    def serialize_segment(video: VideoRecord, start_s: float, end_s: float) -> dict[str, Any]:
        return {"path": video.path, "fingerprint": video.file.identity or "", "start_s": start_s, "end_s": end_s}

    peak_index = next(index for index, segment in enumerate(segments) if segment.video_id == video_id)
    before_s, after_s = (
        sum(segment.length_s for segment in side_segments)
        for side_segments in (segments[:peak_index], segments[peak_index + 1 :])
    )
    start_s = min(peak_s, segments[peak_index].start_s - before_s)
    end_s = max(peak_s, segments[peak_index].end_s + after_s)
    serialized_segments = [
        serialize_segment(video, *segment[1:]) for segment in segments if (video := videos.get(segment.video_id))
    ]
    return serialize_segment(videos[video_id], start_s, end_s) | {
        "video": video_id,
        "peak_s": peak_s,
        "spans": serialized_segments,
    }


def _serialize_verdict(videos: VideosById, verdict: Verdict) -> dict[str, Any]:
    """Return the merged values and their entries. The text of superseded or deleted notes is omitted."""

    def serialize_card(card: CardSnapshot | Verdict) -> dict[str, Any]:
        return (
            serialize_verdict_target(videos, card.video_id, card.peak_s, card.segments)
            | {name: getattr(card, name) for name in ("kind", "description", "grade", "score")}
            | {"cause": verdict.trigger, "replaces": list(verdict.entries[0].subject[:2])}
        )

    live_entries = select_live_entries(verdict.entries)
    entries = [
        {name: value for name, value in serialize_card(entry.card).items() if name != "spans"}
        | {name: getattr(entry, name) for name in ("id", "decided", "verdict", "supersedes", "author", "author_name")}
        | {"note": entry.note if entry in live_entries else entry.note and "", "changes": entry.merged_times}
        | {"live": entry in live_entries}
        for entry in verdict.entries
    ]
    merged_values = {name: getattr(verdict, name) for name in ("verdict", "note", "decided")}
    return serialize_card(verdict) | merged_values | {"entries": entries}


def serialize_stored_verdicts(
    db: Database, videos: VideosById, scope: Scope | None = None, cards: Mapping[str, IncidentPeak] | None = None
) -> list[dict[str, Any]]:
    """Serialize the verdicts within `scope`.

    Each item's "card" is the id of the incident that shows it: one of a page's `cards`, or of the stored ranking.
    """
    verdicts = load_verdicts(db)
    if not verdicts.all_verdicts:
        return []
    peaks = {incident.id: incident.peak for incident in load_incidents(db)} | dict(cards or {})
    card_ids = dict(zip(verdicts.match_peaks(list(peaks.values())), peaks, strict=True))
    return [
        _serialize_verdict(videos, verdict) | {"card": card_ids.get(verdict)}
        for verdict in verdicts.all_verdicts
        if not scope or scope.contains_offset(videos[verdict.video_id], verdict.peak_s)
    ]


def write_page(db: Database, videos: VideosById, target: Path, html: str | None = None) -> None:
    """Write `html` (default: the page at `target`) to `target`, with the current verdicts on its footage.

    The database's write lock serializes a server's updates and a scan's new page, so that neither overwrites the other.
    """
    with db.atomic():
        current_html = target.read_bytes().decode() if html is None and target.exists() else ""
        new_html = html or current_html
        match = PAGE_DATA_PATTERN.search(new_html)
        if match and (data := json.loads(match[1])).get("format") == FORMAT_VERSION:
            _update_verdicts(db, videos, data)
            new_html = new_html[: match.start(1)] + str(htmlsafe_json_dumps(data)) + new_html[match.end(1) :]
        if new_html != current_html:
            write_text(target, new_html)


def _update_verdicts(db: Database, videos: VideosById, data: dict[str, Any]) -> None:
    """Update the verdicts in the page's `data`, adding only those on its cards, so none is outside its scope."""

    def get_subject(item: dict[str, Any]) -> tuple[int, float, str]:
        return *item["replaces"], item["cause"]

    entries = {card["id"]: card["entry"] for card in data["cards"]}
    peaks = {
        card_id: IncidentPeak(entry["video"], entry["peak_s"], entry["cause"]) for card_id, entry in entries.items()
    }
    verdicts = serialize_stored_verdicts(db, videos, cards=peaks)
    subjects = {*map(get_subject, data["verdicts"]), *peaks.values()}
    data["verdicts"] = [item for item in verdicts if item["card"] in peaks or get_subject(item) in subjects]
    subjects_by_card = {item["card"]: get_subject(item) for item in verdicts if item["card"]}
    used_subjects = set(subjects_by_card.values())
    for card_id, peak in peaks.items():
        subject = peak
        while subject in used_subjects:  # A verdict created at this peak may now be matched to another card.
            subject = subject._replace(peak_s=nextafter(subject.peak_s, inf))
        entries[card_id]["replaces"] = list(subjects_by_card.get(card_id, subject)[:2])


class _FootageResolver:
    """Resolves an entry's footage by fingerprint, since its path may now belong to other footage."""

    def __init__(self, db: Database, videos: list[VideoRecord], is_same_archive: bool) -> None:
        self._db, self._videos = db, videos
        self._is_same_archive = is_same_archive
        self._videos_by_fingerprint = defaultdict(list)
        for video in videos:
            for fingerprint in {video.file.identity, video.file.fingerprint}:
                self._videos_by_fingerprint[fingerprint].append(video)

    @cached_property
    def _timelines(self) -> dict[str, Timeline]:
        return load_timelines(self._db, self._videos)

    def find_card(self, item: FileItem) -> CardSnapshot | None:
        candidates = self._videos_by_fingerprint.get(item.fingerprint, [])
        if self._is_same_archive and item.video is not None:
            candidates = [video for video in candidates if video.id == item.video]
        if len(candidates) > 1:
            candidates = [video for video in candidates if video.path == item.path]
        if not candidates:
            return None
        video = candidates[0]
        segments = resolve_segments(
            self._timelines.get(video.camera), VideoSegment(video.id, item.start_s, item.end_s), item.peak_s
        )
        return CardSnapshot(video.id, item.peak_s, segments, item.kind, item.description, item.grade, item.score)


def parse_verdict_file(text: str | bytes) -> VerdictFile:
    try:
        return VerdictFile.model_validate_json(text)
    except ValidationError as error:
        raise VadscanError(f"not a file of verdicts from a report: {format_validation_error(error)}") from None


def store_verdicts(
    db: Database, catalog: Catalog, output_directory: Path, file: VerdictFile
) -> tuple[int, list[FileItem]]:
    """Store the verdicts in `file`. Returns the count of changed verdicts, and the items with unknown footage."""
    is_same_archive = file.archive == metadata.ARCHIVE_ID.load(db)
    resolver = _FootageResolver(db, catalog.list_videos(), is_same_archive)
    resolved_groups = [
        [(entry, resolver.find_card(entry)) for entry in item.entries or [item]] for item in file.verdicts
    ]
    resolved_items = [(item, card) for group in resolved_groups for item, card in group if card]
    if resolved_groups and not resolved_items and not is_same_archive:
        raise VadscanError("these verdicts are about another archive: name its output directory with --out")
    # Another database has different ids for the same videos.
    video_ids = {item.video: card.video_id for item, card in resolved_items}
    entries, legacy_verdicts = [], []
    for item, card in resolved_items:
        subject = None
        if item.replaces and (video_id := item.replaces[0] if is_same_archive else video_ids.get(item.replaces[0])):
            subject = IncidentPeak(video_id, item.replaces[1], item.cause)
        values = item.model_dump(include={"verdict", "decided", "author", "author_name"})
        values |= {"card": card, "merged_times": item.changes}
        if item.id:
            subject = subject or IncidentPeak(card.video_id, card.peak_s, item.cause)
            entries.append(ReviewEntry(subject, item.id, note=item.note, supersedes=item.supersedes, **values))
        else:
            values |= {"trigger": item.cause, "note": item.note or "", "subject": subject}
            previous = (item.was.verdict, item.was.note) if item.was else None
            legacy_verdicts.append(LegacyVerdict(previous=previous, verdict_timestamp=item.judged, **values))
    changed_count = 0
    if resolved_items:
        with db.atomic():
            entries += convert_legacy_verdicts(legacy_verdicts, load_entries(db))
            changed_count = save_entries(db, entries)
        write_verdict_backup(db, catalog.videos, output_directory)
    unresolved_items = (
        item for item, group in zip(file.verdicts, resolved_groups, strict=True) if not all(card for _, card in group)
    )
    return changed_count, list(unresolved_items)


def write_verdict_backup(db: Database, videos: VideosById, output_directory: Path) -> None:
    """Write all verdicts to a file, since they are the only data that cannot be rebuilt from footage.

    The file contains the current fingerprints, because a new database will know only those.
    """
    with db.atomic():  # Without the write lock, an older copy could replace a newer one.
        archive_id = metadata.ARCHIVE_ID.load(db)
        items = [_serialize_verdict(videos, verdict) for verdict in load_verdicts(db).all_verdicts]
        for item in (*items, *(entry for verdict_item in items for entry in verdict_item["entries"])):
            item["fingerprint"] = videos[item["video"]].file.fingerprint
        if items:
            text = json.dumps({"format": FORMAT_VERSION, "archive": archive_id, "verdicts": items}, indent=1)
            write_text(output_directory / VERDICTS_FILE.format(archive=archive_id[:8]), text)


def import_verdicts(db: Database, catalog: Catalog, output_directory: Path, path: Path) -> None:
    text = read_text(path, MAX_VERDICT_BYTES)
    if match := text.startswith("<") and PAGE_DATA_PATTERN.search(text):
        text = '{"format": 1, ' + match[1].removeprefix("{")  # A later "format" key overrides this one.
    try:
        changed_count, unresolved_items = store_verdicts(db, catalog, output_directory, parse_verdict_file(text))
    except VadscanError as error:
        raise VadscanError(f"{path}: {error}") from None
    log.info("Stored %s.", pluralize(changed_count, "new verdict"))
    if unresolved_items:
        log.warning(
            "Left out %s on footage that is gone, such as %s.",
            pluralize(len(unresolved_items), "verdict"),
            unresolved_items[0].path,
        )

"""Selects the footage of an export."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.video_lookup import VideoPathIndex
from vadscan.core.clock import TimeZone
from vadscan.core.incident import Incident
from vadscan.core.scope import Scope
from vadscan.core.timeline import resolve_segments
from vadscan.core.verdict import CONFIRMED, match_to_peaks
from vadscan.core.video import VideoRecord, VideosById, VideoSegment
from vadscan.core.visit import KIND_DESCRIPTIONS, VISIT_ID_PREFIX
from vadscan.ranking.incidents import POST_ROLL_S, PRE_ROLL_S
from vadscan.storage import incident_ids
from vadscan.storage.features import load_timelines
from vadscan.storage.results import load_incidents
from vadscan.storage.verdicts import load_verdicts
from vadscan.storage.visits import load_visits
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.utils.formatting import format_duration, format_local_time, parse_offset

MAX_RANGE_S = 24 * 3600  # maximum duration of one export
BEFORE_HIT_S = 5.0  # footage exported before a single offset, such as a search hit
AFTER_HIT_S = 10.0  # footage exported after it


@dataclass(frozen=True)
class ExportRequest:
    title: str
    segments: list[VideoSegment]
    metadata: dict[str, Any] | None = None
    visit_id: int | None = None  # the subject's visit

    def format_label(self, videos: VideosById) -> str:
        video, start_s = videos[self.segments[0].video_id], self.segments[0].start_s
        time_text = (
            clock.format_iso(start_s)[:19] if (clock := video.clock) else f"{Path(video.name).stem} {start_s:.0f}s"
        )
        return f"{video.camera} {time_text}"

    def format_description(self, videos: VideosById) -> str:
        video = videos[self.segments[0].video_id]
        duration_s = sum(segment.length_s for segment in self.segments)
        time_text = format_local_time(
            video.format_iso(self.segments[0].start_s), is_guess=video.is_time_guessed(self.segments[0].start_s)
        )
        reason = f" ({self.metadata['reason']})" if self.metadata else ""
        return f"{self.title}{reason}: {format_duration(duration_s)} of {video.camera}, {time_text}"


class Reference(NamedTuple):
    """A rank (3 or #3), an incident id (E12) or a visit id (V34)."""

    prefix: str  # empty for a rank
    number: int

    def find_incident(self, incidents: Iterable[Incident]) -> Incident | None:
        if self.prefix:
            return next((incident for incident in incidents if incident.id == f"{self.prefix}{self.number}"), None)
        return next((incident for incident in incidents if incident.rank == self.number), None)


def parse_reference(text: str) -> Reference | None:
    match = re.fullmatch(rf"(?i)(#?|{incident_ids.INCIDENT_ID_PREFIX}|{VISIT_ID_PREFIX})(\d{{1,15}})", text)
    return Reference(match[1].upper().removeprefix("#"), int(match[2])) if match else None


def select_by_name(db: Database, catalog: Catalog, name: int | str) -> ExportRequest:
    """Select by rank, incident id (E12), visit id (V34) or FILE@OFFSET."""
    text = str(name).strip()
    if "@" in text:
        return _select_by_offset(db, catalog, text)
    if not (reference := parse_reference(text)):
        raise UsageError(
            f"{text!r} is not a rank, an incident's id (E12), a visit (V34) or a FILE@OFFSET (gate.mp4@0:08)"
        )
    prefix, number = reference
    if prefix == VISIT_ID_PREFIX:
        return _select_visit(db, catalog, number)
    incidents = load_incidents(db)
    if incident := reference.find_incident(incidents):
        title = f"incident {incident.rank} of the report, {incident.id}"
        return ExportRequest(title, incident.segments, incident.to_summary_dict(), incident.visit_id)
    for record in incident_ids.load_id_records(db) if prefix else ():
        if record.number == number and (segments := _filter_cataloged_segments(catalog.videos, record.segments)):
            return ExportRequest(
                f"incident {record.id}", segments, {"id": record.id, "reason": record.reason}, record.visit_id
            )
    raise VadscanError(f"there is no incident {text}; the last report ranked {len(incidents)}")


def _filter_cataloged_segments(
    videos: VideosById, segments: list[VideoSegment] | tuple[VideoSegment, ...]
) -> list[VideoSegment]:
    return [segment for segment in segments if segment.video_id in videos]


def _extend_to_last_frame(video: VideoRecord) -> VideoRecord:
    """Return a copy of `video` with the scanned duration, if the header declares a shorter one."""
    duration_s = max(video.media.expected_duration_s, video.scan.covered_s)
    return replace(video, media=video.media._replace(expected_duration_s=duration_s))


def _resolve_range(db: Database, catalog: Catalog, requested: VideoSegment, anchor_s: float) -> list[VideoSegment]:
    timeline = load_timelines(db, catalog.list_videos()).get(catalog.videos[requested.video_id].camera)
    return list(resolve_segments(timeline, requested, anchor_s))


def _select_visit(db: Database, catalog: Catalog, visit_id: int) -> ExportRequest:
    if not (visit := next(load_visits(db, catalog.videos, [visit_id]), None)):
        raise VadscanError(f"there is no visit {VISIT_ID_PREFIX}{visit_id}: vadscan visits lists them")
    requested = VideoSegment(
        visit.segments[0].video_id,
        visit.start_s - PRE_ROLL_S,
        min(visit.end_s, visit.start_s + MAX_RANGE_S) + POST_ROLL_S,
    )
    metadata = {
        "id": f"{VISIT_ID_PREFIX}{visit_id}",
        "reason": f"{KIND_DESCRIPTIONS[visit.kind]}, {format_duration(visit.duration_s)}",
    }
    return ExportRequest(
        f"visit {metadata['id']}", _resolve_range(db, catalog, requested, visit.start_s), metadata, visit_id
    )


def _select_by_offset(db: Database, catalog: Catalog, text: str) -> ExportRequest:
    """Select by FILE@0:08 (padded around the offset), FILE@0:08-0:30 (exact) or FILE@0:08- (to the file's end)."""
    name, _, offsets = text.rpartition("@")
    video = _extend_to_last_frame(VideoPathIndex(catalog.list_videos()).find_video(name))
    start, is_range, end = offsets.partition("-")
    start_s = parse_offset(start or "0")
    end_s = parse_offset(end) if end.strip() else video.media.expected_duration_s if is_range else start_s + AFTER_HIT_S
    if not start_s < min(end_s, video.media.expected_duration_s):
        raise VadscanError(
            f"{video.path} lasts {format_duration(video.media.expected_duration_s)}, and has nothing at {offsets}"
        )
    requested = VideoSegment(video.id, start_s - BEFORE_HIT_S * (not is_range), min(end_s, start_s + MAX_RANGE_S))
    return ExportRequest(text, _resolve_range(db, catalog, requested, start_s))


def select_confirmed(db: Database, videos: VideosById, scope: Scope) -> list[ExportRequest]:
    """Select from the stored verdicts, which may be newer than the last ranking or outside its scope."""
    verdicts = [verdict for verdict in load_verdicts(db) if verdict.verdict == CONFIRMED]
    requests = []
    for verdict, record in zip(
        verdicts,
        match_to_peaks(incident_ids.load_id_records(db), [verdict.peak for verdict in verdicts]),
        strict=True,
    ):
        if scope.contains_offset(videos[verdict.video_id], verdict.peak_s):
            metadata = {"reason": f"{verdict.kind}: {verdict.description}", "verdict": CONFIRMED, "note": verdict.note}
            title = f"confirmed incident {record.id if record else ''}".strip()
            segments = _filter_cataloged_segments(videos, verdict.segments)
            requests.append(
                ExportRequest(
                    title, segments, metadata | {"id": record and record.id}, record.visit_id if record else None
                )
            )
    return requests


def select_time_range(videos: Iterable[VideoRecord], scope: Scope, timezone: TimeZone) -> ExportRequest:
    """Select one camera's footage within `scope`. An open end extends to the end of that footage."""
    videos = [video for video in videos if scope.has_camera(video) and not video.is_missing]
    if len({video.camera for video in videos}) > 1 or scope.hours or not scope.needs_clock:
        raise UsageError(
            "name an incident, a visit or a FILE@OFFSET; or give --confirmed, or one --camera with --since or --until"
        )
    clock_segments = [
        (clock_segment, video.id)
        for video in map(_extend_to_last_frame, videos)
        if (clock := video.clock)
        for clock_segment in clock.list_segments()
    ]
    segments = list[VideoSegment]()
    since, until = scope.bounds
    start_timestamp = np.inf
    end_timestamp = scope.bounds[0]
    for clock_segment, video_id in sorted(clock_segments):
        # File names have a resolution of one second, so a slight overlap is not duplicate footage.
        if clipped := clock_segment.clip_to_interval(
            since if end_timestamp - clock_segment.start_timestamp < 2 else end_timestamp, until
        ):
            segments.append(VideoSegment(video_id, clipped.start_s, clipped.end_s))
            start_timestamp, end_timestamp = (
                min(start_timestamp, clipped.start_timestamp),
                max(end_timestamp, clipped.end_timestamp),
            )
    if not segments:
        raise VadscanError(f"the archive has no footage within {scope.format_description(timezone)}")
    if (until - since if np.isfinite(until - since) else end_timestamp - start_timestamp) > MAX_RANGE_S:
        raise UsageError("one export holds at most 24 hours: give both --since and --until")
    return ExportRequest("the time range", segments)

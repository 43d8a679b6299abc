"""Writes one export directory, with a manifest of its provenance."""

import hashlib
import json
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.config.options import ExportOptions
from vadscan.core.file_segment import FileSegment
from vadscan.core.video import VideoRecord, VideoSegment
from vadscan.evidence.annotation import create_annotator, describe_alterations
from vadscan.evidence.redaction import list_withheld, redact_incident
from vadscan.evidence.selection import ExportRequest
from vadscan.evidence.storage import compute_sha256, publish_directory, stage_directory
from vadscan.media import remuxer
from vadscan.media.checksums import verify_content
from vadscan.media.encoder import EncodingProfile, encode_segments
from vadscan.models.base import ObjectDetector
from vadscan.storage import metadata
from vadscan.utils.errors import UnreadableVideoError

MANIFEST_FILE = "manifest.json"
PLAYABLE_PROFILE = EncodingProfile(max_short_side=1080)


def compute_export_identity(db: Database, request: ExportRequest, options: ExportOptions) -> dict[str, Any]:
    """Return the values by which a later `export --confirmed` recognizes this export as existing.

    `content` is stored in manifests, so its value for an unblurred export must stay the same in every version.
    """
    incident, blur_key = redact_incident(request.metadata, options), options.blur and ("blur", *list_withheld(options))
    return {
        "archive": metadata.ARCHIVE_ID.load(db),
        "content": _hash_content(request.segments, incident, options.timestamp, blur_key),
        "spans": [list(segment) for segment in request.segments],
    }


def _hash_content(segments: list[VideoSegment], *values: object) -> str:
    """Hash a fixed text format, so that stored hashes do not depend on the segment's class and field names."""
    texts = ("Span(video_id={!r}, start_s={!r}, end_s={!r})".format(*segment) for segment in segments)
    text = f"([{', '.join(texts)}], {', '.join(map(repr, values))})"
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _describe_source(catalog: Catalog, segment: VideoSegment, source_video: VideoRecord) -> dict[str, Any]:
    video = catalog.videos[segment.video_id]
    clock = video.clock
    return {
        "path": source_video.path,
        "sha256": compute_sha256(catalog.get_path(source_video)),
        "start_s": round(segment.start_s, 3),
        "end_s": round(segment.end_s, 3),
        "from": clock and clock.format_iso(segment.start_s, "auto"),
        "to": clock and clock.format_iso(segment.end_s, "auto", is_end=True),
        "clock": video.start.source,
        "damage": video.scan.detail and video.scan.detail.replace(str(catalog.get_path(video)), video.path),
    }


def find_source_file(catalog: Catalog, video: VideoRecord) -> VideoRecord:
    """Return `video`, or else a copy of it, whose file is verified to contain its footage now."""
    copies = [
        candidate
        for candidate in catalog.list_videos()
        if candidate.file.fingerprint == video.file.fingerprint and not candidate.is_missing
    ]
    for candidate in sorted([video, *copies], key=lambda candidate: candidate is not video):
        if catalog.get_path(candidate).exists() and verify_content(
            catalog.get_path(candidate), video.content_signature, thorough=True
        ):
            return candidate
    if video.is_missing or not catalog.get_path(video).exists():
        raise UnreadableVideoError(f"{video.path} is no longer in the archive; the report may still hold its clip")
    raise UnreadableVideoError(f"{video.path} has changed since it was scanned: scan again")


def write_export(
    db: Database,
    catalog: Catalog,
    request: ExportRequest,
    target: Path,
    options: ExportOptions,
    detector: ObjectDetector,
    *,
    is_confirmed: bool,
) -> Path:
    """Write the export to the new directory `target`, with a numeric suffix if that exists. Returns its path."""
    videos = [catalog.videos[segment.video_id] for segment in request.segments]
    source_videos = [find_source_file(catalog, video) for video in videos]
    paths = [catalog.get_path(source_video) for source_video in source_videos]
    file_segments = [
        replace(catalog.get_file_segment(segment), path=path)
        for segment, path in zip(request.segments, paths, strict=True)
    ]
    withheld, outputs = list_withheld(options), {}
    with stage_directory(target.parent) as staging_directory:
        staging_directory.mkdir()
        for part_number, group in enumerate(() if options.blur else _group_remuxable_segments(file_segments), 1):
            stem = f"original-{part_number}" if part_number > 1 else "original"
            name = f"{stem}.{remuxer.select_extension(group[0])}"
            outputs[name] = {
                "begins_early_s": round(remuxer.remux_segments(group, staging_directory / name, with_audio=True), 3)
            }
        annotator = create_annotator(db, catalog.videos, request, file_segments, options, detector)
        encode_segments(
            file_segments,
            staging_directory / "playable.mp4",
            PLAYABLE_PROFILE,
            thread_count=0,
            annotator=annotator,
            with_audio="sound" not in withheld,
        )
        outputs["playable.mp4"] = {"begins_early_s": 0.0}
        manifest = {
            "written": datetime.now().astimezone().isoformat(timespec="seconds"),
            "written_by": f"vadscan {version('vadscan')}",
            "archive": None if "path" in withheld else str(catalog.roots[False]),
            "camera": videos[0].camera,
            "incident": redact_incident(request.metadata, options),
            "as_confirmed": compute_export_identity(db, request, options) if is_confirmed else None,
            "altered": describe_alterations(db, catalog.videos, request, options),
            "sources": [
                _describe_source(catalog, segment, source_video)
                for segment, source_video in zip(request.segments, source_videos, strict=True)
            ],
            "files": [
                {"name": name, "sha256": compute_sha256(staging_directory / name), **metadata}
                for name, metadata in outputs.items()
            ],
        }
        (staging_directory / MANIFEST_FILE).write_text(json.dumps(manifest, indent=2))
        for video, path in zip(videos, paths, strict=True):
            if not verify_content(path, video.content_signature, thorough=True):
                raise UnreadableVideoError(f"{video.path} was written over during the export")
        return publish_directory(staging_directory, target)


def _group_remuxable_segments(file_segments: list[FileSegment]) -> list[list[FileSegment]]:
    """Group segments by output file. A group starts at a codec change or at a segment that starts mid-file."""
    groups, previous_parameters = [], None
    for file_segment in file_segments:
        codec_parameters = remuxer.read_codec_parameters(file_segment)
        if codec_parameters != previous_parameters or file_segment.start_s > 0:
            groups.append(list[FileSegment]())
        groups[-1].append(file_segment)
        previous_parameters = codec_parameters
    return groups

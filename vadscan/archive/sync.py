"""Synchronize the catalog with the archive's current files."""

import itertools
from collections import defaultdict
from pathlib import Path

from sqlite_utils import Database

from vadscan.archive.assignment import assign_cameras
from vadscan.archive.catalog import Catalog
from vadscan.archive.listing import Listing
from vadscan.archive.matching import VideoMatcher
from vadscan.archive.path_parser import parse_path
from vadscan.archive.probe import PreviousProbe, ProbeResult, ProbeTask, probe_files
from vadscan.config.options import ScanOptions
from vadscan.config.settings import Settings
from vadscan.core.clock import TIME_TOLERANCE_S
from vadscan.core.content_signature import FileStat, to_file_stat
from vadscan.core.video import (
    DUPLICATE,
    NOT_VIDEO,
    OK,
    PARTIAL,
    PENDING,
    PRUNED,
    UNREADABLE,
    ScanState,
    VideoRecord,
    VideosById,
)
from vadscan.storage import metadata
from vadscan.storage.verdicts import load_verdicts
from vadscan.storage.videos import delete_videos, get_next_video_id, save_videos
from vadscan.utils.errors import InternalError, VadscanError
from vadscan.utils.progress import create_progress_bar
from vadscan.workers.pool import CRASH_MESSAGE, Workers

MAX_PROBE_BATCH_SIZE = 32  # max small files per worker task
SMALL_FILE_BYTES = 50_000_000  # each multiple of this size counts as one more file in a batch


def sync_catalog(
    db: Database,
    settings: Settings,
    catalog: Catalog,
    listing: Listing,
    workers: Workers,
    options: ScanOptions,
    *,
    is_normal: bool,
) -> None:
    """Add, update and remove video records to match `listing`.

    This is one transaction, which is rolled back if `listing` turns out to be a different archive.
    """
    old_root = catalog.roots.get(is_normal)
    catalog.roots[is_normal], is_archive_moved = listing.root, old_root != listing.root
    known_videos = [video for video in catalog.videos.values() if video.is_normal == is_normal]
    root = listing.root.as_posix()
    previous_cameras = {video.assignment.inferred_camera for video in known_videos if video.scan.covered_s}
    reviewed_ids = load_verdicts(db).get_video_ids()

    def parse_name_time(name: str) -> object:
        return (time := parse_path(root, name, settings.layouts).time) and tuple(time.starts.values())

    matcher = VideoMatcher(listing, (video for video in known_videos if not video.track_index), parse_name_time)
    matcher.match_by_stat()
    matcher.match_by_fingerprint(is_archive_moved=is_archive_moved)
    # A record from format 1 lacks the audio flag and the extra tracks, which a migration cannot read. Its file is
    # probed again without `needs_retry`, since that would start a new revision and invalidate its features.
    legacy_names = {
        name for name, video in matcher.matches.items() if video.file.first_packet_crc is None and video.scan.covered_s
    }
    probe_results = _probe_in_batches(
        listing,
        sorted(matcher.unmatched_names | legacy_names),
        matcher.get_same_name_videos(),
        workers,
        options.progress,
    )
    matcher.match_by_packets(probe_results, reviewed_ids, workers)
    has_common_footage = any(video.scan.covered_s for video in matcher.matches.values())
    for name, video in matcher.get_same_name_videos().items():
        # A transient error must not discard stored results, and a new mtime must not restore a pruned video.
        if probe_results[name].is_retryable or (
            video.scan.status == PRUNED and video.file.fingerprint == probe_results[name].fingerprint
        ):
            matcher.add_match(name, video)
    with db.atomic():
        present_videos = dict(matcher.matches)
        for video_id, name in enumerate(sorted(matcher.unmatched_names), get_next_video_id(db)):
            present_videos[name] = catalog.videos[video_id] = VideoRecord(video_id, name, is_normal)
        needs_assignment = (
            is_archive_moved or bool(probe_results) or any(name != video.name for name, video in present_videos.items())
        )
        changed_videos = [
            video
            for name, video in present_videos.items()
            if _update_video(video, name, listing.files[name], probe_results.get(name))
        ]
        if all(video.scan.status == NOT_VIDEO for video in present_videos.values()):
            raise build_no_video_error(listing)
        save_videos(db, changed_videos)
        present_ids = {video.id for video in present_videos.values()} | _sync_extra_tracks(
            db, catalog.videos, known_videos, present_videos, probe_results
        )
        save_videos(
            db,
            _mark_missing_videos(
                db,
                catalog.videos,
                listing,
                [video for video in known_videos if video.id not in present_ids],
                reviewed_ids,
            ),
        )
        if needs_assignment:
            assign_cameras(db, settings, catalog, workers, is_normal)
        if previous_cameras and old_root and not (is_normal or options.same_archive):
            has_same_root_and_camera = not is_archive_moved and any(
                previous_cameras.intersection(video.assignment.camera_names[1:]) for video in present_videos.values()
            )
            _check_same_archive(old_root, listing.root, has_same_root_and_camera or has_common_footage)
        metadata.ROOTS.save(db, [(key, str(root)) for key, root in catalog.roots.items()])


def _sync_extra_tracks(
    db: Database,
    videos: VideosById,
    known_videos: list[VideoRecord],
    present_videos: dict[str, VideoRecord],
    probe_results: dict[str, ProbeResult],
) -> set[int]:
    """Update the records of each file's additional video tracks to match its first, and return the present ids."""
    tracks = defaultdict[int | None, dict[int, VideoRecord]](dict)
    changed_videos = []
    present_ids = set()
    for video in (video for video in known_videos if video.track_index):
        tracks[video.first_track_id][video.track_index] = video
    new_ids = itertools.count(get_next_video_id(db))
    for name, first_track in present_videos.items():
        track_results = dict(enumerate(probe_results[name].extra_tracks, 1)) if name in probe_results else {}
        for track_index in sorted(track_results.keys() | tracks.get(first_track.id, {}).keys()):
            video = tracks[first_track.id].get(track_index) or VideoRecord(
                next(new_ids), name, first_track.is_normal, track_index=track_index, first_track_id=first_track.id
            )
            videos[video.id] = video
            present_ids.add(video.id)
            if _update_video(video, name, first_track.file.stat, track_results.get(track_index)):
                changed_videos.append(video)
    save_videos(db, changed_videos)
    return present_ids


def _probe_in_batches(
    listing: Listing,
    names: list[str],
    same_name_videos: dict[str, VideoRecord],
    workers: Workers,
    is_progress_shown: bool,
) -> dict[str, ProbeResult]:
    batches: list[list[ProbeTask]] = []
    batch_weight = max_batch_weight = min(MAX_PROBE_BATCH_SIZE, len(names) / workers.get_capacity())
    for name in names:
        path, size = listing.root / name, listing.files[name].size
        if batch_weight >= max_batch_weight:
            batches.append([])
            batch_weight = 0
        previous = (
            PreviousProbe(video.content_signature, video.media.seek_points, video.media.discontinuities)
            if (video := same_name_videos.get(name))
            else None
        )
        batches[-1].append(ProbeTask(path, size, previous))
        batch_weight += 1 + size // SMALL_FILE_BYTES
    probe_results = {}
    with create_progress_bar(is_shown=is_progress_shown, desc="Listing", total=len(names), unit=" files") as progress:
        for batch, results in workers.map(probe_files, map(tuple, batches), lambda tasks: [(task,) for task in tasks]):
            if results is None and not workers.runs_without_crash(probe_files, ()):
                raise InternalError("a worker crashes before it has read any file")
            for task, result in zip(
                batch, results or [ProbeResult(error_message=CRASH_MESSAGE, is_retryable=True)], strict=True
            ):
                probe_results[task.path.relative_to(listing.root).as_posix()] = result
            progress.update(len(batch))
    return probe_results


def _update_video(video: VideoRecord, name: str, stat: FileStat, probe_result: ProbeResult | None) -> bool:
    """Update `video` with its current `name`, `stat` and optional `probe_result`. Return whether it changed."""
    if not probe_result and not video.is_missing and (video.name, video.file.stat) == (name, stat):
        return False
    video.name, video.file = name, video.file._replace(is_missing=False, is_overwritten=False)
    if probe_result and probe_result.is_retryable:
        video.scan = video.scan._replace(
            status=UNREADABLE, detail=probe_result.error_message, is_openable=False, needs_retry=True
        )
        if video.file.fingerprint:  # The current content is unknown, so the old stat is retained.
            return True
    elif probe_result:
        _apply_probe_result(video, probe_result, is_resized=stat.size != video.file.size)
    video.file = video.file._replace(size=stat.size, mtime_ns=stat.mtime_ns, ctime_ns=stat.ctime_ns)
    return True


def _apply_probe_result(video: VideoRecord, probe_result: ProbeResult, *, is_resized: bool) -> None:
    # A preallocated file changes its duration but not its size.
    is_duration_changed = abs(probe_result.duration_s - video.media.expected_duration_s) > TIME_TOLERANCE_S
    is_new_revision = bool(is_resized or is_duration_changed or video.scan.needs_retry)
    fingerprint = probe_result.fingerprint
    video.file = video.file._replace(
        revision=video.file.revision + is_new_revision,
        identity=video.file.identity or (f"{fingerprint}-{video.track_index}" if video.track_index else fingerprint),
        fingerprint=fingerprint,
        first_packet_crc=probe_result.first_packet_crc,
    )
    if is_new_revision:
        video.media, video.scan = probe_result.to_media_info(), _compute_scan_state(video.scan, probe_result)
        video.scene = video.scene or None  # A blank file is sampled again.
    else:
        video.media = video.media._replace(has_audio=probe_result.has_audio)


def _compute_scan_state(previous: ScanState, probe_result: ProbeResult) -> ScanState:
    """Return the state of a new revision of a video, before its extraction."""
    status, detail = previous.status, previous.detail
    if probe_result.error_message:
        status, detail = UNREADABLE if probe_result.is_video else NOT_VIDEO, probe_result.error_message
    elif not previous.covered_s or previous.needs_retry:
        status, detail = OK if previous.covered_s else PENDING, None
    return previous._replace(
        status=status, detail=detail, is_openable=not probe_result.error_message, needs_retry=False
    )


def _mark_missing_videos(
    db: Database, videos: VideosById, listing: Listing, unmatched_videos: list[VideoRecord], reviewed_ids: set[int]
) -> list[VideoRecord]:
    """Mark deleted or overwritten videos as missing, retaining their results, and return those that changed.

    An overwritten video or a deleted duplicate is removed instead if it has neither results nor verdicts.
    """
    changed_videos, deleted_ids = [], []
    for video in unmatched_videos:
        is_overwritten = video.file.is_overwritten or video.name in listing.files
        is_obsolete = is_overwritten or (video.scan.status == DUPLICATE and listing.covers_path(video.name))
        if is_obsolete and not video.scan.covered_s and video.id not in reviewed_ids:
            deleted_ids.append(videos.pop(video.id).id)
        elif is_overwritten != video.file.is_overwritten or (not video.is_missing and listing.covers_path(video.name)):
            video.file = video.file._replace(is_missing=True, is_overwritten=is_overwritten)
            changed_videos.append(video)
    delete_videos(db, deleted_ids)
    return changed_videos


def recheck_failed_videos(db: Database, catalog: Catalog) -> None:
    """Correct the state of failed files that the recorder deleted or wrote to during the scan."""
    changed_videos = []
    for video in catalog.videos.values():
        if video.scan.status in (UNREADABLE, PARTIAL) and not video.is_missing:
            try:
                stat = to_file_stat(catalog.get_path(video).stat())
            except FileNotFoundError:
                video.file = video.file._replace(is_missing=_has_entries(catalog.roots[bool(video.is_normal)]))
                changed_videos.append(video)
            except OSError:
                continue
            else:
                if stat[:2] != video.file.stat[:2] and not video.scan.needs_retry:
                    status = OK if video.scan.covered_s else PENDING
                    video.scan = video.scan._replace(status=status, detail="still being written")
                    changed_videos.append(video)
    save_videos(db, changed_videos)


def _has_entries(root: Path) -> bool:
    """Return whether `root` is a non-empty directory. An empty archive is assumed to be unmounted."""
    return root.is_dir() and any(root.iterdir())


def _check_same_archive(old_root: Path, new_root: Path, is_related: bool) -> None:
    if old_root in new_root.parents and old_root.is_dir():
        raise VadscanError(
            f"{new_root} is part of the archive in this output: scan {old_root} with --camera, or use another --out"
        )
    if not is_related:
        raise VadscanError(
            f"{new_root} shares no footage with the archive in this output, {old_root}: "
            "use another --out, or --same-archive if it really is the same one"
        )


def build_no_video_error(listing: Listing) -> VadscanError:
    if listing.access_errors:
        name, message = next(iter(listing.access_errors.items()))
        return VadscanError(f"no video found in {listing.root}, and {name} in it cannot be read: {message}")
    if notes := listing.describe_unsupported_files():
        return VadscanError(f"no video found in {listing.root}. {' '.join(notes)}")
    return VadscanError(f"no video found in {listing.root}; if it is a network share, check that it is mounted")

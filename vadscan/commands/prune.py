"""The `prune` command: delete old results, and all media files that show their footage."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.end_times import estimate_end_timestamp
from vadscan.commands.stored_results import refresh_ranking
from vadscan.config.settings import load_settings
from vadscan.core.clock import format_iso
from vadscan.core.timestamps import parse_timestamp
from vadscan.core.video import PRUNED, VideoRecord
from vadscan.core.visit import VISITOR_CLASSES
from vadscan.report.clips import is_reproducible
from vadscan.storage import database, extractions, media_files, metadata, results, visits
from vadscan.storage.verdicts import load_verdicts
from vadscan.storage.videos import delete_videos, save_videos
from vadscan.tracking import occupancy
from vadscan.utils import output_layout
from vadscan.utils.errors import VadscanError
from vadscan.utils.formatting import get_natural_sort_key, pluralize
from vadscan.workspace import Workspace


@dataclass(frozen=True)
class PrunePlan:
    before: str  # ISO 8601
    videos: list[VideoRecord]
    media_files: list[Path]
    last_copy_count: int  # clips in `media_files` whose source footage is missing
    reviewed_count: int  # old videos retained because they have a verdict or a note

    @property
    def file_counts(self) -> dict[str, int]:
        """The number of pruned videos per camera."""
        return dict(Counter(sorted((video.camera for video in self.videos), key=get_natural_sort_key)))


def prune(before: str, out: Path | str = output_layout.DEFAULT_OUTPUT_DIRECTORY, *, dry_run: bool = False) -> int:
    """Delete the results of videos that ended before `before` and have no verdict. Return the number of videos."""
    return len(run_prune(before, Path(out), dry_run=dry_run).videos)


def run_prune(before: str, output_directory: Path, *, dry_run: bool) -> PrunePlan:
    settings = load_settings(output_directory)
    cutoff_timestamp = parse_timestamp(before, settings.resolved_timezone, option="--before", allow_bare_m=False)
    database.require_database(output_directory)
    if dry_run:
        with database.open_memory_copy(output_directory) as db:
            return _plan_prune(Workspace(output_directory, db, settings, Catalog(db)), cutoff_timestamp)
    with database.open_database(output_directory) as db:
        with output_layout.lock_output_directory(output_directory):
            workspace = Workspace(output_directory, db, settings, Catalog(db))
            db.execute("pragma secure_delete = on")  # Visit rows contain thumbnails.
            # Take the write lock, so that no verdict arrives between selecting the videos and deleting their results.
            db.execute("begin immediate")
            with db.conn:
                plan = _plan_prune(workspace, cutoff_timestamp)
                # Delete media first: a run killed after deleting the results would leave files that no later run
                # prunes.
                _delete_media(plan, output_directory)
                _delete_results(db, plan.videos)
                media_files.unregister_absent_media(db, output_directory)
            database.vacuum_database(db)
        workspace.catalog.reload_videos()
        if plan.videos and (failure := refresh_ranking(workspace, None)):
            raise VadscanError(
                f"the results of {pluralize(len(plan.videos), 'file')} were forgotten, but {failure.detail}"
            )
    return plan


def _plan_prune(workspace: Workspace, cutoff_timestamp: float) -> PrunePlan:
    db, catalog = workspace.db, workspace.catalog
    reviewed_ids = load_verdicts(db).get_video_ids()
    old_videos = [
        video
        for video in catalog.list_videos()
        if estimate_end_timestamp(video) < cutoff_timestamp and (video.is_missing or video.scan.status != PRUNED)
    ]
    videos = [video for video in old_videos if video.id not in reviewed_ids]
    video_ids = {video.id for video in videos}
    source_ids, clips = media_files.load_source_ids(db), media_files.load_saved_clips(db)
    files, last_copy_names = [], set()
    for file in media_files.list_media_files(db, workspace.output_directory) if videos else ():
        # A file of unknown origin may show any footage.
        if file.stem in source_ids and video_ids.isdisjoint(source_ids[file.stem]):
            continue
        if (clip := clips.get(file.stem)) and not is_reproducible(db, catalog, clip.name):
            # Keep a clip that only starts in pruned footage and is the last copy of the remainder.
            if clip.video_id not in video_ids:
                continue
            last_copy_names.add(clip.name)
        files.append(file)
    return PrunePlan(
        format_iso(cutoff_timestamp, workspace.settings.resolved_timezone),
        videos,
        files,
        len(last_copy_names),
        len(old_videos) - len(videos),
    )


def _delete_media(plan: PrunePlan, output_directory: Path) -> None:
    if any(file.parent.name == output_layout.SEARCH_DIRECTORY for file in plan.media_files):
        (output_directory / output_layout.SEARCH_FILE).unlink(missing_ok=True)
    for file in plan.media_files:
        file.unlink(missing_ok=True)


def _delete_results(db: Database, videos: list[VideoRecord]) -> None:
    if not videos:
        return
    results.delete_incidents(db, {video.id for video in videos})
    results.delete_scores(db, (video.id for video in videos))
    visits.add_occupancy(
        db, list(occupancy.compute_occupancy_slots(db, videos, visits.list_visits(db, VISITOR_CLASSES)))
    )
    end_timestamps = [estimate_end_timestamp(video) for video in videos if video.start.timestamp is not None]
    metadata.PRUNED_UNTIL.save(db, max([metadata.PRUNED_UNTIL.load(db) or 0.0, *end_timestamps]))
    # A video that is still in the archive keeps its row, so that no scan treats it as new.
    for video in videos:
        video.scan = video.scan._replace(status=PRUNED, covered_s=0.0, needs_retry=False)
        extractions.delete_extractions(db, video.id)
        visits.delete_visits(db, video.id)
    save_videos(db, videos)
    delete_videos(db, (video.id for video in videos if video.is_missing))

"""List the input directories and bring the catalog up to date."""

import time
import uuid
from collections import Counter
from dataclasses import replace
from pathlib import Path

from sqlite_utils import Database

from vadscan.archive.assignment import update_assignments
from vadscan.archive.catalog import Catalog
from vadscan.archive.deduplication import mark_duplicates
from vadscan.archive.listing import Listing, walk_archive
from vadscan.archive.sync import build_no_video_error, sync_catalog
from vadscan.config.options import ScanOptions
from vadscan.config.settings import Settings
from vadscan.core.scope import Scope
from vadscan.storage import metadata
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.workers.pool import Workers


def list_files(directory: Path, options: ScanOptions, stored_normal_root: Path | None) -> list[Listing]:
    """Return the listing of `directory`, followed by that of `options.normal` if there is one."""
    normal_roots = [Path(options.normal)] if options.normal else []
    if normal_roots and normal_roots[0].resolve() == stored_normal_root and not stored_normal_root.exists():
        normal_roots = []  # Its features are already stored.
    if normal_roots and normal_roots[0].resolve() == directory.resolve():
        raise UsageError(f"--normal must be other footage than what is scanned, but both are {directory}")
    listings = [
        walk_archive(directory, (options.output_directory, *normal_roots)),
        *(walk_archive(path, (options.output_directory, directory)) for path in normal_roots),
    ]
    for listing in listings:
        if not listing.files:
            raise build_no_video_error(listing)
    return listings


def discover_archive(
    db: Database,
    settings: Settings,
    catalog: Catalog,
    listings: list[Listing],
    workers: Workers,
    options: ScanOptions,
    scope: Scope,
) -> None:
    """Synchronize `catalog` with `listings`, mark duplicates, and check that `scope` contains footage."""
    update_assignments(db, settings, catalog, workers)
    for index, listing in enumerate(listings):
        sync_catalog(db, settings, catalog, listing, workers, options, is_normal=index > 0)
    mark_duplicates(db, catalog)
    metadata.SKIPPED_FILE_COUNTS.save(db, sum((listing.skipped_counts for listing in listings), Counter()))
    metadata.UNSUPPORTED_FILE_MESSAGES.save(db, listings[0].describe_unsupported_files())
    metadata.ACCESS_ERRORS.save(
        db, {name: message for listing in listings for name, message in listing.access_errors.items()}
    )
    metadata.ARCHIVE_ID.save(db, metadata.ARCHIVE_ID.load(db) or uuid.uuid4().hex)
    videos = catalog.list_videos()
    scope.check_cameras(videos)
    # Ignore a past `since`: cameras that stopped before it should still be reported.
    checked_scope = scope if scope.bounds[0] > time.time() else replace(scope, since=None)
    if not any(checked_scope.overlaps_video(video) for video in videos):
        undated_count = sum(video.start.timestamp is None for video in videos)
        reason = f"; {undated_count:,} of the {len(videos):,} videos have no known time" if undated_count else ""
        raise VadscanError(f"no footage lies within {scope.format_description(settings.resolved_timezone)}{reason}")

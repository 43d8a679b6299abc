"""The `export` command: export footage as evidence."""

import logging
from pathlib import Path
from typing import Unpack

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.listing import check_outside_archive
from vadscan.commands.stored_results import open_visits
from vadscan.config.keywords import ExportKeywords
from vadscan.config.options import ExportOptions
from vadscan.core.scope import Scope
from vadscan.core.video import VideoSegment
from vadscan.evidence import selection
from vadscan.evidence.inventory import StoredExport, iter_stored_exports
from vadscan.evidence.redaction import list_withheld
from vadscan.evidence.selection import ExportRequest
from vadscan.evidence.storage import list_abandoned_directories, move_directory
from vadscan.evidence.writer import compute_export_identity, write_export
from vadscan.models.registry import get_object_detector
from vadscan.utils.errors import UnreadableVideoError, VadscanError
from vadscan.utils.formatting import format_names_or_count, make_slug
from vadscan.utils.output_layout import EVIDENCE_DIRECTORY, WITHDRAWN_DIRECTORY

log = logging.getLogger(__name__)


def export(*which: int | str, confirmed: bool = False, **kwargs: Unpack[ExportKeywords]) -> list[Path]:
    """Export footage, and return one directory per export.

    Exports each rank, id, visit or FILE@OFFSET in `which`, and each confirmed incident if `confirmed` is set. With
    neither, exports one camera's time range.
    """
    options = ExportOptions(**kwargs)
    list_withheld(options)  # Reject an invalid `keep` before anything is written.
    with open_visits(options) as (workspace, scope):
        db, catalog = workspace.db, workspace.catalog
        timezone = workspace.settings.resolved_timezone
        exporter = _Exporter(db, catalog, options)
        named_requests = [selection.select_by_name(db, catalog, name) for name in dict.fromkeys(which)]
        for request in (
            named_requests
            if which or confirmed
            else [selection.select_time_range(catalog.list_videos(), scope, timezone)]
        ):
            exporter.export_request(request, is_confirmed=False)
        if confirmed:
            exporter.synchronize_confirmed(scope)
        exporter.withdraw_abandoned()
        if options.blur and (confirmed or options.to):
            exporter.warn_about_originals()
    if exporter.failures:
        exported_count = len(exporter.directories)
        raise VadscanError(
            "; ".join(exporter.failures)
            + f"; the other {exported_count} are in {exporter.target}" * bool(exported_count)
        )
    return exporter.directories


class _Exporter:
    """Writes exports into one directory. A failure is recorded, and does not stop the others."""

    def __init__(self, db: Database, catalog: Catalog, options: ExportOptions) -> None:
        self._db, self._catalog, self._options = db, catalog, options
        self.target = Path(options.to) if options.to else options.output_directory / EVIDENCE_DIRECTORY
        check_outside_archive(options.to and self.target, catalog.roots.values())
        self.directories: list[Path] = []
        self.failures: list[str] = []

    def export_request(self, request: ExportRequest, *, is_confirmed: bool) -> bool:
        """Return whether the export was written."""
        catalog, label = self._catalog, request.format_label(self._catalog.videos)
        try:
            directory = write_export(
                self._db,
                catalog,
                request,
                self.target / make_slug(label),
                self._options,
                get_object_detector(),
                is_confirmed=is_confirmed,
            )
        except (UnreadableVideoError, OSError) as error:
            self.failures.append(f"cannot export {label}: {getattr(error, 'strerror', None) or error}")
            return False
        self.directories.append(directory)
        log.info("Exported %s.", request.format_description(catalog.videos))
        return True

    def synchronize_confirmed(self, scope: Scope) -> None:
        """Export each confirmed incident in `scope` that has no intact, current export, then withdraw outdated ones."""
        catalog = self._catalog
        requested, pending = self._hash_confirmed(scope), self._hash_confirmed(Scope())
        current, outdated = [], []
        for stored_export in iter_stored_exports(self._db, self.target):
            if stored_export.content_hash in pending and stored_export.is_intact():
                current.append(request := pending.pop(stored_export.content_hash))
                if stored_export.content_hash in requested:
                    log.info("Already exported: %s.", request.format_description(catalog.videos))
                    self.directories.append(stored_export.directory)
            elif any(self._is_in_scope(segment, scope) for segment in stored_export.segments) or any(
                _has_overlap(stored_export.segments, request.segments) for request in requested.values()
            ):
                outdated.append(stored_export)
        for content_hash, request in requested.items():
            if content_hash in pending and self.export_request(request, is_confirmed=True):
                current.append(pending.pop(content_hash))
        for stored_export in outdated:
            if any(_has_overlap(stored_export.segments, request.segments) for request in pending.values()):
                log.warning("%s is out of date, but stays: it has no replacement.", stored_export.directory)
            elif self._is_expendable(stored_export, current):
                self._withdraw_export(stored_export.directory, "No longer confirmed as it was exported")
            else:
                log.warning(
                    "%s is no longer confirmed as it was exported, but stays: its footage cannot be read from the "
                    "archive, so it may be the last copy. Move it yourself before you hand %s over.",
                    *(stored_export.directory, self.target),
                )
        if not requested:
            self.failures.append(
                "no incident is confirmed; if you confirmed some, run vadscan report --verdicts FILE first"
            )

    def _hash_confirmed(self, scope: Scope) -> dict[str, ExportRequest]:
        """Return the requests for the confirmed incidents in `scope`, keyed by content hash."""
        confirmed = selection.select_confirmed(self._db, self._catalog.videos, scope)
        return {compute_export_identity(self._db, request, self._options)["content"]: request for request in confirmed}

    def _is_in_scope(self, segment: VideoSegment, scope: Scope) -> bool:
        video = self._catalog.videos.get(segment.video_id)
        return scope == Scope() or (
            video is not None and scope.contains_offset(video, (segment.start_s + segment.end_s) / 2)
        )

    def _is_expendable(self, stored_export: StoredExport, current: list[ExportRequest]) -> bool:
        """Return whether the footage of `stored_export` exists elsewhere, unaltered.

        A blurred export is not a replacement.
        """
        has_replacement = not self._options.blur and any(
            request.segments == stored_export.segments for request in current
        )
        return has_replacement or stored_export.is_reproducible(self._catalog)

    def _withdraw_export(self, directory: Path, reason: str) -> None:
        try:
            log.info(
                "%s, and moved to %s.",
                reason,
                move_directory(directory, self._options.output_directory / WITHDRAWN_DIRECTORY),
            )
        except OSError as error:
            self.failures.append(f"cannot move {directory} to {WITHDRAWN_DIRECTORY}/: {error.strerror or error}")

    def withdraw_abandoned(self) -> None:
        """Withdraw the directories left by interrupted exports.

        They may hold unblurred footage, so they cannot stay, and may be the last copy, so they cannot be deleted.
        """
        for directory in list_abandoned_directories(self.target):
            self._withdraw_export(directory, "An interrupted export was found")

    def warn_about_originals(self) -> None:
        if names := sorted({path.parent.name for path in self.target.glob("*/original*.*")}):
            log.warning(
                "%s still holds unblurred footage in %s: hand over only the blurred exports.",
                *(self.target, format_names_or_count(names, "earlier export")),
            )


def _has_overlap(segments: list[VideoSegment], other_segments: list[VideoSegment]) -> bool:
    return any(
        segment.video_id == other.video_id and segment.start_s < other.end_s and other.start_s < segment.end_s
        for segment in segments
        for other in other_segments
    )

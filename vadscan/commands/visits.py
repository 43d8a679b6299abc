"""The `visits` command: list the visits in a scope."""

import logging
from collections.abc import Iterator, Sequence
from typing import Unpack

from vadscan.commands.stored_results import open_visits, warn_about_coverage_gaps
from vadscan.config.keywords import VisitKeywords
from vadscan.config.options import VisitOptions
from vadscan.config.settings import Settings
from vadscan.core import polygons
from vadscan.core.scope import Scope
from vadscan.core.video import VideosById
from vadscan.core.visit import OBJECT_EVENT_KINDS, VISIT_KINDS, Visit, parse_visit_kind
from vadscan.storage.visits import load_visits
from vadscan.tracking import visit_queries
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.utils.formatting import format_duration, get_natural_sort_key, pluralize
from vadscan.workspace import Workspace

log = logging.getLogger(__name__)


class VisitList(list[Visit]):
    """The visits found. An empty list proves absence only if `unknown_files` is 0 and `caveats` is empty."""

    unknown_files: int = 0  # files in scope that were not tracked, or whose time is unknown
    caveats: Sequence[str] = ()  # coverage gaps; set only if the list is empty


def visits(**kwargs: Unpack[VisitKeywords]) -> VisitList:
    """Return the visits in time order."""
    options = VisitOptions(**kwargs)
    with open_visits(options) as (workspace, scope):
        results = find_visits(workspace, scope, options, with_thumbnails=True)
        if not results:
            results.caveats = warn_about_coverage_gaps(workspace, scope)
        return results


def find_visits(workspace: Workspace, scope: Scope, options: VisitOptions, *, with_thumbnails: bool) -> VisitList:
    db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
    try:
        kind_arguments = [options.what] if isinstance(options.what, str) else options.what
        kinds = (
            tuple(
                parse_visit_kind(kind_name, (*VISIT_KINDS, *OBJECT_EVENT_KINDS))
                for argument in kind_arguments
                for kind_name in argument.split(",")
            )
            or VISIT_KINDS
        )
    except ValueError as error:
        raise UsageError(f"--what: {error}") from None
    rows = visit_queries.list_visits_in_scope(db, catalog.videos, scope, kinds, settings.resolved_timezone)
    visit_ids = (visit_id for visit_id, _, _ in rows)
    matching_visits = load_visits(db, catalog.videos, visit_ids, with_thumbnails)
    if options.zone:
        matching_visits = _filter_by_zone(settings, catalog.videos, matching_visits, options.zone.strip())
    results = VisitList(
        sorted(
            matching_visits,
            key=lambda visit: (
                visit.start_timestamp is None,
                visit.start_timestamp or 0,
                get_natural_sort_key(visit.path),
                visit.start_s,
                visit.id,
            ),
        )
    )
    if untracked_footage := visit_queries.list_untracked_footage(db, catalog.list_videos(), scope):
        results.unknown_files = len(untracked_footage)
        log.warning(
            "Who came is not known for %s (%s): unread, of unknown time, or scanned before visits existed.",
            pluralize(len(untracked_footage), "file"),
            format_duration(sum(length_s for _, length_s, _ in untracked_footage)),
        )
    return results


def _filter_by_zone(settings: Settings, videos: VideosById, candidates: Iterator[Visit], name: str) -> Iterator[Visit]:
    """Yield the `candidates` that are inside the zone `name`, or that cross it if it is a line."""
    cameras = settings.cameras.values()
    if not any(camera.get_zone(name) for camera in cameras):
        zone_names = sorted({zone_name for camera in cameras for zone_name in camera.zones})
        raise VadscanError(f"no zone is called {name!r}; the settings have: {', '.join(zone_names) or 'none'}")
    for visit in candidates:
        polygon = settings.get_camera_settings(videos[visit.segments[0].video_id]).get_zone(name)
        if (
            polygon
            and (polygons.find_crossings if len(polygon) == 2 else polygons.contains_points)(
                polygon, visit.anchor_points
            ).any()
        ):
            yield visit

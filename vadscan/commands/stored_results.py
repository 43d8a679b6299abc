"""Read access to an output directory. Stale results are refreshed, or reported as stale if that fails."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from vadscan.config.options import ReportOptions, ScopeOptions
from vadscan.core.scope import Scope
from vadscan.pipeline import rank_and_report, update_visits
from vadscan.prompts.selection import load_selection
from vadscan.ranking.inputs import get_ranking_inputs, hash_settings
from vadscan.report.claims import assess_coverage
from vadscan.report.summary import Failure, build_summary, describe_verification_failure, list_unverified_videos
from vadscan.storage.ranking_state import load_ranking_state
from vadscan.tracking.visit_queries import has_new_tracks
from vadscan.utils import output_layout
from vadscan.utils.errors import wrap_error
from vadscan.workers.pool import LocalWorkers
from vadscan.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)


def refresh_ranking(workspace: Workspace, scope: Scope | None) -> Failure | None:
    """Update the stored ranking for `scope`, or for its stored scope if `scope` is None.

    Return the failure if the ranking may still be stale, otherwise None.
    """
    state, reason = load_ranking_state(workspace.db), None
    try:
        if not (reason := _find_staleness(workspace, scope or state.scope)):
            return None
        log.info("Ranking again and rewriting the report, since %s.", reason)
        is_scope_covered = not scope or state.covers_scope(scope)
        new_scope = state.scope if is_scope_covered else scope if scope and state.is_truncated else Scope()
        with output_layout.lock_output_directory(workspace.output_directory), LocalWorkers(None) as workers:
            workspace.catalog.reload_videos()
            options = ReportOptions(out=workspace.output_directory, top=state.top)
            rank_and_report(workspace, options, new_scope, workers)
            # If the wider ranking was truncated at a limit, rank only the requested scope.
            if scope and not load_ranking_state(workspace.db).covers_scope(scope):
                rank_and_report(workspace, options, scope, workers)
    except Exception as error:  # Continue with the stored results, and report that they may be stale.
        workspace.catalog.reload_videos()
        cause = f"{reason}, and ranking again failed" if reason else "ranking again failed"
        return Failure("The ranking may be out of date", f"{cause}: {wrap_error(error)}")
    return None


def _find_staleness(workspace: Workspace, scope: Scope) -> str | None:
    """Return why the stored ranking is stale for `scope`, or None if it is current."""
    db, settings = workspace.db, workspace.settings
    state = load_ranking_state(db)
    selection = load_selection(db).apply_options(workspace.output_directory, None, None, None)
    prompts, _ = selection.load_prompts(workspace.output_directory)
    if state.inputs is None or not state.is_reported:
        return "the last ranking is unfinished or from an earlier release"
    if difference := state.inputs.describe_difference(get_ranking_inputs(db, settings, selection.method, prompts)):
        return difference
    if not state.covers_scope(scope):
        ranked_scope_text = state.scope.format_description(settings.resolved_timezone)
        return (
            f"the last ranking had the narrower scope '{ranked_scope_text}'"
            if ranked_scope_text
            else "the last ranking reached a limit"
        )
    return "verification failed" if list_unverified_videos(db, workspace.catalog.videos, scope) else None


@contextmanager
def open_ranking(options: ScopeOptions) -> Iterator[tuple[Workspace, Scope]]:
    """Open the workspace for reading incidents or scores. A stale or unverified ranking is logged as a warning."""
    with open_visits(options) as (workspace, scope):
        ranking_failure = refresh_ranking(workspace, scope)
        verification_failure = describe_verification_failure(workspace.db, workspace.catalog.videos, scope)
        for failure in filter(None, [ranking_failure, verification_failure]):
            log.warning("%s", failure)
        yield workspace, scope


@contextmanager
def open_visits(options: ScopeOptions) -> Iterator[tuple[Workspace, Scope]]:
    """Open the workspace for reading cameras, times and visits, which need no ranking."""
    with open_workspace(options) as (workspace, scope):
        db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
        inputs = load_ranking_state(db).inputs
        if not inputs or inputs.settings_hash != hash_settings(settings) or has_new_tracks(db, catalog.list_videos()):
            try:
                with output_layout.lock_output_directory(workspace.output_directory), LocalWorkers(None) as workers:
                    catalog.reload_videos()
                    update_visits(db, settings, catalog, workers)
            except Exception as error:  # Continue with the stored results, and report that they may be stale.
                catalog.reload_videos()
                log.warning("Visits, cameras and times may be out of date: %s.", wrap_error(error))
        scope.check_cameras(catalog.list_videos())
        yield workspace, scope


def warn_about_coverage_gaps(workspace: Workspace, scope: Scope) -> list[str]:
    """Log and return a sentence for each part of `scope` that was not analyzed, to qualify an empty result."""
    limitations = assess_coverage(build_summary(workspace, scope)).limitations
    for limitation in limitations:
        log.warning("%s", limitation)
    return limitations

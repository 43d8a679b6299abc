"""The flow: discover, extract, build visits, score, verify, detect events, rank, report."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from sqlite_utils import Database

from vadscan.archive.assignment import update_assignments
from vadscan.archive.catalog import Catalog
from vadscan.archive.deduplication import mark_duplicates
from vadscan.archive.discovery import discover_archive
from vadscan.archive.sync import recheck_failed_videos
from vadscan.config.keywords import ReportKeywords, ScanKeywords
from vadscan.config.methods import METHODS
from vadscan.config.options import ReportOptions, ScanOptions
from vadscan.config.settings import Settings
from vadscan.core.scope import Scope
from vadscan.events.base import DetectionContext
from vadscan.events.registry import create_detectors
from vadscan.extraction.planner import ExtractionPlan
from vadscan.extraction.preparation import prepare_models
from vadscan.models import registry
from vadscan.models.devices import Device
from vadscan.prompts.prompt_set import PromptSet
from vadscan.prompts.selection import load_selection, save_selection
from vadscan.ranking.inputs import get_ranking_inputs
from vadscan.ranking.ranker import rank_incidents
from vadscan.report.summary import Summary, build_summary
from vadscan.report.verdict_io import import_verdicts
from vadscan.report.writer import write_report
from vadscan.scan_context import ScanContext, open_scan
from vadscan.scoring.cache import ScoreCache
from vadscan.scoring.inputs import load_scoring_inputs
from vadscan.storage.ranking_state import load_ranking_state, update_ranking_state
from vadscan.storage.scan_status import record_scan_failure, update_scan_status
from vadscan.storage.verdicts import load_verdicts
from vadscan.tracking.visit_builder import build_visits
from vadscan.utils.garbage_collection import reduce_gc_frequency
from vadscan.utils.output_layout import DEFAULT_OUTPUT_DIRECTORY
from vadscan.verification.verifier import Verifier, build_classifier
from vadscan.workers.pool import LocalWorkers, Workers, reuse_subprocess
from vadscan.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)


@reduce_gc_frequency()
def scan(folder: Path | str, **kwargs: Unpack[ScanKeywords]) -> Summary:
    """Scan the new footage in `folder`, rank all footage, and write the report."""
    with (
        record_scan_failure(Path(kwargs.get("out", DEFAULT_OUTPUT_DIRECTORY))),
        open_scan(
            Path(folder), ScanOptions(**kwargs), registry.create_models, registry.get_verification_encoder()
        ) as context,
    ):
        workspace, options, scope, method = context.workspace, context.options, context.scope, context.selection.method
        db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
        discover_archive(db, settings, catalog, context.listings, context.workers, options, scope)
        update_scan_status(workspace.output_directory, listing_timestamp=context.start_timestamp)
        new_s = _extract_features(context)
        build_visits(db, settings, catalog)
        _update_ranking(
            workspace,
            method,
            context.prompts,
            scope,
            context.workers,
            progress=options.progress,
            get_device=context.accelerator.get_device,
        )
        summary = replace(build_summary(workspace, scope, method, context.prompt_set_name, is_scan=True), new_s=new_s)
        write_report(workspace, summary, scope, context.local_workers, options)
    return summary


def _update_ranking(
    workspace: Workspace,
    method: str,
    prompts: PromptSet | None,
    scope: Scope,
    workers: Workers,
    *,
    progress: bool,
    force: bool = False,
    get_device: Callable[[], Device] = Device,
) -> None:
    """Score, verify, detect events and rank, unless the stored ranking is current and `force` is False."""
    db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
    inputs, state = get_ranking_inputs(db, settings, method, prompts), load_ranking_state(db)
    if (state.inputs, state.scope, state.unverified_video_ids) == (inputs, scope, ()) and not force:
        return
    scoring_inputs = load_scoring_inputs(db, settings.novelty, catalog, prompts, registry.embed_texts)
    # Scores are written one partition at a time; the previous incidents remain until the final transaction.
    update_ranking_state(db, inputs=None)
    cache = ScoreCache(db, settings, catalog.videos, scoring_inputs, method, prompts, scope)
    classifier, verifier = None, None
    if prompts and METHODS[method].uses_verification and scoring_inputs:
        classifier = build_classifier(prompts, encoder := registry.get_verification_encoder())
        verifier = Verifier(db, settings, catalog, encoder, classifier, workers, progress, get_device)
    for batch in cache.score_pending(progress):
        cache.save_scores(verifier.verify_partitions(batch, scope) if verifier else batch)
    verdicts = load_verdicts(db)
    context = DetectionContext(db, settings, catalog, scope, verdicts, METHODS[method], prompts, cache, classifier)
    rank_incidents(context, create_detectors(context), inputs)


def _extract_features(context: ScanContext) -> float:
    """Extract the missing features, and return the duration in seconds of the footage that was read."""
    db, settings, catalog = context.workspace.db, context.workspace.settings, context.workspace.catalog
    options, prompts = context.options, context.prompts
    log.info("Using %s.", context.prompt_set_name)
    create_plan = partial(ExtractionPlan, db, settings, catalog, context.extraction_config, context.scope)
    plan = create_plan(include_normal=bool(options.normal))
    needs_cpu_models = bool(plan.footage_s) and not options.cluster and not context.accelerator.is_required
    with reuse_subprocess():  # Importing torch takes a third as long as converting a model.
        texts = prompts.texts if prompts else []
        class_embeddings = prepare_models(plan, texts, context.local_workers, needs_cpu_models=needs_cpu_models)
        if prompts and context.verification_encoder and plan.footage_s:
            # An unavailable model must fail now, not hours later.
            if needs_cpu_models:
                context.verification_encoder.prepare()
            build_classifier(prompts, context.verification_encoder)
    if plan.footage_s:
        context.accelerator.get_device()
    context.persist_options()  # Options with a model that fails to load must not be persisted.
    plan.run_jobs(context.workers, context.accelerator, class_embeddings, options.progress)
    recheck_failed_videos(db, catalog)
    new_s = plan.footage_s
    if mark_duplicates(db, catalog):
        plan = create_plan(include_normal=False, only_secondary_streams=True)
        plan.run_jobs(context.workers, context.accelerator, class_embeddings, options.progress)
        new_s += plan.footage_s
    return new_s


@reduce_gc_frequency()
def rerank(*, verdicts: Path | str | None = None, **kwargs: Unpack[ReportKeywords]) -> Summary:
    """Rank and report again from stored features.

    `verdicts` is a verdict file to import first.
    """
    options = ReportOptions(**kwargs)
    with open_workspace(options, lock=True) as (workspace, scope), LocalWorkers(options.jobs) as workers:
        return rank_and_report(workspace, options, scope, workers, Path(verdicts) if verdicts else None)


@reduce_gc_frequency()
def rank_and_report(
    workspace: Workspace, options: ReportOptions, scope: Scope, workers: Workers, verdict_file: Path | None = None
) -> Summary:
    """Run every stage after extraction. The caller must hold the output directory's lock."""
    db, catalog, output_directory = workspace.db, workspace.catalog, workspace.output_directory
    selection = load_selection(db).apply_options(output_directory, options.method, options.location, options.prompts)
    prompts, prompt_set_name = selection.load_prompts(output_directory)
    update_visits(db, workspace.settings, catalog, workers)
    if options.cameras:
        scope.check_cameras(catalog.list_videos())
    if verdict_file:
        import_verdicts(db, catalog, output_directory, verdict_file)
    _update_ranking(workspace, selection.method, prompts, scope, workers, progress=options.progress, force=True)
    save_selection(db, selection)
    summary = build_summary(workspace, scope, selection.method, prompt_set_name)
    write_report(workspace, summary, scope, workers, options)
    return summary


def update_visits(db: Database, settings: Settings, catalog: Catalog, workers: Workers) -> None:
    """Update cameras, start times and visits from the settings and the stored tracks.

    The caller must hold the output directory's lock.
    """
    update_assignments(db, settings, catalog, workers)
    mark_duplicates(db, catalog)
    build_visits(db, settings, catalog)

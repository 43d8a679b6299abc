"""The `scan --dry-run` command: list the footage and estimate the scan time."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from vadscan.archive.catalog import Catalog
from vadscan.archive.discovery import discover_archive, list_files
from vadscan.config.keywords import ScanKeywords
from vadscan.config.options import ScanOptions
from vadscan.config.settings import load_settings
from vadscan.extraction.planner import ExtractionPlan
from vadscan.extraction.preparation import build_extraction_config
from vadscan.models.registry import create_models
from vadscan.report.coverage import Coverage, Problem, compute_coverage
from vadscan.report.summary import count_skipped_files
from vadscan.storage import database, metadata
from vadscan.workers.pool import LocalWorkers


@dataclass
class Plan:
    cameras: list[Coverage]
    footage_s: dict[str, float]  # per camera
    new_s: float
    estimate_s: tuple[float, float]  # scan time if all footage is idle, and if all of it is active
    problems: list[Problem]
    passed_over: dict[str, int]


def plan(folder: Path | str, **kwargs: Unpack[ScanKeywords]) -> Plan:
    """Return what a scan would find and an estimate of its duration, without writing or downloading anything."""
    options = ScanOptions(**kwargs)
    settings = load_settings(options.output_directory)
    scope = options.parse_scope(settings.resolved_timezone)
    with database.open_memory_copy(options.output_directory) as db, LocalWorkers(options.jobs) as workers:
        options = options.merge_with_previous(metadata.SCAN_OPTIONS.load(db))
        catalog = Catalog(db)
        listings = list_files(Path(folder), options, catalog.roots.get(True))
        discover_archive(db, settings, catalog, listings, workers, options, scope)
        extraction_config = build_extraction_config(options, create_models(options.model, options.detector))
        extraction_plan = ExtractionPlan(
            db, settings, catalog, extraction_config, scope, include_normal=bool(options.normal)
        )
        cameras = [
            camera for camera, _ in compute_coverage(catalog.list_videos(), settings.resolved_timezone, {}, scope)
        ]
        skipped_counts = count_skipped_files(db, catalog.videos)
    footage_s = defaultdict[str, float](float)
    for video in filter(scope.overlaps_video, catalog.list_videos()):
        footage_s[video.camera] += 0.0 if video.is_missing else video.media.expected_duration_s
    problems = [
        Problem(name, "unreadable", access_error)
        for listing in listings
        for name, access_error in listing.access_errors.items()
    ]
    problems += [problem for camera in cameras for problem in camera.problems]

    return Plan(
        cameras,
        dict(footage_s),
        extraction_plan.footage_s,
        extraction_plan.estimate_time_s(workers.get_capacity()),
        problems,
        skipped_counts,
    )

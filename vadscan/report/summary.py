"""The summary of a run: its incidents, coverage and failures."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sqlite_utils import Database

from vadscan.config.settings import Settings
from vadscan.core.clock import TimeZone, format_iso
from vadscan.core.incident import Incident
from vadscan.core.scope import Scope
from vadscan.core.verdict import DISMISSED
from vadscan.core.video import DUPLICATE, NOT_VIDEO, UNREADABLE, VideoRecord, VideosById
from vadscan.core.visit import VISIT_KINDS
from vadscan.extraction.staleness import find_videos_with_stale_mask
from vadscan.report.coverage import (
    MAX_TIMESTAMP,
    CameraIntervals,
    Coverage,
    ListedPeriod,
    Problem,
    compute_coverage,
    get_problem,
)
from vadscan.scoring.peaks import FAINT
from vadscan.storage import metadata
from vadscan.storage.extractions import list_segments
from vadscan.storage.ranking_state import load_ranking_state
from vadscan.storage.results import load_incidents
from vadscan.storage.scan_status import ScanStatus, load_scan_status
from vadscan.tracking import visit_queries
from vadscan.utils.formatting import escape_control_characters, format_local_time, format_names_or_count, normalize_name
from vadscan.utils.output_layout import REPORT_FILE
from vadscan.workspace import Workspace

RECENT_SCAN_S = 900.0  # For this long after a scan, an open-ended scope ends where the scan listed the archive.


class Failure(NamedTuple):
    """A failure of a scan, ranking or verification."""

    title: str
    detail: str

    def __str__(self) -> str:
        return f"{self.title}: {self.detail.removesuffix('.')}."


@dataclass
class Summary:
    archive: Path
    report: Path
    method: str
    descriptions: str
    scope: str
    cameras: list[Coverage]
    incidents: list[Incident]
    problems: list[Problem]  # those in scope, plus those of directories and of the --normal footage
    passed_over: dict[str, int]
    notes: list[str] = field(default_factory=list)
    new_s: float = 0.0
    failures: list[Failure] = field(default_factory=list)
    is_time_scoped: bool = False
    intervals: dict[str, CameraIntervals] = field(default_factory=dict, repr=False, compare=False)  # by camera

    @property
    def standing_out(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.grade != FAINT and incident.verdict != DISMISSED]

    @property
    def visits(self) -> dict[str, int]:
        return dict(sum((Counter(camera.visits) for camera in self.cameras), Counter()))

    def sum_coverage(self, field_name: str) -> Any:
        """Return the sum of the `Coverage` attribute `field_name` over all cameras."""
        return sum(getattr(camera, field_name) for camera in self.cameras)

    def select_camera(self, selected: Coverage) -> Summary:
        """Return a summary of the camera `selected` alone, including the problems that belong to no camera."""
        other_paths = {problem.path for camera in self.cameras if camera is not selected for problem in camera.problems}
        problems = [problem for problem in self.problems if problem.path not in other_paths]
        return replace(self, cameras=[selected], problems=problems)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("is_time_scoped", "intervals")} | {
            "archive": str(self.archive),
            "report": str(self.report),
            "visits": self.visits,
            "failures": list(map(str, self.failures)),
            "cameras": [asdict(camera) for camera in self.cameras],
            "incidents": [incident.to_summary_dict() for incident in self.incidents],
            "problems": [asdict(problem) for problem in self.problems],
        }


def build_summary(
    workspace: Workspace,
    scope: Scope,
    method: str = "",
    descriptions: str = "",
    *,
    is_scan: bool = False,
) -> Summary:
    """Summarize the stored results in `scope`.

    If `method` is empty, the stored ranking is omitted. `is_scan` means that the caller is the most recent scan.
    """
    db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
    videos, timezone = catalog.list_videos(), settings.resolved_timezone
    status, now = load_scan_status(workspace.output_directory), time.time()
    if is_scan or (not status.has_failed and now - (status.end_timestamp or 0) < RECENT_SCAN_S):
        now = status.listing_timestamp or now
    listed_period = ListedPeriod(
        metadata.PRUNED_UNTIL.load(db) or -MAX_TIMESTAMP, status.listing_timestamp or MAX_TIMESTAMP
    )
    coverage = compute_coverage(videos, timezone, list_segments(db), scope, now, listed_period)
    cameras = [camera for camera, _ in coverage]
    normal_option = metadata.SCAN_OPTIONS.load(db).get("normal")
    normal_videos = (video for video in catalog.videos.values() if video.is_normal and normal_option)
    problems = [
        *(
            Problem(escape_control_characters(path), UNREADABLE, detail)
            for path, detail in metadata.ACCESS_ERRORS.load(db).items()
        ),
        *(problem for camera in cameras for problem in camera.problems),
        *(replace(problem, path=f"--normal: {problem.path}") for problem in map(get_problem, normal_videos) if problem),
    ]
    cameras_by_name = {camera.camera: camera for camera in cameras}
    for _, camera, kind in visit_queries.list_visits_in_scope(db, catalog.videos, scope, VISIT_KINDS, timezone):
        if camera in cameras_by_name:
            cameras_by_name[camera].visits[kind] = cameras_by_name[camera].visits.get(kind, 0) + 1
    for camera, duration_s, is_scanned in visit_queries.list_untracked_footage(db, videos, scope):
        if is_scanned and camera in cameras_by_name:
            cameras_by_name[camera].visits_unknown_s += duration_s
    summary = Summary(
        archive=catalog.roots[False],
        report=(workspace.output_directory / REPORT_FILE).resolve(),
        method=method,
        descriptions=descriptions,
        scope=scope.format_description(timezone),
        cameras=cameras,
        incidents=[],
        problems=problems,
        passed_over=count_skipped_files(db, catalog.videos),
        notes=[
            *_describe_unknown_cameras(settings, catalog.videos),
            *_describe_stale_cameras(db, settings, filter(scope.overlaps_video, videos)),
            *metadata.UNSUPPORTED_FILE_MESSAGES.load(db),
        ],
        is_time_scoped=scope.needs_clock,
        intervals={camera.camera: intervals for camera, intervals in coverage},
    )
    if not is_scan and (failure := describe_scan_failure(status, timezone)):
        summary.failures.append(failure)
    if method:
        summary.incidents = load_incidents(db)
        state = load_ranking_state(db)
        summary.notes += state.notes
        for video in filter(None, map(catalog.videos.get, state.unverifiable_video_ids)):
            if video.camera in cameras_by_name and scope.overlaps_video(video):
                cameras_by_name[video.camera].files_not_verified += 1
        summary.failures += filter(None, [describe_verification_failure(db, catalog.videos, scope)])
    return summary


def describe_scan_failure(status: ScanStatus, timezone: TimeZone) -> Failure | None:
    if not status.has_failed:
        return None
    started_at = format_local_time(format_iso(status.start_timestamp or 0, timezone))[:16]
    if status.error:
        return Failure("The last scan failed", f"{status.error} (it started {started_at})")
    return Failure(
        "The last scan has not finished", f"it started {started_at}, and was interrupted or is still running"
    )


def describe_verification_failure(db: Database, videos: VideosById, scope: Scope) -> Failure | None:
    if paths := [video.path for video in list_unverified_videos(db, videos, scope)]:
        return Failure(
            "Verification failed",
            f"{format_names_or_count(paths, 'file')} could not be read, so incidents may be missing",
        )
    return None


def list_unverified_videos(db: Database, videos: VideosById, scope: Scope) -> list[VideoRecord]:
    unverified_videos = map(videos.get, load_ranking_state(db).unverified_video_ids)
    return [video for video in unverified_videos if video and not video.is_missing and scope.overlaps_video(video)]


def count_skipped_files(db: Database, videos: VideosById) -> dict[str, int]:
    """Return the counts of skipped files, by reason."""
    statuses = (video.scan.status for video in videos.values() if not video.is_missing)
    return dict(
        Counter(metadata.SKIPPED_FILE_COUNTS.load(db))
        + Counter(status for status in statuses if status in (NOT_VIDEO, DUPLICATE))
    )


def _describe_stale_cameras(db: Database, settings: Settings, videos: Iterable[VideoRecord]) -> list[str]:
    names = sorted({video.camera for video in find_videos_with_stale_mask(db, settings, videos)})
    message = "have changed since some footage was read, and take effect there only after vadscan scan"
    return [f"The ignore zones or scan options of {format_names_or_count(names, 'camera')} {message}."] if names else []


def _describe_unknown_cameras(settings: Settings, videos: VideosById) -> list[str]:
    name_groups = {video.assignment.camera_names for video in videos.values()}
    settings_names, rule_names = (
        {normalize_name(name) for group in name_groups for name in group[start_index:]} for start_index in (1, 0)
    )
    return [
        f"The settings name a camera '{name}' that the archive does not have, so they had no effect."
        for name in settings.cameras
        if normalize_name(name) not in settings_names
    ] + [
        f"rules.{number}.camera: the archive has no camera '{name}', so the rule '{rule.name}' was not checked there."
        for number, rule in enumerate(settings.rules, 1)
        for name in rule.camera
        if normalize_name(name) not in rule_names
    ]

"""What the checks of one camera's visits share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from vadscan.config.settings import Settings
from vadscan.core.clock import TimeZone, to_local_datetime
from vadscan.core.scope import Scope
from vadscan.core.video import VideosById
from vadscan.core.visit import (
    KIND_DESCRIPTIONS,
    Visit,
)
from vadscan.events.base import MergePolicy
from vadscan.storage.visits import VisitHeader, load_visits

RESAMPLING_STEP_S = 5.0  # A stationary visit is checked against schedules at this interval.


@dataclass(frozen=True)
class VisitEvent:
    """An event that is located within a visit, and not yet on a timeline."""

    visit: Visit
    offset_s: float  # from the visit's start
    kind: str
    description: str
    grade: str
    merge_policy: MergePolicy = MergePolicy.NEVER
    is_rule: bool = False


class CameraVisits:
    """One camera's visit headers and settings. Each check loads only the visits that could match."""

    def __init__(
        self, db: Database, settings: Settings, videos: VideosById, headers: list[VisitHeader], scope: Scope
    ) -> None:
        video = videos[headers[0].video_id]
        self.db, self.videos = db, videos
        self.camera, self.timezone = video.camera, settings.resolved_timezone
        self.settings = settings.get_camera_settings(video)
        self.rules = [rule for rule in settings.rules if rule.applies_to_camera(*video.assignment.camera_names)]
        self.opening_hours = self.settings.open or settings.open
        ids, _, kinds, start_timestamps, durations_s, _ = zip(*headers, strict=True)
        self.ids = np.array(ids)
        self.kinds = np.array(kinds)
        self.durations_s = np.array(durations_s)
        self.is_dated = ~np.isnan(np.array(start_timestamps, float))
        self.start_timestamps = np.nan_to_num(np.array(start_timestamps, float))
        self.is_in_scope = np.ones(len(ids), bool)
        if scope.needs_clock:
            self.is_in_scope = self.is_dated & scope.overlaps_intervals(
                self.start_timestamps, self.start_timestamps + self.durations_s, self.timezone
            )
            for index in np.flatnonzero(~self.is_dated):
                self.is_in_scope[index] = scope.overlaps_video(videos[headers[index].video_id])
        self.has_uncheckable_hours = not self.is_dated.all() and bool(
            self.opening_hours or any(rule.schedule for rule in self.rules)
        )

    def load(self, kinds: tuple[str, ...], mask: np.ndarray | bool = True) -> Iterator[Visit]:
        ids = self.ids[np.isin(self.kinds, kinds) & mask]
        return load_visits(self.db, self.videos, ids.tolist())

    def prefilter_by_time(self, predicate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return a mask of the dated visits in scope that satisfy `predicate` at either end or last over 60 s."""
        matches_endpoint = predicate(self.start_timestamps) | predicate(self.start_timestamps + self.durations_s)
        return self.is_in_scope & self.is_dated & (matches_endpoint | (self.durations_s > 60))


def resample_visit(visit: Visit) -> tuple[np.ndarray, np.ndarray]:
    """Return offsets from the start of `visit`, and the index of the latest trajectory point at each."""
    point_offsets_s = visit.points["offset_s"]
    offsets_s = np.union1d(
        point_offsets_s, np.arange(0, point_offsets_s[-1], max(RESAMPLING_STEP_S, point_offsets_s[-1] / 20_000))
    )
    return offsets_s, np.maximum(0, np.searchsorted(point_offsets_s, offsets_s, "right") - 1)


def find_offset_nearest_best(visit: Visit, offsets_s: np.ndarray) -> float:
    return float(offsets_s[np.abs(offsets_s - visit.time_to_best_s).argmin()])


def format_kind_and_time(visit: Visit, offset_s: float, timezone: TimeZone) -> str:
    if visit.start_timestamp is None or visit.time_is_guess:
        return KIND_DESCRIPTIONS[visit.kind]
    return f"{KIND_DESCRIPTIONS[visit.kind]} at {to_local_datetime(visit.start_timestamp + offset_s, timezone):%H:%M}"

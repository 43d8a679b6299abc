"""Detection of events from visits: rule matches, unusual hours, left objects and persons lying."""

from collections import defaultdict

from vadscan.core import geometry
from vadscan.core.timeline import Timeline
from vadscan.core.verdict import CONFIRMED, Verdicts
from vadscan.core.visit import (
    OBJECT_EVENT_KINDS,
    VISIT_KINDS,
    Visit,
)
from vadscan.events.base import DetectionContext, Event, TimelineEventDetector
from vadscan.events.camera_visits import (
    CameraVisits,
    VisitEvent,
)
from vadscan.events.object_events import detect_object_events
from vadscan.events.rules import RULE_PREFIX, match_rules
from vadscan.events.schedules import detect_outside_opening_hours, detect_quiet_hours
from vadscan.scoring.explanations import Explanation
from vadscan.scoring.peaks import GRADE_THRESHOLDS
from vadscan.storage.visits import VisitHeader, list_visits, load_rule_misses
from vadscan.tracking import occupancy
from vadscan.utils.formatting import format_names_or_count

MAX_EVENT_COUNT = 5000  # Only the latest events, up to this count, are kept.
MAX_EXTENT_RADIUS_S = 900.0  # limits an incident's extent on each side of its peak: a car may be parked for days


class VisitEventDetector(TimelineEventDetector):
    is_always_enabled = True  # for the rules and opening hours in the user's settings

    def __init__(self, context: DetectionContext) -> None:
        super().__init__(context)
        db, detects_events = context.db, context.method.detects_events
        headers = list_visits(db, (*VISIT_KINDS, *OBJECT_EVENT_KINDS))
        normal_headers = _exclude_confirmed(headers, context.verdicts)
        videos, timezone = context.catalog.list_videos(), context.settings.resolved_timezone
        profiles = occupancy.build_occupancy_profiles(db, videos, normal_headers, timezone) if detects_events else {}
        rule_miss_cache, all_events = load_rule_misses(db), []
        short_history_cameras, undated_cameras = set(), set()
        for visits in _group_by_camera(context, headers):
            profile = profiles.get(camera := visits.camera)
            all_events += (events := [*match_rules(visits, rule_miss_cache), *detect_outside_opening_hours(visits)])
            if detects_events:
                matched_visit_ids = {event.visit.id for event in events}
                other_events = (*detect_quiet_hours(visits, profile), *detect_object_events(visits))
                all_events += [event for event in other_events if event.visit.id not in matched_visit_ids]
            if profile and profile.day_count <= occupancy.MIN_DAY_COUNT and not visits.opening_hours:
                short_history_cameras.add(camera)
            if visits.has_uncheckable_hours:
                undated_cameras.add(camera)
        self.notes = _list_notes(short_history_cameras, undated_cameras, len(all_events))
        self.is_truncated = len(all_events) >= MAX_EVENT_COUNT
        self._visit_events = sorted(all_events, key=lambda event: -(event.visit.start_timestamp or 0))[:MAX_EVENT_COUNT]

    def detect_on_timeline(self, timeline: Timeline) -> list[Event]:
        return _locate_events(self._visit_events, timeline)


def compute_visit_extent(visit: Visit, start_s: float, peak_s: float) -> tuple[float, float]:
    """Return the timeline interval of the part of `visit` around `peak_s`. `start_s` is the visit's start."""
    return max(start_s, peak_s - MAX_EXTENT_RADIUS_S), min(start_s + visit.footage_s, peak_s + MAX_EXTENT_RADIUS_S)


def _locate_events(visit_events: list[VisitEvent], timeline: Timeline) -> list[Event]:
    """Return an Event for each of `visit_events` that lies on `timeline`."""
    events = []
    for event in visit_events:
        visit = event.visit
        if (visit_start_s := timeline.to_timeline_time(visit.segments[0].video_id, visit.start_s)) is None:
            continue
        unclamped_peak_s = visit_start_s + min(event.offset_s, visit.footage_s)
        _, peak_s = timeline.clamp_to_contiguous(visit_start_s, unclamped_peak_s, visit_start_s)
        start_s, end_s = compute_visit_extent(visit, visit_start_s, peak_s)
        signal, trigger = ("rule", RULE_PREFIX + event.kind) if event.is_rule else ("visit", event.kind)
        box = geometry.round_box(visit.get_nearest_box(event.offset_s), 3)
        explanation = Explanation(signal, event.kind, event.description, box)
        events.append(
            Event(
                start_s, peak_s, end_s, explanation, trigger, GRADE_THRESHOLDS[event.grade], visit, event.merge_policy
            )
        )
    return events


def _group_by_camera(context: DetectionContext, headers: list[VisitHeader]) -> list[CameraVisits]:
    videos, headers_by_camera = context.catalog.videos, defaultdict(list)
    for header in headers:
        if not (video := videos[header.video_id]).is_normal and context.scope.has_camera(video):
            headers_by_camera[video.camera, video.assignment.inferred_camera].append(header)
    return [
        CameraVisits(context.db, context.settings, videos, camera_headers, context.scope)
        for camera_headers in headers_by_camera.values()
    ]


def _list_notes(short_history_cameras: set[str], undated_cameras: set[str], event_count: int) -> list[str]:
    notes = []
    if short_history_cameras:
        notes.append(
            f"Quiet hours are not known yet for {format_names_or_count(sorted(short_history_cameras), 'camera')}: "
            f"that takes {occupancy.MIN_DAY_COUNT + 1} days of footage."
        )
    if undated_cameras:
        notes.append(
            f"Hours could not be checked for visits on {format_names_or_count(sorted(undated_cameras), 'camera')} "
            "whose time is unknown."
        )
    if event_count > MAX_EVENT_COUNT:
        notes.append(
            f"Rules and hours gave {event_count:,} hits. "
            f"The latest {MAX_EVENT_COUNT:,} are listed; use --until for others."
        )
    return notes


def _exclude_confirmed(visits: list[VisitHeader], verdicts: Verdicts) -> list[VisitHeader]:
    """Return the `visits` that start outside confirmed incidents. The others are not normal activity."""
    segments_by_video = defaultdict(list)
    for segment in (segment for verdict in verdicts if verdict.verdict == CONFIRMED for segment in verdict.segments):
        segments_by_video[segment.video_id].append(segment)
    return [
        visit
        for visit in visits
        if not any(
            segment.contains_offset(visit.video_id, visit.start_s)
            for segment in segments_by_video.get(visit.video_id, ())
        )
    ]

"""Matching of events to visits."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from sqlite_utils import Database

from vadscan.config.settings import Settings
from vadscan.core import geometry, polygons
from vadscan.core.video import VideosById
from vadscan.core.visit import VISIT_KINDS, Visit
from vadscan.events.base import Event
from vadscan.events.visits import compute_visit_extent
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import PEAK_RADIUS_S
from vadscan.storage.visits import list_visit_ids, load_visits


def get_visit_start_s(partition_scores: PartitionScores, visit: Visit) -> float | None:
    return partition_scores.timeline.to_timeline_time(visit.segments[0].video_id, visit.start_s)


def attach_visits(
    db: Database, settings: Settings, videos: VideosById, partition_scores: PartitionScores, events: list[Event]
) -> list[Event]:
    """Extend each event to cover its visit, and keep only the highest event within each visit's extent."""
    visits_by_video = defaultdict(list)
    event_videos = [partition_scores.timeline.to_video_offset(event.peak_s)[0] for event in events]
    for visit in load_visits(db, videos, list_visit_ids(db, {video.id for video in event_videos})):
        if visit.kind in VISIT_KINDS and (start_s := get_visit_start_s(partition_scores, visit)) is not None:
            for segment in visit.segments:
                visits_by_video[segment.video_id].append((visit, start_s))
    retained, extents_by_visit = [], defaultdict[int, list[tuple[float, float]]](list)
    for event, video in sorted(zip(events, event_videos, strict=True), key=lambda pair: -pair[0].rank_score):
        peak_s = event.peak_s
        camera_settings = settings.get_camera_settings(video)
        if match := _find_matching_visit(visits_by_video[video.id], event):
            visit, start_s = match
            if not any(
                first_s - PEAK_RADIUS_S <= peak_s <= last_s + PEAK_RADIUS_S
                for first_s, last_s in extents_by_visit[visit.id]
            ):
                extents_by_visit[visit.id].append(extent_s := compute_visit_extent(visit, start_s, peak_s))
                retained.append(replace(event, visit=visit, extent_s=extent_s))
        elif not (camera_settings.only and event.explanation.box) or any(
            polygons.contains_points(
                camera_settings.get_zone(name) or (),
                polygons.compute_anchor_points(np.array([event.explanation.box])),
            )[0]
            for name in camera_settings.only
        ):
            retained.append(event)
    return retained


def _find_matching_visit(visits: list[tuple[Visit, float]], event: Event) -> tuple[Visit, float] | None:
    peak_s = event.peak_s
    concurrent_visits = [
        (visit, start_s)
        for visit, start_s in visits
        if -PEAK_RADIUS_S <= peak_s - start_s <= visit.footage_s + PEAK_RADIUS_S
    ]
    if (box := event.explanation.box) is None:
        return concurrent_visits[0] if len(concurrent_visits) == 1 else None
    overlap_scores = [
        geometry.compute_intersection_area(
            visit_box := visit.get_nearest_box(peak_s - start_s), geometry.pad_box(box, 0.25)
        )
        and geometry.compute_iou(visit_box, box) + 0.01
        for visit, start_s in concurrent_visits
    ]
    return concurrent_visits[int(np.argmax(overlap_scores))] if any(overlap_scores) else None

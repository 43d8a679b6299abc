"""Incremental construction of visits from new tracks, and from those that they may continue."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.config.settings import CameraSettings, Settings
from vadscan.core import geometry, polygons
from vadscan.core.feature_set import TRACK_FEATURES
from vadscan.core.timeline import Timeline
from vadscan.core.tracks import (
    LARGE_AREA_FRACTION,
    MotionState,
    ObjectClass,
    compute_box_sizes,
    has_steady_displacement,
)
from vadscan.core.video import VideoRecord, VideosById
from vadscan.core.visit import LEFT_OBJECT, OTHER, PERSON_LYING, REMOVED_OBJECT, VISIT_KINDS, Visit
from vadscan.storage import metadata, visits
from vadscan.storage.extractions import list_segments
from vadscan.storage.features import load_tracks, make_feature_loader
from vadscan.storage.metadata import increment_generation
from vadscan.tracking import object_states
from vadscan.tracking.deduplication import find_duplicate_visits
from vadscan.tracking.stationary_tracks import JobTrajectories, extend_stationary_tracks
from vadscan.tracking.trajectories import Trajectory, group_by_track, link_trajectories
from vadscan.utils.formatting import hash_values

VISIT_BUILDER_VERSION = 4
VIDEO_BATCH_SIZE = 1000  # videos whose tracks are in memory together


@dataclass(frozen=True)
class VisitBuilderConfig:
    """Origin: set by judgment."""

    # Of a trajectory's median box area. Smaller boxes are a flashlight beam ahead of the object, or a shadow behind it.
    min_area_fraction: float = 0.3
    min_object_pixels: int = 16 * 16  # With fewer pixels, CLIP classifies any blur as a box.
    max_embedding_count: int = 4  # stored per visit
    removal_s: float = 3.0  # duration of a removed-object event
    min_visit_s: float = 0.9  # a shorter trajectory needs a large box or a steady displacement
    min_unclassified_s: float = 2.4  # minimum duration of a visit by an unclassified object


CONFIG = VisitBuilderConfig()


def build_visits(db: Database, settings: Settings, catalog: Catalog) -> None:
    """Build and store the visits of videos with new tracks, or of all videos if the version or zones changed."""
    settings_key = hash_values(
        VISIT_BUILDER_VERSION,
        [
            (name, [camera.get_zone(zone_name) for zone_name in camera.only])
            for name, camera in settings.cameras.items()
            if camera.only
        ],
    )
    pending_ids = (
        visits.list_videos_pending_visits(db)
        if metadata.VISIT_SETTINGS_HASH.load(db) == settings_key
        else set(catalog.videos)
    )
    cameras = {video.camera for video in catalog.list_videos() if video.id in pending_ids}
    videos = [video for video in catalog.list_videos() if video.camera in cameras]
    for timeline in Timeline.build_per_camera(
        videos, list_segments(db, TRACK_FEATURES) if videos else {}, make_feature_loader(db)
    ).values():
        video_ids = list(dict.fromkeys(video.id for video in timeline.videos))
        if (
            first_pending_index := next(
                (index for index, video_id in enumerate(video_ids) if video_id in pending_ids), None
            )
        ) is not None:
            affected_ids = video_ids[
                _find_first_affected_index([catalog.videos[video_id] for video_id in video_ids], first_pending_index) :
            ]
            _rebuild_visits(db, settings, catalog.videos, timeline, affected_ids[:VIDEO_BATCH_SIZE])
            # Batches overlap by one video, because a visit may continue past the end of a batch.
            for batch_start in range(VIDEO_BATCH_SIZE, len(affected_ids), VIDEO_BATCH_SIZE):
                _rebuild_visits(
                    db,
                    settings,
                    catalog.videos,
                    timeline,
                    affected_ids[batch_start - 1 : batch_start + VIDEO_BATCH_SIZE],
                )
    metadata.VISIT_SETTINGS_HASH.save(db, settings_key)


def _find_first_affected_index(videos: list[VideoRecord], new_index: int) -> int:
    """Return the index of the video before `new_index`, or of an earlier one that overlaps the new video."""
    start_timestamp = videos[new_index].start.timestamp or -np.inf
    end_timestamps = (
        clock.to_timestamp(video.media.expected_duration_s) if (clock := video.clock) else -np.inf
        for video in videos[: max(0, new_index - 1)]
    )
    return next(
        (index for index, end_timestamp in enumerate(end_timestamps) if end_timestamp > start_timestamp > -np.inf),
        max(0, new_index - 1),
    )


def _rebuild_visits(
    db: Database, settings: Settings, videos: VideosById, timeline: Timeline, video_ids: list[int]
) -> None:
    """Replace the visits that end in `video_ids`, loading tracks from where the earliest of them began."""
    rebuilt_ids = set(video_ids)
    required_ids = rebuilt_ids | visits.list_start_video_ids(db, video_ids)
    start_index = next(index for index, video in enumerate(timeline.videos) if video.id in required_ids)
    stop_index = 1 + max(index for index, video in enumerate(timeline.videos) if video.id in rebuilt_ids)
    results = []
    for kind, trajectory in _iter_visit_trajectories(
        timeline, extend_stationary_tracks(_load_job_trajectories(db, timeline, start_index, stop_index))
    ):
        last_video, _ = timeline.to_video_offset(trajectory.end_s)
        if last_video.id in rebuilt_ids or trajectory.start_s < timeline.ends_s[stop_index - 1] < trajectory.end_s:
            visit = _create_visit(timeline, kind, trajectory)
            is_too_small = (
                kind in (LEFT_OBJECT, REMOVED_OBJECT)
                and geometry.compute_area(visit.box) * last_video.media.pixel_count < CONFIG.min_object_pixels
            )
            if not is_too_small and _is_in_included_zone(visit, settings.get_camera_settings(last_video)):
                results.append((visit, last_video.id))
    results.sort(key=lambda pair: (pair[0].start_timestamp or 0, pair[0].segments))
    duplicate_indices = find_duplicate_visits(videos, [visit for visit, _ in results])
    with db.atomic():
        visits.replace_visits(
            db, video_ids, [result for index, result in enumerate(results) if index not in duplicate_indices]
        )
        increment_generation(db)


def _load_job_trajectories(
    db: Database, timeline: Timeline, start_index: int, stop_index: int
) -> list[JobTrajectories]:
    """Load the complete jobs that contain the timeline's segments from `start_index` up to `stop_index`."""
    jobs, parts, first_scene_jpeg, start_s = [], list[Trajectory](), b"", 0.0
    while start_index and not load_tracks(db, timeline.stored_segments[start_index].id).first_scene_jpeg:
        start_index -= 1
    for index in range(start_index, len(timeline.stored_segments)):
        tracks = load_tracks(db, timeline.stored_segments[index].id)
        if not parts:
            first_scene_jpeg, start_s = tracks.first_scene_jpeg, float(timeline.starts_s[index])
        points, classifications = tracks.points.copy(), tracks.classifications.copy()
        for records in (points, classifications):
            records["offset_s"] += timeline.get_time_shift_s(index)
        parts.append(Trajectory(points, classifications, tracks.quantized_embeddings, tracks.thumbnails))
        if tracks.last_scene_jpeg or index == len(timeline.stored_segments) - 1:
            jobs.append(
                JobTrajectories(
                    start_s,
                    float(timeline.ends_s[index]),
                    group_by_track(parts),
                    first_scene_jpeg,
                    tracks.last_scene_jpeg,
                )
            )
            parts = []
            if index >= stop_index - 1:
                break
    return jobs


def _iter_visit_trajectories(timeline: Timeline, trajectories: list[Trajectory]) -> Iterator[tuple[str, Trajectory]]:
    """Link `trajectories`, and yield (kind, trajectory) for each visit, lying person and left or removed object."""
    gap_times_s = timeline.starts_s[1:][timeline.starts_s[1:] - timeline.ends_s[:-1] > 1] - 1
    parts_by_run, object_trajectories = defaultdict(list), []
    for trajectory in trajectories:
        moving_parts, object_parts = object_states.split_abandoned_objects(trajectory)
        object_trajectories += object_parts
        for moving_part in moving_parts:
            run_indices = np.searchsorted(gap_times_s, moving_part.points["offset_s"])
            for run_index in np.unique(run_indices).tolist():
                times_s = moving_part.points["offset_s"][run_indices == run_index]
                part = moving_part.slice_time(times_s[0], times_s[-1])
                is_split_at_gap = run_index < run_indices[-1] and part.points["state"][-1] == MotionState.STATIONARY
                parts_by_run[run_index].append(
                    part.extend_until(timeline.clamp_to_contiguous(0, np.inf, part.end_s)[1] - 0.01)
                    if is_split_at_gap
                    else part
                )
    people = []
    for trajectory in (trajectory for parts in parts_by_run.values() for trajectory in link_trajectories(parts)):
        if not (trajectory.points["state"] < MotionState.STATIONARY).any():
            continue
        is_brief = (
            trajectory.duration_s < CONFIG.min_visit_s
            and max(map(geometry.compute_area, trajectory.points["box"].tolist())) < LARGE_AREA_FRACTION
        )
        if trajectory.is_mobile_class and (not is_brief or has_steady_displacement(trajectory.points["box"])):
            object_class, trajectory = trajectory.object_class or ObjectClass.PERSON, _trim_to_visible(trajectory)
            yield VISIT_KINDS[object_class], trajectory
            if object_class != ObjectClass.ANIMAL:
                people.append(trajectory)
        elif (
            trajectory.object_class != ObjectClass.BACKGROUND
            and trajectory.duration_s >= CONFIG.min_unclassified_s
            and has_steady_displacement(trajectory.points["box"], 2)
        ):
            yield OTHER, trajectory
    lying_candidates = [
        person
        for person in people
        if person.object_class != ObjectClass.VEHICLE
        and (person.classifications["lying_probability"] >= object_states.UPRIGHT_PROBABILITY_THRESHOLD).any()
    ]
    for lying_period in link_trajectories(
        lying_period for person in lying_candidates for lying_period in object_states.find_lying_periods(person, people)
    ):
        yield PERSON_LYING, lying_period
    for object_trajectory in link_trajectories(object_trajectories):
        if object_states.is_abandoned(object_trajectory, people):
            yield LEFT_OBJECT, object_trajectory
        if object_states.is_removed(
            object_trajectory, people, timeline.clamp_to_contiguous(0, np.inf, object_trajectory.end_s)[1]
        ):
            start_s = max(
                object_trajectory.end_s - CONFIG.removal_s,
                timeline.clamp_to_contiguous(0, np.inf, object_trajectory.end_s)[0],
            )
            points = np.repeat(object_trajectory.points[-1:], 2)
            points["offset_s"] = start_s, object_trajectory.end_s
            yield REMOVED_OBJECT, replace(object_trajectory, points=points)


def _trim_to_visible(trajectory: Trajectory) -> Trajectory:
    """Trim invalid points from both ends. A parked vehicle with no observed arrival starts when it moves."""
    boxes = trajectory.points["box"].astype(float)
    areas = compute_box_sizes(boxes).prod(axis=1)
    is_at_edge = np.array([geometry.touches_frame_edge(box) for box in boxes.tolist()])
    is_visible = (trajectory.points["state"] != MotionState.VANISHED) | (trajectory.object_class != ObjectClass.VEHICLE)
    is_valid = is_visible & (
        (areas >= CONFIG.min_area_fraction * np.median(areas))
        | is_at_edge
        | has_steady_displacement(trajectory.points["box"])
    )
    # Also drop a single final detection after the track was lost.
    is_valid[-1] &= (
        len(areas) < 8
        or trajectory.points["state"][-1] >= MotionState.STATIONARY
        or np.diff(trajectory.points["offset_s"][-3:])[1] < 2.5 * np.diff(trajectory.points["offset_s"][-3:])[0]
    )
    return replace(trajectory, points=trajectory.points[is_valid.argmax() : len(is_valid) - is_valid[::-1].argmax()])


def _create_visit(timeline: Timeline, kind: str, trajectory: Trajectory) -> Visit:
    start_s, end_s = timeline.clamp_to_contiguous(
        trajectory.start_s, max(trajectory.end_s, trajectory.start_s + 0.1), trajectory.start_s
    )
    video, offset_s = timeline.to_video_offset(start_s)
    classifications, points = trajectory.classifications, trajectory.points.copy()
    order = sorted(
        range(len(classifications)),
        key=lambda index: (
            not trajectory.thumbnails[index],
            -geometry.compute_area(classifications["box"][index].tolist()),
        ),
    )
    best_s = float(
        np.clip(classifications["offset_s"][order[0]] if order else (start_s + end_s) / 2, start_s, end_s - 0.05)
    )
    if kind == LEFT_OBJECT:  # Its last classification may show the empty location, and its first the owner.
        best_s = (start_s + end_s) / 2
    best_video, best_offset_s = timeline.to_video_offset(best_s)
    start_timestamp = clock.to_timestamp(offset_s) if (clock := video.clock) else None
    points["offset_s"] -= start_s
    # The timeline compresses recording gaps, so use clock time for an object that persists across one.
    if start_timestamp is not None and trajectory.end_s > end_s + 1:
        last_video, last_offset_s = timeline.to_video_offset(trajectory.end_s)
        points["offset_s"][-1] = (last_video.clock or clock).to_timestamp(last_offset_s) - start_timestamp  # type: ignore[union-attr]
    labels = [
        label
        for label, detected_class in classifications[["label", "detected_class"]].tolist()
        if label and detected_class == trajectory.object_class
    ]
    return Visit(
        kind,
        max(labels, key=labels.count).decode(errors="ignore") if labels else None,
        timeline.to_video_segments(start_s, end_s),
        points,
        best_video.id,
        round(best_offset_s, 3),
        round(best_s - start_s, 3),
        geometry.round_box(trajectory.get_box_at(best_s), 3),
        trajectory.quantized_embeddings[order[: CONFIG.max_embedding_count]],
        trajectory.thumbnails[order[0]] if order else b"",
        start_timestamp=start_timestamp,
        started_at=video.format_iso(offset_s),
    )


def _is_in_included_zone(visit: Visit, camera: CameraSettings) -> bool:
    return not camera.only or any(
        polygons.contains_points(camera.get_zone(name) or (), visit.anchor_points).any() for name in camera.only
    )

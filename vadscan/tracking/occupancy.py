"""Occupancy profiles: the time slots in which each camera recorded, and those with visits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sqlite_utils import Database

from vadscan.core.clock import DAY_S, TimeZone, to_wall_clock_s
from vadscan.core.feature_set import TRACK_FEATURES
from vadscan.core.recording import RecordingPattern
from vadscan.core.video import PRUNED, VideoRecord
from vadscan.core.visit import VEHICLE, VISITOR_CLASSES
from vadscan.core.weekly_schedule import compute_weekday
from vadscan.storage.extractions import list_videos_with_features
from vadscan.storage.visits import VisitHeader, load_occupancy

SLOT_S = 1800  # duration of a time slot
SLOTS_PER_DAY = DAY_S // SLOT_S
MIN_DAY_COUNT = 3  # observed days needed before a slot can be quiet


@dataclass(frozen=True)
class OccupancyConfig:
    """Origin: set by judgment."""

    slot_radius: int = 2  # slots on either side that a visit also counts for, since arrival times vary
    max_quiet_visit_rate: float = 0.15  # fraction of days with a visit up to which a slot is quiet
    quiet_rate_fraction: float = (
        0.5  # A slot is also quiet below this fraction of the visit rate of the camera's ordinary slots.
    )


CONFIG = OccupancyConfig()


def compute_occupancy_slots(
    db: Database, videos: Iterable[VideoRecord], visit_headers: Iterable[VisitHeader]
) -> set[tuple[str, int, bool]]:
    """Return (camera, slot index, is visited) for each slot that footage with known visits and time overlaps."""
    tracked_ids, slot_ranges = list_videos_with_features(db, TRACK_FEATURES), set()
    eligible_videos = {video.id: video for video in videos if video.id in tracked_ids and not video.is_hour_guessed()}
    for video in eligible_videos.values():
        for segment in clock.list_segments() if (clock := video.clock) else ():
            slot_ranges.add(
                (
                    video.assignment.inferred_camera,
                    segment.start_timestamp // SLOT_S,
                    max(segment.start_timestamp, segment.end_timestamp - 1) // SLOT_S,
                    False,
                )
            )
    for _, video_id, kind, start_timestamp, duration_s, _ in visit_headers:
        if kind in VISITOR_CLASSES and start_timestamp is not None and video_id in eligible_videos:
            camera = eligible_videos[video_id].assignment.inferred_camera
            boundary_slots = (
                start_timestamp // SLOT_S,
                max(start_timestamp, start_timestamp + duration_s - 1) // SLOT_S,
            )
            # A vehicle counts only at arrival and departure, not while parked.
            slot_ranges.update(
                [(camera, slot, slot, True) for slot in boundary_slots]
                if kind == VEHICLE
                else [(camera, *boundary_slots, True)]
            )
    return {
        (camera, slot, is_visited)
        for camera, first_slot, last_slot, is_visited in slot_ranges
        for slot in range(int(first_slot), int(last_slot) + 1)
    }


@dataclass(frozen=True)
class OccupancyProfile:
    """One camera's occupancy. The boolean arrays have the shape (day count, SLOTS_PER_DAY), in local time."""

    first_day: int
    is_observed: np.ndarray
    is_visited: np.ndarray

    @property
    def day_count(self) -> int:
        return int(self.is_observed.any(axis=1).sum())

    def find_quiet_slots(self, day: int, *, use_other_day_type: bool = False) -> np.ndarray:
        """Return a mask (SLOTS_PER_DAY,) of the slots observed, but rarely visited, on other days of `day`'s type.

        The day types are weekday and weekend. `use_other_day_type` selects the opposite one.
        """
        days = self.first_day + np.arange(len(self.is_observed))
        is_weekend = compute_weekday(days * DAY_S) >= 5
        is_other_day_slot = self.is_observed & (days != day)[:, None]
        is_similar_day_slot = (
            is_other_day_slot
            & ((is_weekend == (compute_weekday(np.array(day * DAY_S)) >= 5)) != use_other_day_type)[:, None]
        )
        has_nearby_visit = (
            np.convolve(self.is_visited.ravel(), np.ones(2 * CONFIG.slot_radius + 1), "same").reshape(-1, SLOTS_PER_DAY)
            > 0
        )

        def is_quiet(is_included: np.ndarray) -> np.ndarray:
            rates = (has_nearby_visit & is_included).sum(axis=0) / np.maximum(1, is_included.sum(axis=0))
            # Someone who returns on several nights must not make those hours ordinary.
            ordinary_rates = np.repeat(rates, (self.is_visited & is_included).sum(axis=0))
            ordinary_rate = np.median(ordinary_rates) if len(ordinary_rates) else 0.0
            return (rates <= CONFIG.max_quiet_visit_rate) | (rates < CONFIG.quiet_rate_fraction * ordinary_rate)

        # Until there are enough days of this type, a slot must also be quiet over all other days.
        return is_quiet(is_similar_day_slot) & (
            (is_similar_day_slot.sum(axis=0) >= MIN_DAY_COUNT)
            | (is_quiet(is_other_day_slot) & (is_other_day_slot.sum(axis=0) >= MIN_DAY_COUNT))
        )


def find_quiet_interval(is_quiet_slot: np.ndarray, slot: int) -> tuple[int, int] | None:
    """Return the quiet interval around `slot` in seconds after midnight, or None if the entire day is quiet."""
    busy_offsets = np.flatnonzero(~np.roll(is_quiet_slot, -slot)).tolist()
    return (
        None
        if not busy_offsets
        else ((slot + busy_offsets[-1] + 1) % SLOTS_PER_DAY * SLOT_S, (slot + busy_offsets[0]) % SLOTS_PER_DAY * SLOT_S)
    )


def build_occupancy_profiles(
    db: Database, videos: list[VideoRecord], visit_headers: Iterable[VisitHeader], timezone: TimeZone
) -> dict[str, OccupancyProfile]:
    rows_by_camera, videos_by_camera = defaultdict(list), defaultdict(list)
    camera_names = {video.assignment.inferred_camera: video.camera for video in videos}
    for inferred_camera, *row in (
        *load_occupancy(db),
        *compute_occupancy_slots(db, videos, visit_headers),
    ):
        rows_by_camera[camera_names.get(inferred_camera, inferred_camera)].append(row)
    for video in videos:
        videos_by_camera[video.camera].append(video)
    tracked_ids = list_videos_with_features(db, TRACK_FEATURES)
    return {
        camera: _build_profile(np.array(camera_rows), videos_by_camera[camera], tracked_ids, timezone)
        for camera, camera_rows in rows_by_camera.items()
    }


def _build_profile(
    rows: np.ndarray, videos: list[VideoRecord], tracked_ids: set[int], timezone: TimeZone
) -> OccupancyProfile:
    slot_indices = (to_wall_clock_s(rows[:, 0] * SLOT_S, timezone) // SLOT_S).astype(int)
    first_day = int(slot_indices.min() // SLOTS_PER_DAY)
    is_observed, is_visited = np.zeros(
        (2, int(slot_indices.max() // SLOTS_PER_DAY) - first_day + 1, SLOTS_PER_DAY), bool
    )
    slot_indices -= first_day * SLOTS_PER_DAY
    is_observed.flat[slot_indices], is_visited.flat[slot_indices[rows[:, 1] > 0]] = True, True
    if RecordingPattern.from_videos(videos).has_short_clips:
        # Recording is motion-triggered, so no footage means no visit, except on days with untracked recordings.
        is_observed[:] = True
        untracked_timestamps = np.array(
            [
                video.start.timestamp
                for video in videos
                if video.start.timestamp and video.id not in tracked_ids and video.scan.status != PRUNED
            ]
        )
        days = (to_wall_clock_s(untracked_timestamps, timezone) // DAY_S).astype(int) - first_day
        is_observed[days[(days >= 0) & (days < len(is_observed))]] = False
        recorded_days = np.flatnonzero(np.bincount(slot_indices // SLOTS_PER_DAY))
        for previous_day, next_day in pairwise(
            recorded_days
        ):  # In a long gap, the camera was off or its clock was reset.
            is_observed[previous_day + 1 : next_day] &= next_day - previous_day <= 31
    return OccupancyProfile(first_day, is_observed, is_visited)

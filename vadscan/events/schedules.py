"""Detection of visits outside the opening hours, or in a camera's learned quiet hours."""

import functools
from collections.abc import Iterator

import numpy as np

from vadscan.core.clock import DAY_S, TimeZone, to_wall_clock_s
from vadscan.core.visit import (
    VEHICLE,
    VISITOR_CLASSES,
)
from vadscan.core.weekly_schedule import WeeklySchedule, compute_weekday
from vadscan.events.base import MergePolicy
from vadscan.events.camera_visits import (
    CameraVisits,
    VisitEvent,
    find_offset_nearest_best,
    format_kind_and_time,
    resample_visit,
)
from vadscan.scoring.peaks import NOTABLE, STRONG
from vadscan.tracking import occupancy
from vadscan.tracking.occupancy import SLOT_S, OccupancyProfile
from vadscan.utils.formatting import format_duration

OUTSIDE_OPENING_HOURS, QUIET_HOURS = "outside opening hours", "quiet hours"


def detect_outside_opening_hours(visits: CameraVisits) -> Iterator[VisitEvent]:
    if not visits.opening_hours:
        return
    is_closed = functools.partial(_is_closed, visits.opening_hours, visits.timezone)
    for visit in visits.load(VISITOR_CLASSES, visits.prefilter_by_time(is_closed)):
        offsets_s = (
            resample_visit(visit)[0]
            if visit.kind != VEHICLE
            else visit.points["offset_s"][visit.get_unparked_indexes()]
        )
        is_outside_hours = is_closed((visit.start_timestamp or 0) + offsets_s)
        if len(closed_offsets_s := offsets_s[is_outside_hours]):
            description = (
                f"{format_kind_and_time(visit, closed_offsets_s[0], visits.timezone)}, "
                f"for {format_duration(closed_offsets_s[-1] - closed_offsets_s[0])}"
            )
            yield VisitEvent(
                visit,
                find_offset_nearest_best(visit, closed_offsets_s),
                OUTSIDE_OPENING_HOURS,
                description,
                STRONG,
            )


def detect_quiet_hours(visits: CameraVisits, profile: OccupancyProfile | None) -> Iterator[VisitEvent]:
    """Yield visits at hours when the camera usually has none. Configured opening hours take precedence."""
    if not profile or profile.day_count <= occupancy.MIN_DAY_COUNT or visits.opening_hours:
        return
    get_quiet_slots = functools.cache(profile.find_quiet_slots)

    def is_quiet(timestamps: np.ndarray) -> np.ndarray:
        slots = (to_wall_clock_s(timestamps, visits.timezone) // SLOT_S).astype(int)
        slots, inverse_indexes = np.unique(slots, return_inverse=True)
        return np.array(
            [
                get_quiet_slots(slot_index // occupancy.SLOTS_PER_DAY)[slot_index % occupancy.SLOTS_PER_DAY]
                for slot_index in slots.tolist()
            ],
            bool,
        )[inverse_indexes]

    for visit in visits.load(VISITOR_CLASSES, visits.prefilter_by_time(is_quiet)):
        offsets_s = visit.points["offset_s"][visit.get_unparked_indexes()]
        is_hour_guessed = visits.videos[visit.segments[0].video_id].is_hour_guessed(visit.start_s)
        if not is_hour_guessed and len(
            quiet_offsets_s := offsets_s[is_quiet((visit.start_timestamp or 0) + offsets_s)]
        ):
            day, slot = divmod(
                int(to_wall_clock_s((visit.start_timestamp or 0) + quiet_offsets_s[:1], visits.timezone)[0] // SLOT_S),
                occupancy.SLOTS_PER_DAY,
            )
            quiet_interval = occupancy.find_quiet_interval(get_quiet_slots(day), slot)
            occupancy_text = (
                "usually sees nobody from {} to {}".format(*map(_format_time_of_day, quiet_interval))
                if quiet_interval
                else "hardly ever sees anyone"
            )
            if not get_quiet_slots(day, use_other_day_type=True)[get_quiet_slots(day)].all():
                occupancy_text += " at weekends" if compute_weekday(np.array(day * DAY_S)) >= 5 else " on weekdays"
            description = (
                f"{format_kind_and_time(visit, quiet_offsets_s[0], visits.timezone)}; this camera {occupancy_text}"
            )
            yield VisitEvent(
                visit,
                find_offset_nearest_best(visit, quiet_offsets_s),
                QUIET_HOURS,
                description,
                NOTABLE,
                MergePolicy.ANY_KIND,
            )


def _is_closed(opening_hours: WeeklySchedule, timezone: TimeZone, timestamps: np.ndarray) -> np.ndarray:
    return ~opening_hours.contains_timestamps(timestamps, timezone)


def _format_time_of_day(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}"

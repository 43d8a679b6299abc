"""Detection of left objects and persons lying. Recurrence does not suppress them; only a dismissal does."""

from collections.abc import Iterator
from typing import NamedTuple

from vadscan.core.video import VideosById
from vadscan.core.visit import (
    KIND_DESCRIPTIONS,
    LEFT_OBJECT,
    PERSON_LYING,
    Visit,
)
from vadscan.events.base import MergePolicy
from vadscan.events.camera_visits import (
    CameraVisits,
    VisitEvent,
)
from vadscan.scoring.peaks import NOTABLE
from vadscan.utils.formatting import format_duration


class ObjectEventConfig(NamedTuple):
    min_duration_s: float
    merge_policy: MergePolicy
    allows_truncation: bool = False  # whether a shorter event counts if it lasts until its video ends


CONFIG_BY_KIND = {
    # A left object can overlap unrelated events and other objects.
    LEFT_OBJECT: ObjectEventConfig(60.0, MergePolicy.SAME_KIND),
    PERSON_LYING: ObjectEventConfig(10.0, MergePolicy.ANY_KIND, allows_truncation=True),
}


def detect_object_events(visits: CameraVisits) -> Iterator[VisitEvent]:
    for kind, config in CONFIG_BY_KIND.items():
        for visit in visits.load((kind,), visits.is_in_scope):
            is_truncated = _reaches_end_of_video(visits.videos, visit)
            if visit.duration_s >= config.min_duration_s or (config.allows_truncation and is_truncated):
                duration = f"{'at least ' * is_truncated}{format_duration(visit.duration_s)}"
                description = f"{KIND_DESCRIPTIONS[kind]}, for {duration}"
                yield VisitEvent(visit, visit.time_to_best_s, kind, description, NOTABLE, config.merge_policy)


def _reaches_end_of_video(videos: VideosById, visit: Visit) -> bool:
    """Return whether `visit` lasts until its video ends, as when a motion-triggered recording stops."""
    last_segment = visit.segments[-1]
    return last_segment.end_s >= videos[last_segment.video_id].media.expected_duration_s - 1

"""The minimum duration of an event that a scan is guaranteed to detect, regardless of frame skipping."""

from typing import NamedTuple

LARGE_OBJECT_HEIGHT_FRACTION = 0.1  # minimum height of a large object, relative to the frame height


class MinEventDuration(NamedTuple):
    """How long an object must be visible to be detected: a large object, and an object of any size."""

    large_object_s: float = 1.0
    any_object_s: float = 2.0

    @classmethod
    def from_options(cls, shortest_event_s: float | None, exhaustive: bool | None) -> MinEventDuration:
        return (
            EXHAUSTIVE_MIN_EVENT_DURATION
            if exhaustive
            else cls(*[float(shortest_event_s)] * 2)
            if shortest_event_s
            else cls()
        )

    def is_as_strict_as(self, other: MinEventDuration) -> bool:
        return self.large_object_s <= other.large_object_s and self.any_object_s <= other.any_object_s


DEFAULT_MIN_EVENT_DURATION = MinEventDuration()
EXHAUSTIVE_MIN_EVENT_DURATION = MinEventDuration(0.0, 0.0)

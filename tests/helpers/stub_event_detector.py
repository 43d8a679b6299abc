"""An event detector that reports a fixed event."""

from vadscan.events import registry
from vadscan.events.base import Event, EventDetector


def register_stub_detector(monkeypatch, offset_s, explanation, **event_fields):
    """Add a verified event to each ranking, `offset_s` after the start of each partition."""

    class StubDetector(EventDetector):
        def detect_events(self, partition_scores):
            time_s = partition_scores.partition.start_s + offset_s
            return [Event(time_s, time_s, time_s, explanation, is_verified=True, **event_fields)]

    monkeypatch.setattr(registry, "DETECTORS", [StubDetector, *registry.DETECTORS])

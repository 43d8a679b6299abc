"""The registry of event detectors."""

from vadscan.events.audio import AudioEventDetector
from vadscan.events.base import DetectionContext, EventDetector
from vadscan.events.crowd import CrowdRunningDetector
from vadscan.events.peaks.detector import ScorePeakDetector
from vadscan.events.visits import VisitEventDetector

DETECTORS: list[type[EventDetector]] = [ScorePeakDetector, CrowdRunningDetector, AudioEventDetector, VisitEventDetector]


def create_detectors(context: DetectionContext) -> list[EventDetector]:
    return [detector(context) for detector in DETECTORS if detector.is_always_enabled or context.method.detects_events]

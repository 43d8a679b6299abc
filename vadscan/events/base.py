"""The Event record, and the protocol that every event detector implements."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Protocol

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.config.methods import ScoringMethod
from vadscan.config.settings import Settings
from vadscan.core.scope import Scope
from vadscan.core.timeline import Timeline
from vadscan.core.verdict import Verdicts
from vadscan.core.visit import Visit
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.cache import ScoreCache
from vadscan.scoring.explanations import Explanation
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import NOTABLE_RANK_SCORE
from vadscan.verification.zero_shot import ZeroShotClassifier


class MergePolicy(Enum):
    """The overlapping incident that an event with a trigger is merged into."""

    NEVER = auto()
    ANY_KIND = auto()  # a verified incident of any kind, or one with the same trigger
    # A verified incident of the event's kind that has absorbed no such event yet. It gets the event's box.
    SAME_KIND = auto()


@dataclass(frozen=True, eq=False)
class Event:
    """A detection. Times are in seconds on the camera's timeline."""

    start_s: float
    peak_s: float
    end_s: float
    explanation: Explanation
    # Stored with verdicts, which apply only to incidents with the same trigger. An event without one comes from the
    # frame scores, and a dismissal lowers those from `start_s` to `end_s`.
    trigger: str = ""
    rank_score: float = NOTABLE_RANK_SCORE
    visit: Visit | None = None
    merge_policy: MergePolicy = MergePolicy.NEVER
    is_verified: bool = False  # whether its kind is established, so that it can absorb other events
    extent_s: tuple[float, float] | None = None  # an interval that the incident must cover too, such as its visit's
    embedding: np.ndarray | None = None  # its appearance; by default, that of the samples around `peak_s`
    level: float = -np.inf  # intensity, in the detector's own unit
    level_tolerance: float = 0.0  # A dismissal suppresses similar events up to this much above its `level`.


@dataclass(frozen=True)
class DetectionContext:
    db: Database
    settings: Settings
    catalog: Catalog
    scope: Scope
    verdicts: Verdicts
    method: ScoringMethod
    prompts: PromptSet | None
    score_cache: ScoreCache
    classifier: ZeroShotClassifier | None  # None unless the method uses verification


class EventDetector(Protocol):
    """Finds events in stored features. Each ranking creates one instance, and calls it camera by camera."""

    is_always_enabled: ClassVar[bool] = False  # whether it also runs if `context.method.detects_events` is False
    context: DetectionContext
    notes: Sequence[str] = ()  # caveats for the report, such as what could not be checked
    is_truncated: bool = False  # whether events were omitted, so that a narrower scope must be ranked again

    def __init__(self, context: DetectionContext) -> None:
        self.context = context

    def detect_events(self, partition_scores: PartitionScores) -> Iterable[Event]:
        """Return the events in `context.scope` whose peak lies in the partition."""


class TimelineEventDetector(EventDetector):
    """Base class for detectors that examine a camera's whole timeline. It is examined once, for all its partitions."""

    _cached: tuple[Timeline, list[Event]] | None = None

    @abstractmethod
    def detect_on_timeline(self, timeline: Timeline) -> list[Event]:
        """Return the events on `timeline` that are in `context.scope`."""

    def detect_events(self, partition_scores: PartitionScores) -> list[Event]:
        timeline = partition_scores.timeline
        if not self._cached or self._cached[0] is not timeline:
            self._cached = timeline, self.detect_on_timeline(timeline)
        return [event for event in self._cached[1] if partition_scores.partition.contains_time(event.peak_s)]

"""Events in the course of ranking, which merges them and applies verdicts."""

from dataclasses import dataclass

import numpy as np

from vadscan.core.verdict import Verdict
from vadscan.core.visit import Visit
from vadscan.events.base import Event, MergePolicy
from vadscan.scoring.explanations import Explanation, compute_appearance_embedding
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import PEAK_RADIUS_S, Peak

# cosine of appearance embeddings. Different events at one location mostly stay below it.
LOW_SIMILARITY_THRESHOLD = 0.90
HIGH_SIMILARITY_THRESHOLD = 0.94  # cosine from which two candidates count as the same type of event


@dataclass(frozen=True, eq=False)
class Candidate:
    peak: Peak
    explanation: Explanation
    embedding: np.ndarray
    visit: Visit | None = None
    extent_s: tuple[float, float] | None = None  # timeline interval of its visit or event
    trigger: str = ""  # the rule or event that produced it; empty for a score peak
    rank_score: float = 0.0
    is_verified: bool = False  # whether verification supports its kind
    merged_kinds: tuple[str, ...] = ()  # kinds of the events merged into its description
    verdict: Verdict | None = None
    is_in_scope: bool = True  # If False, it serves only as an example for suppression.
    retained_fraction: float = 1.0  # of its rank score, after suppression by a similar dismissed incident
    # The remaining fields are those of Event.
    merge_policy: MergePolicy = MergePolicy.NEVER
    level: float = -np.inf
    level_tolerance: float = 0.0

    def get_interval_s(self, partition_scores: PartitionScores) -> tuple[float, float]:
        """Return the timeline interval that covers both `peak` and `extent_s`."""
        first_s, _, last_s = partition_scores.series.times_s[list(self.peak)].tolist()
        start_s, end_s = self.extent_s or (first_s, last_s)
        return min(first_s, start_s), max(last_s, end_s)

    def has_verdict(self, verdict_value: str) -> bool:
        return self.verdict is not None and self.verdict.verdict == verdict_value


def create_candidate(partition_scores: PartitionScores, event: Event) -> Candidate:
    peak_times_s = (event.peak_s,) * 3 if event.trigger else (event.start_s, event.peak_s, event.end_s)
    peak = Peak(*map(partition_scores.find_nearest_index, peak_times_s))
    if (embedding := event.embedding) is None:
        window = partition_scores.timeline.load_window(partition_scores.series.times_s[peak.peak_index], PEAK_RADIUS_S)
        embedding = compute_appearance_embedding(window.features)
    return Candidate(
        peak,
        event.explanation,
        embedding,
        event.visit,
        extent_s=event.extent_s or (event.start_s, event.end_s),
        trigger=event.trigger,
        rank_score=event.rank_score,
        is_verified=event.is_verified,
        merge_policy=event.merge_policy,
        level=event.level,
        level_tolerance=event.level_tolerance,
    )

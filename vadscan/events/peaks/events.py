"""Conversion of score peaks to events."""

from vadscan.events.base import Event
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.explanations import compute_appearance_embedding, explain_peak
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import PEAK_RADIUS_S, Peak


def create_peak_event(partition_scores: PartitionScores, peak: Peak, prompts: PromptSet | None) -> Event:
    """Return an event for `peak`, with a rank score of 0."""
    start_s, peak_s, end_s = partition_scores.series.times_s[list(peak)].tolist()
    window = partition_scores.timeline.load_window(peak_s, PEAK_RADIUS_S)
    explanation = explain_peak(partition_scores, peak.peak_index, window, prompts)
    embedding = compute_appearance_embedding(window.features)
    return Event(start_s, peak_s, end_s, explanation, rank_score=0.0, embedding=embedding)


def get_peak_z_score(partition_scores: PartitionScores, event: Event) -> float:
    return float(partition_scores.z_scores[partition_scores.find_nearest_index(event.peak_s)])

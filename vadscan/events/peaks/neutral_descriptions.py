"""Neutral descriptions for events that verification does not support."""

from dataclasses import replace

from vadscan.core import geometry
from vadscan.core.visit import KIND_DESCRIPTIONS, Visit
from vadscan.events.base import Event
from vadscan.events.peaks.visit_matching import get_visit_start_s
from vadscan.scoring.explanations import PROMPT_SIGNAL_NAME
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.utils.formatting import format_duration

MIN_BOX_IOA = 0.3  # fraction of either box that must lie within the other
MAX_AREA_RATIO = 3.0  # of a visit's box at the peak to its representative box


def apply_neutral_description(partition_scores: PartitionScores, event: Event) -> Event:
    """Describe an unverified event by its visit or duration. The nearest prompt would be a false accusation."""
    explanation, visit = event.explanation, event.visit
    if event.is_verified:
        return event
    if explanation.signal != PROMPT_SIGNAL_NAME:
        if visit and _is_motion_source(partition_scores, event, visit):
            return replace(
                event,
                explanation=explanation._replace(
                    description=f"{KIND_DESCRIPTIONS[visit.kind]}, {explanation.description}"
                ),
            )
        return event
    if not visit:
        duration_s = max(1.0, event.end_s - event.start_s)
        description = f"a change in the picture, {format_duration(duration_s)}"
        return replace(event, explanation=explanation._replace(kind="activity", description=description))
    explanation = explanation._replace(
        kind="visit", description=f"{KIND_DESCRIPTIONS[visit.kind]}, {format_duration(max(1.0, visit.duration_s))}"
    )
    return _align_with_visit(partition_scores, replace(event, explanation=explanation), visit)


def _is_motion_source(partition_scores: PartitionScores, event: Event, visit: Visit) -> bool:
    """Return whether `visit` caused the peak. A truck that passes behind a person can briefly take over the track."""
    box = visit.get_nearest_box(event.peak_s - (get_visit_start_s(partition_scores, visit) or 0.0))
    motion_box = event.explanation.box or box
    is_overlapping = max(geometry.compute_ioa(box, motion_box), geometry.compute_ioa(motion_box, box)) >= MIN_BOX_IOA
    return is_overlapping and geometry.compute_area(box) <= MAX_AREA_RATIO * geometry.compute_area(visit.box)


def _align_with_visit(partition_scores: PartitionScores, event: Event, visit: Visit) -> Event:
    """Move the event's box onto `visit`, and its peak to a time when the visit is in view."""
    peak_s, start_s = event.peak_s, get_visit_start_s(partition_scores, visit) or 0.0
    if not 0 <= peak_s - start_s <= visit.footage_s:
        peak_index = partition_scores.find_nearest_index(start_s + min(visit.time_to_best_s, visit.footage_s))
        peak_s = float(partition_scores.series.times_s[peak_index])
    return replace(
        event,
        start_s=min(event.start_s, peak_s),
        peak_s=peak_s,
        end_s=max(event.end_s, peak_s),
        explanation=event.explanation._replace(box=geometry.round_box(visit.get_nearest_box(peak_s - start_s), 3)),
    )

"""Conversion of candidates to ranked incidents."""

from typing import Any, NamedTuple

import numpy as np

from vadscan.core.incident import Incident
from vadscan.core.timeline import Timeline
from vadscan.core.verdict import CONFIRMED
from vadscan.ranking.candidates import HIGH_SIMILARITY_THRESHOLD, Candidate
from vadscan.scoring import peaks
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.partitions import Partition
from vadscan.scoring.peaks import PEAK_RADIUS_S

PRE_ROLL_S = 2.0  # footage included before an incident
POST_ROLL_S = 1.5  # footage included after an incident
MAX_CLIP_DURATION_S = 30.0  # A longer incident's clip covers only the part around its peak.
MIN_LISTED_COUNT = 20  # Faint incidents fill the list up to this length.
MAX_CURVE_POINT_COUNT = 60  # A score curve is subsampled to about twice this many points at most.


def create_incident(timeline: Timeline, start_s: float, peak_s: float, end_s: float, **fields: Any) -> Incident:
    return Incident(**compute_position_fields(timeline, start_s, peak_s, end_s), **fields)


def compute_position_fields(timeline: Timeline, start_s: float, peak_s: float, end_s: float) -> dict[str, Any]:
    """Return the Incident fields that locate a timeline interval, extended by the pre-roll and post-roll."""
    start_s, end_s = timeline.clamp_to_contiguous(start_s - PRE_ROLL_S, end_s + POST_ROLL_S, peak_s)
    clip_start_s = max(start_s, min(peak_s - MAX_CLIP_DURATION_S / 2, end_s - MAX_CLIP_DURATION_S))
    video, offset_s = timeline.to_video_offset(start_s)
    peak_video, peak_offset_s = timeline.to_video_offset(peak_s)
    return {
        "camera": video.camera,
        "path": video.path,
        "start_s": round(offset_s, 3),
        "end_s": round(offset_s + end_s - start_s, 3),
        "started_at": video.format_iso(offset_s),
        "time_is_guess": video.is_time_guessed(offset_s),
        "peak_video_id": peak_video.id,
        "peak_path": peak_video.path,
        "peak_s": round(peak_offset_s, 3),
        "time_to_peak_s": round(peak_s - start_s, 3),
        "segments": timeline.to_video_segments(start_s, end_s),
        "clip_segments": timeline.to_video_segments(clip_start_s, min(end_s, clip_start_s + MAX_CLIP_DURATION_S)),
    }


class PendingIncident(NamedTuple):
    """An unranked incident with its candidate. It holds no reference to its partition's scores."""

    incident: Incident
    candidate: Candidate
    partition: Partition
    interval_s: tuple[float, float]
    peak_s: float


def build_incident(partition_scores: PartitionScores, candidate: Candidate) -> PendingIncident:
    peak_s = float(partition_scores.series.times_s[candidate.peak.peak_index])
    return PendingIncident(
        _convert_candidate(partition_scores, candidate),
        candidate,
        partition_scores.partition,
        candidate.get_interval_s(partition_scores),
        peak_s,
    )


def list_incidents(pending_incidents: list[PendingIncident]) -> list[Incident]:
    """Filter, rank and group `pending_incidents`, which must be in descending order of rank score."""
    triggered_visit_ids = {
        pending.incident.visit_id
        for pending in pending_incidents
        if pending.incident.trigger and pending.incident.visit_id
    }
    incidents: list[Incident] = []
    group_leaders: dict[tuple, list[tuple[np.ndarray, int]]] = {}
    for incident, candidate, partition, *_ in pending_incidents:
        # A faint incident with neither a box nor a visit has nothing to display.
        is_informative = (incident.box or incident.visit_id) and incident.visit_id not in triggered_visit_ids
        if incident.grade != peaks.FAINT or (len(incidents) < MIN_LISTED_COUNT and is_informative) or candidate.verdict:
            incident.rank = len(incidents) + 1
            _group_similar(
                incident,
                candidate.embedding,
                group_leaders.setdefault((partition.timeline, incident.kind, incident.verdict), []),
            )
            incidents.append(incident)
    return incidents


def _convert_candidate(partition_scores: PartitionScores, candidate: Candidate) -> Incident:
    times_s, peak_index, verdict = partition_scores.series.times_s, candidate.peak.peak_index, candidate.verdict
    start_s, end_s = candidate.get_interval_s(partition_scores)
    incident = create_incident(
        partition_scores.timeline,
        start_s,
        float(times_s[peak_index]),
        end_s,
        trigger=candidate.trigger,
        visit_id=candidate.visit and candidate.visit.id,
        score=round(
            candidate.rank_score
            if len(partition_scores.zero_shot_log_odds)
            else float(partition_scores.scores[peak_index]),
            3,
        ),
        grade=peaks.get_grade(candidate.rank_score),
        is_suppressed=candidate.retained_fraction < 1,
        verdict=verdict and verdict.verdict,
        **candidate.explanation._asdict(),
    )
    before_s = min(incident.time_to_peak_s + PEAK_RADIUS_S, MAX_CLIP_DURATION_S)
    after_s = min(incident.duration_s - incident.time_to_peak_s, MAX_CLIP_DURATION_S)
    start, stop = np.searchsorted(times_s, [times_s[peak_index] - before_s, times_s[peak_index] + after_s + 1e-6])
    step = 1 + (stop - start) // (2 * MAX_CURVE_POINT_COUNT)
    curve_indexes = np.arange(peak_index - (peak_index - start) // step * step, stop, step)
    incident.score_curve = (
        np.column_stack([times_s[curve_indexes] - times_s[peak_index], partition_scores.z_scores[curve_indexes]])
        .round(2)
        .tolist()
    )
    return incident


def _group_similar(incident: Incident, embedding: np.ndarray, leaders: list[tuple[np.ndarray, int]]) -> None:
    """Link `incident` to the most similar of `leaders`, which are (embedding, rank) pairs, or else add it to them."""
    similarities = (
        np.array([leader_embedding for leader_embedding, _ in leaders]).reshape(-1, len(embedding)) @ embedding
    )
    if (
        incident.verdict != CONFIRMED
        and not incident.trigger
        and similarities.max(initial=0) >= HIGH_SIMILARITY_THRESHOLD
    ):
        incident.similar_incident_rank = leaders[similarities.argmax()][1]
    else:
        leaders.append((embedding, incident.rank))

"""Deduplication of events that appear in several candidates, partitions or files."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vadscan.core.timeline import MIN_TIMELINE_GAP_S
from vadscan.events.base import MergePolicy
from vadscan.ranking.candidates import Candidate
from vadscan.ranking.incidents import PendingIncident, compute_position_fields
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import MAX_EVENT_GAP_S, NOTABLE_RANK_SCORE


def merge_duplicates(partition_scores: PartitionScores, candidates: list[Candidate]) -> list[Candidate]:
    """Merge one partition's duplicate candidates. One with a trigger is merged according to its merge policy."""
    retained = _merge_overlapping(partition_scores, [candidate for candidate in candidates if not candidate.trigger])
    for candidate in (candidate for candidate in candidates if candidate.trigger):
        candidate_start_s, candidate_end_s = candidate.get_interval_s(partition_scores)
        for index, other in enumerate(retained if candidate.merge_policy is not MergePolicy.NEVER else ()):
            if not _can_absorb(other, candidate):
                continue
            other_start_s, other_end_s = other.get_interval_s(partition_scores)
            if candidate_start_s <= other_end_s and other_start_s <= candidate_end_s:
                description = other.explanation.description + (
                    f"; {candidate.explanation.description}"
                    if candidate.explanation.kind not in other.merged_kinds
                    else ""
                )
                # Verification crops follow motion, so their box may miss a stationary object.
                box = (candidate if candidate.merge_policy is MergePolicy.SAME_KIND else other).explanation.box
                retained[index] = replace(
                    other,
                    explanation=other.explanation._replace(description=description, box=box)
                    if other.is_verified
                    else other.explanation,
                    extent_s=(min(candidate_start_s, other_start_s), max(candidate_end_s, other_end_s)),
                    rank_score=max(candidate.rank_score, other.rank_score),
                    merged_kinds=(*other.merged_kinds, candidate.explanation.kind),
                )
                break
        else:
            retained.append(candidate)
    return retained


def _can_absorb(target: Candidate, event_candidate: Candidate) -> bool:
    if event_candidate.merge_policy is MergePolicy.SAME_KIND:
        kind = event_candidate.explanation.kind
        return target.is_verified and target.explanation.kind == kind and kind not in target.merged_kinds
    return target.is_verified or target.trigger == event_candidate.trigger


def _merge_overlapping(partition_scores: PartitionScores, candidates: list[Candidate]) -> list[Candidate]:
    """Merge overlapping verified candidates of the same kind, and drop faint ones that peak within a higher one."""
    candidates = sorted(candidates, key=lambda candidate: -candidate.rank_score)
    retained = dict[int, Candidate]()
    starts_s, ends_s = np.full(len(candidates), np.inf), np.full(len(candidates), -np.inf)  # of the retained ones
    for index, candidate in enumerate(candidates):
        start_s, end_s = candidate.get_interval_s(partition_scores)
        peak_s = partition_scores.series.times_s[candidate.peak.peak_index]
        if candidate.rank_score < NOTABLE_RANK_SCORE and ((starts_s <= peak_s) & (peak_s <= ends_s)).any():
            continue
        retained[index], starts_s[index], ends_s[index] = candidate, start_s, end_s
        if not candidate.is_verified:
            continue
        overlapping_indexes = np.flatnonzero((starts_s <= end_s) & (start_s <= ends_s)).tolist()
        # The candidate may bridge several higher ones.
        highest_index, *lower_indexes = group = [
            other for other in overlapping_indexes if retained[other].explanation.kind == candidate.explanation.kind
        ]
        if lower_indexes:
            extent_s = float(starts_s[group].min()), float(ends_s[group].max())
            retained[highest_index] = replace(retained[highest_index], extent_s=extent_s)
            starts_s[highest_index], ends_s[highest_index] = extent_s
            for other in lower_indexes:
                del retained[other]
                starts_s[other], ends_s[other] = np.inf, -np.inf
    return list(retained.values())


def merge_across_partitions(pending_incidents: list[PendingIncident]) -> list[PendingIncident]:
    """Merge one camera's incidents that continue across a partition boundary into the higher-scoring part."""
    retained: list[PendingIncident] = []
    # Indexes into `retained` of the incidents near each boundary, keyed by the segment that starts there.
    indexes_by_boundary = defaultdict[int, list[int]](list)
    for pending in sorted(pending_incidents, key=lambda pending: -pending.candidate.rank_score):
        boundaries = pending.partition.find_nearby_boundaries(*pending.interval_s, MAX_EVENT_GAP_S)
        index = next(
            (
                nearby_index
                for boundary in boundaries
                for nearby_index in indexes_by_boundary[boundary]
                if _is_continuation(retained[nearby_index], pending)
            ),
            None,
        )
        if index is None:
            index = len(retained)
            retained.append(pending)
        elif pending.candidate.is_verified:
            retained[index] = _extend_incident(retained[index], *pending.interval_s)
        for boundary in boundaries:
            indexes_by_boundary[boundary].append(index)
    return retained


def _is_continuation(higher: PendingIncident, lower: PendingIncident) -> bool:
    higher_candidate, lower_candidate = higher.candidate, lower.candidate
    if (
        lower.partition is higher.partition
        or lower_candidate.trigger
        or lower_candidate.verdict not in (None, higher_candidate.verdict)
    ):
        return False
    if lower_candidate.is_verified:
        gap_s = max(higher.interval_s[0], lower.interval_s[0]) - min(higher.interval_s[1], lower.interval_s[1])
        return higher_candidate.explanation.kind == lower_candidate.explanation.kind and gap_s <= MAX_EVENT_GAP_S
    return higher.interval_s[0] <= lower.peak_s <= higher.interval_s[1]


def _extend_incident(pending: PendingIncident, start_s: float, end_s: float) -> PendingIncident:
    start_s = min(start_s, pending.interval_s[0])
    end_s = max(end_s, pending.interval_s[1])
    incident = replace(
        pending.incident, **compute_position_fields(pending.partition.timeline, start_s, pending.peak_s, end_s)
    )
    return pending._replace(incident=incident, interval_s=(start_s, end_s))


def deduplicate_overlapping_files(pending_incidents: list[PendingIncident]) -> list[PendingIncident]:
    """Keep only the highest incident of those that cover the same wall-clock time in different files.

    A recorder's files may overlap, and an export duplicates them. `pending_incidents` must be in descending order of
    rank score.
    """
    retained, intervals_by_key = [], defaultdict[tuple, list[tuple[float, float, float]]](list)
    for pending in pending_incidents:
        video, offset_s = pending.partition.timeline.to_video_offset(pending.peak_s)
        if (clock := video.clock) and not video.is_hour_guessed(offset_s):
            # The shift is constant within a contiguous recording.
            clock_shift_s = clock.to_timestamp(offset_s) - pending.peak_s
            start_timestamp, end_timestamp = (time_s + clock_shift_s for time_s in pending.interval_s)
            intervals = intervals_by_key[video.camera, pending.candidate.trigger]
            duplicate_flags = (
                other_start <= end_timestamp
                and start_timestamp <= other_end
                and abs(other_shift_s - clock_shift_s) > MIN_TIMELINE_GAP_S / 2
                for other_start, other_end, other_shift_s in intervals
            )
            if video.start.timelapse_factor == 1 and any(duplicate_flags) and not pending.candidate.verdict:
                continue
            intervals.append((start_timestamp, end_timestamp, clock_shift_s))
        retained.append(pending)
    return retained

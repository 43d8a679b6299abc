"""Matching of verdicts to candidates, and suppression of candidates that resemble dismissed incidents."""

from dataclasses import replace

import numpy as np

from vadscan.core import geometry
from vadscan.core.scope import Scope
from vadscan.core.verdict import CONFIRMED, DISMISSED, IncidentPeak, Verdict, Verdicts, covers_peak, match_to_peaks
from vadscan.events.peaks.events import create_peak_event
from vadscan.events.rules import is_rule_trigger
from vadscan.prompts.prompt_set import PromptSet
from vadscan.ranking.candidates import HIGH_SIMILARITY_THRESHOLD, LOW_SIMILARITY_THRESHOLD, Candidate, create_candidate
from vadscan.ranking.incidents import MAX_CLIP_DURATION_S, POST_ROLL_S, PRE_ROLL_S
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import (
    FAINT,
    GRADE_THRESHOLDS,
    MAX_EVENT_GAP_S,
    MAX_FAINT_RANK_SCORE,
    NOTABLE_RANK_SCORE,
    PEAK_RADIUS_S,
    Peak,
    get_grade,
)
from vadscan.storage.incident_ids import IncidentIdRecord

MAX_CENTER_DISTANCE = 0.75  # between boxes at the same location, in units of box size


def attach_verdicts(
    partition_scores: PartitionScores,
    candidates: list[Candidate],
    verdicts: Verdicts,
    id_records: list[IncidentIdRecord],
    scope: Scope,
    prompts: PromptSet | None,
) -> list[Candidate]:
    """Return the partition's candidates, with exactly one per verdict and no new one for reviewed footage.

    `id_records` holds the incidents of previous rankings.
    """
    card_peaks = [
        _get_card_peak(partition_scores, candidate.peak.peak_index, candidate.trigger) for candidate in candidates
    ]
    matches = list(zip(candidates, verdicts.match_peaks(card_peaks), strict=True))
    candidates_by_verdict = {verdict: candidate for candidate, verdict in matches if verdict}
    reviewed_candidates = []
    for verdict in verdicts:
        if peak := _find_verdict_peak(partition_scores, verdict):
            reviewed_candidate = _build_reviewed_candidate(
                partition_scores, verdict, peak, candidates_by_verdict.get(verdict), prompts
            )
            is_in_scope = partition_scores.timeline.get_scope_mask(
                scope, partition_scores.series.times_s[[reviewed_candidate.peak.peak_index]]
            )[0]
            reviewed_candidates.append(replace(reviewed_candidate, is_in_scope=bool(is_in_scope)))
        elif verdict in candidates_by_verdict and not _is_in_another_partition(partition_scores, verdict):
            reviewed_candidates.append(replace(candidates_by_verdict[verdict], verdict=verdict))
    decided_candidates = [
        reviewed_candidate
        for reviewed_candidate in reviewed_candidates
        if reviewed_candidate.verdict
        and reviewed_candidate.verdict.verdict
        and not is_rule_trigger(reviewed_candidate.trigger)
    ]
    previous_records = match_to_peaks(id_records, card_peaks) if decided_candidates else [None] * len(candidates)
    return reviewed_candidates + [
        candidate
        for (candidate, verdict), previous_record in zip(matches, previous_records, strict=True)
        if not verdict
        and not any(
            _is_duplicate_of_reviewed(partition_scores, candidate, reviewed_candidate, previous_record)
            for reviewed_candidate in decided_candidates
        )
    ]


def _is_in_another_partition(partition_scores: PartitionScores, verdict: Verdict) -> bool:
    peak_s = partition_scores.timeline.to_timeline_time(verdict.video_id, verdict.peak_s)
    return peak_s is not None and not partition_scores.partition.contains_time(peak_s)


def _build_reviewed_candidate(
    partition_scores: PartitionScores, verdict: Verdict, peak: Peak, match: Candidate | None, prompts: PromptSet | None
) -> Candidate:
    """Return the candidate for `verdict` as it was reviewed.

    `match` is the candidate that this ranking has at that time with the same trigger, if any.
    """
    if match and not verdict.verdict:
        # A note without a decision does not pin the candidate.
        return replace(match, verdict=verdict)
    times_s = partition_scores.series.times_s
    candidate = create_candidate(partition_scores, create_peak_event(partition_scores, peak, prompts))
    candidate = replace(candidate, trigger=verdict.trigger)
    if match:
        starts_s, ends_s = zip(
            candidate.get_interval_s(partition_scores), match.get_interval_s(partition_scores), strict=True
        )
        is_same_peak = abs(times_s[match.peak.peak_index] - times_s[peak.peak_index]) <= PEAK_RADIUS_S
        shifted_match = replace(
            match,
            peak=Peak(
                min(match.peak.first_index, peak.peak_index),
                peak.peak_index,
                max(match.peak.last_index, peak.peak_index),
            ),
        )
        candidate = replace(
            shifted_match if is_same_peak else candidate, visit=match.visit, extent_s=(min(starts_s), max(ends_s))
        )
    is_same_kind = bool(match and verdict.kind in ("", match.explanation.kind))
    rank_score = (
        match.rank_score
        if match and is_same_kind
        else min(float(partition_scores.z_scores[peak.peak_index]), MAX_FAINT_RANK_SCORE)
    )
    if verdict.verdict and verdict.grade in GRADE_THRESHOLDS:
        reviewed_rank_score = _get_reviewed_rank_score(verdict, rank_score)
        # A faint grade may result from suppression, which a confirmation undoes.
        is_fixed = verdict.verdict == CONFIRMED and verdict.grade != FAINT
        rank_score = reviewed_rank_score if is_fixed else max(rank_score, reviewed_rank_score)
    elif verdict.verdict == CONFIRMED and not is_same_kind:
        # The verdict has no stored grade.
        rank_score = NOTABLE_RANK_SCORE
    if verdict.kind and not is_same_kind:
        candidate = replace(
            candidate,
            explanation=candidate.explanation._replace(kind=verdict.kind, description=verdict.description),
            merged_kinds=(),
        )
    return replace(
        candidate, verdict=verdict, rank_score=rank_score, is_verified=candidate.is_verified or bool(verdict.kind)
    )


def _get_reviewed_rank_score(verdict: Verdict, current_rank_score: float) -> float:
    """Return a rank score within `verdict.grade`. `verdict.score` is a rank score only under the default method."""
    for rank_score in (verdict.score, current_rank_score):
        if rank_score is not None and get_grade(rank_score) == verdict.grade:
            return rank_score
    return MAX_FAINT_RANK_SCORE if verdict.grade == FAINT else GRADE_THRESHOLDS[verdict.grade]


def _is_duplicate_of_reviewed(
    partition_scores: PartitionScores,
    candidate: Candidate,
    reviewed: Candidate,
    previous_record: IncidentIdRecord | None,
) -> bool:
    """Return whether `candidate` covers only footage that was reviewed as part of `reviewed`.

    It is a separate event if it was listed separately before (`previous_record`), or is verified as another kind
    outside the reviewed clip.
    """
    (start_s, end_s), (reviewed_start_s, reviewed_end_s) = (
        candidate.get_interval_s(partition_scores),
        reviewed.get_interval_s(partition_scores),
    )
    peak_s, reviewed_peak_s = partition_scores.series.times_s[[candidate.peak.peak_index, reviewed.peak.peak_index]]
    if (
        is_rule_trigger(candidate.trigger)
        or not reviewed_start_s - PRE_ROLL_S <= peak_s <= reviewed_end_s + POST_ROLL_S
    ):
        return False
    if candidate.rank_score < NOTABLE_RANK_SCORE:
        return True
    was_listed = previous_record and previous_record.reason.startswith(f"{candidate.explanation.kind}: ")
    if was_listed or start_s < reviewed_start_s - MAX_EVENT_GAP_S or end_s > reviewed_end_s + MAX_EVENT_GAP_S:
        return False
    is_new_kind = candidate.is_verified and candidate.explanation.kind != reviewed.explanation.kind
    return not is_new_kind or abs(peak_s - reviewed_peak_s) <= MAX_CLIP_DURATION_S / 2


def _get_card_peak(partition_scores: PartitionScores, sample_index: int, trigger: str) -> IncidentPeak:
    video, offset_s = partition_scores.timeline.to_video_offset(partition_scores.series.times_s[sample_index])
    return IncidentPeak(video.id, round(offset_s, 6), trigger)


def _find_verdict_peak(partition_scores: PartitionScores, verdict: Verdict) -> Peak | None:
    timeline, times_s = partition_scores.timeline, partition_scores.series.times_s
    if (
        peak_s := timeline.to_timeline_time(verdict.video_id, verdict.peak_s)
    ) is None or not partition_scores.partition.contains_time(peak_s):
        return None
    next_index = int(np.searchsorted(times_s, peak_s))
    matching_indexes = [
        sample_index
        for sample_index in (next_index - 1, next_index)
        if 0 <= sample_index < len(times_s)
        and covers_peak(verdict, _get_card_peak(partition_scores, sample_index, verdict.trigger))
    ]
    if not matching_indexes:
        return None
    peak_index = min(matching_indexes, key=lambda sample_index: abs(times_s[sample_index] - peak_s))
    start_s = timeline.to_timeline_time(verdict.segments[0].video_id, verdict.segments[0].start_s)
    end_s = timeline.to_timeline_time(verdict.segments[-1].video_id, verdict.segments[-1].end_s - POST_ROLL_S / 2)
    first_index = peak_index if start_s is None else int(np.searchsorted(times_s, start_s + PRE_ROLL_S))
    last_index = peak_index if end_s is None else int(np.searchsorted(times_s, end_s - POST_ROLL_S / 2 + 1e-2)) - 1
    return Peak(min(first_index, peak_index), peak_index, max(peak_index, last_index))


def suppress_similar_to_dismissed(candidates: list[Candidate], reviewed_candidates: list[Candidate]) -> list[Candidate]:
    """Reduce each candidate's rank score by up to that of a similar dismissed incident. Any excess remains.

    `reviewed_candidates` holds all of the camera's candidates that have a verdict.
    """
    dismissed_candidates = [candidate for candidate in reviewed_candidates if candidate.has_verdict(DISMISSED)]
    confirmed_embeddings = np.array(
        [candidate.embedding for candidate in reviewed_candidates if candidate.has_verdict(CONFIRMED)]
    )
    adjusted_candidates = []
    for candidate in candidates:
        score_reduction = 0.0
        for example in (dismissed for dismissed in dismissed_candidates if _is_same_alarm(dismissed, candidate)):
            similarity = float(example.embedding @ candidate.embedding)
            if not len(confirmed_embeddings) or (confirmed_embeddings @ candidate.embedding).max() <= similarity:
                score_reduction = max(
                    score_reduction,
                    example.rank_score
                    * min(
                        1.0,
                        (similarity - LOW_SIMILARITY_THRESHOLD)
                        / (HIGH_SIMILARITY_THRESHOLD - LOW_SIMILARITY_THRESHOLD),
                    ),
                )
        if (
            score_reduction > 0
            and candidate.is_in_scope
            and not candidate.has_verdict(CONFIRMED)
            and candidate.rank_score > 0
        ):
            retained_fraction = max(0.0, 1 - score_reduction / candidate.rank_score)
            adjusted_candidates.append(
                replace(
                    candidate, rank_score=retained_fraction * candidate.rank_score, retained_fraction=retained_fraction
                )
            )
        else:
            adjusted_candidates.append(candidate)
    return adjusted_candidates


def apply_suppression(partition_scores: PartitionScores, candidates: list[Candidate]) -> PartitionScores:
    retained_fractions = np.ones(len(partition_scores.scores), np.float32)
    for candidate in (candidate for candidate in candidates if candidate.retained_fraction < 1):
        retained_fractions[candidate.peak.first_index : candidate.peak.last_index + 1] = candidate.retained_fraction
    scores, z_scores = (
        np.minimum(values, values * retained_fractions)
        for values in (partition_scores.scores, partition_scores.z_scores)
    )
    return replace(partition_scores, scores=scores, z_scores=z_scores)


def _is_same_alarm(example: Candidate, other: Candidate) -> bool:
    """Return whether `example` has every kind that `other` reports, for the same object class and location."""
    if is_rule_trigger(example.trigger) or is_rule_trigger(other.trigger):
        return False
    example_box, other_box = example.explanation.box, other.explanation.box
    return (
        {other.explanation.kind, *other.merged_kinds} <= {example.explanation.kind, *example.merged_kinds}
        and (not (example.visit and other.visit) or example.visit.kind == other.visit.kind)
        and (
            geometry.compute_center_distance(example_box, other_box) < MAX_CENTER_DISTANCE
            if example_box and other_box
            else example_box == other_box
        )
        and other.level <= example.level + example.level_tolerance
    )

"""Detection of the highest score peaks, graded by verification if the scoring method uses it."""

import itertools
from dataclasses import replace

import numpy as np

from vadscan.core.timeline import Timeline
from vadscan.core.verification import VerificationResults
from vadscan.events.base import DetectionContext, Event, EventDetector
from vadscan.events.peaks.events import create_peak_event, get_peak_z_score
from vadscan.events.peaks.neutral_descriptions import apply_neutral_description
from vadscan.events.peaks.severity import SeverityGrader
from vadscan.events.peaks.visit_matching import attach_visits
from vadscan.scoring.baseline import compute_peak_threshold
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import MAX_CANDIDATE_COUNT, PEAK_THRESHOLD, compute_rank_score, find_peaks
from vadscan.utils.formatting import format_names_or_count
from vadscan.verification.margins import compute_margin_thresholds

MIN_PEAK_COUNT = 5  # floor of each partition's peak budget


class ScorePeakDetector(EventDetector):
    is_always_enabled = True

    def __init__(self, context: DetectionContext) -> None:
        super().__init__(context)
        entries = context.score_cache.entries
        self.notes: list[str] = []
        self._max_count = max(
            MIN_PEAK_COUNT, MAX_CANDIDATE_COUNT // max(1, sum(entry.is_in_scope for entry in entries))
        )
        # If the archive's maximum is low, the samples near it are still listed, as faint.
        max_z_score = max((float(entry.summary["max_z_score"]) for entry in entries), default=0.0)
        self._threshold = min(PEAK_THRESHOLD, max_z_score - PEAK_THRESHOLD / 2)
        self._graders = {timeline: self._build_grader(timeline) for timeline in context.score_cache.entries_by_timeline}

    def detect_events(self, partition_scores: PartitionScores) -> list[Event]:
        context, times_s = self.context, partition_scores.series.times_s
        is_in_scope = partition_scores.timeline.get_scope_mask(context.scope, times_s)
        z_scores = np.where(is_in_scope, partition_scores.z_scores, -np.inf)
        peaks = find_peaks(z_scores, times_s, partition_scores.is_idle, self._threshold, self._max_count)
        events = [create_peak_event(partition_scores, peak, context.prompts) for peak in sorted(peaks)]
        if grader := self._graders[partition_scores.timeline]:
            events = grader.grade_events(partition_scores, events, context.scope, self._max_count)
            events = attach_visits(context.db, context.settings, context.catalog.videos, partition_scores, events)
            return [apply_neutral_description(partition_scores, event) for event in events]
        # The papers' methods only compare footage with itself.
        active_s = context.score_cache.active_s
        events = [
            replace(event, rank_score=compute_rank_score(get_peak_z_score(partition_scores, event), active_s))
            for event in events
        ]
        return attach_visits(context.db, context.settings, context.catalog.videos, partition_scores, events)

    def _build_grader(self, timeline: Timeline) -> SeverityGrader | None:
        classifier, prompts = self.context.classifier, self.context.prompts
        entries = self.context.score_cache.entries_by_timeline[timeline]
        if not (classifier and prompts and entries[0].scorer.models.similarity_models):
            return None
        verifications = VerificationResults.from_parts([entry.verifications for entry in entries])
        thresholds = compute_margin_thresholds(timeline, verifications, classifier.is_site_specific)
        kinds = dict.fromkeys(prompts.kinds[len(prompts.normal) :])
        is_masked = (thresholds > 1) & (verifications.margins >= 1).any(axis=0)
        if masked_kinds := list(itertools.compress(kinds, is_masked)):
            self.notes.append(
                f"Ordinary activity on {timeline.videos[0].camera} "
                f"resembles {format_names_or_count(masked_kinds, 'kind')}, "
                "so that needs stronger evidence there."
            )
        peak_z_scores = np.concatenate([entry.summary["peak_z_scores"] for entry in entries])
        peak_threshold = compute_peak_threshold(timeline, peak_z_scores)
        return SeverityGrader(self.context.db, self.context.settings, prompts, classifier, thresholds, peak_threshold)

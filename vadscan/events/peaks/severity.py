"""Rank scores and kinds of score peaks, from their verifications."""

from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from vadscan.config.settings import Settings
from vadscan.core.scope import Scope
from vadscan.core.timeline import Timeline
from vadscan.core.verification import VerificationResults
from vadscan.events.base import Event
from vadscan.events.peaks.events import create_peak_event, get_peak_z_score
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.explanations import PROMPT_SIGNAL_NAME, Explanation
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import MAX_EVENT_GAP_S, MAX_FAINT_RANK_SCORE, NOTABLE_RANK_SCORE, STRONG_RANK_SCORE, Peak
from vadscan.verification.stored import load_camera_verifications
from vadscan.verification.zero_shot import ZeroShotClassifier


@dataclass(frozen=True)
class SeverityConfig:
    """Origin: set by judgment. Margins are in multiples of the camera's margin threshold."""

    min_listed_margin: float = 0.5
    verification_radius_s: float = 1.5  # time that a verification covers on each side
    kind_margin_tolerance: float = 0.5  # A kind within this margin of the best one may still supply the label.


CONFIG = SeverityConfig()


@dataclass(frozen=True)
class SeverityGrader:
    """Grades one camera's events, with thresholds estimated from all of its footage, in scope or not."""

    db: Database
    settings: Settings
    prompts: PromptSet
    classifier: ZeroShotClassifier
    margin_thresholds: np.ndarray  # per kind
    peak_threshold: float

    def grade_events(
        self, partition_scores: PartitionScores, events: list[Event], scope: Scope, max_faint_count: int
    ) -> list[Event]:
        """Return `events` with rank scores, merged with the partition's verifications in `scope`.

        A verification below its margin threshold is used only if it is among the `max_faint_count` best.
        """
        events = [replace(event, rank_score=self._score_unverified(partition_scores, event)) for event in events]
        verifications = partition_scores.verifications
        verifications = verifications._replace(margins=verifications.margins / self.margin_thresholds)
        is_in_scope = partition_scores.timeline.get_scope_mask(scope, verifications.times_s)
        max_margins = np.where(is_in_scope, verifications.margins.max(axis=1), 0)
        for rank, index in enumerate(np.argsort(-max_margins, kind="stable").tolist()):
            if max_margins[index] < (CONFIG.min_listed_margin if rank < max_faint_count else 1):
                break
            events = self._merge_verification(
                partition_scores, events, verifications.times_s[index], float(max_margins[index])
            )
        return [
            self._label_event(partition_scores.timeline, event, verifications) if event.is_verified else event
            for event in events
        ]

    def _score_unverified(self, partition_scores: PartitionScores, event: Event) -> float:
        timeline, z_score = partition_scores.timeline, get_peak_z_score(partition_scores, event)
        video, _ = timeline.to_video_offset(event.peak_s)
        # A video that was deleted before verification can only be graded by its score.
        if video.is_missing and not any(
            other is video for other, _, _ in timeline.split_by_segment(partition_scores.verifications.times_s)
        ):
            return min(z_score, STRONG_RANK_SCORE - 0.05)
        if z_score >= self.peak_threshold and event.explanation.signal != PROMPT_SIGNAL_NAME:
            return NOTABLE_RANK_SCORE
        return MAX_FAINT_RANK_SCORE * float(np.tanh(z_score / NOTABLE_RANK_SCORE / 2))

    def _merge_verification(
        self, partition_scores: PartitionScores, events: list[Event], time_s: float, margin: float
    ) -> list[Event]:
        """Replace the lower events near `time_s` with one for this verification, or else extend a higher one."""
        times_s, peak_index = partition_scores.series.times_s, partition_scores.find_nearest_index(time_s)
        first_index, stop_index = np.searchsorted(times_s, time_s + CONFIG.verification_radius_s * np.array([-1, 1]))
        peak = Peak(min(int(first_index), peak_index), peak_index, max(int(stop_index) - 1, peak_index))
        nearby = [
            event for event in events if event.start_s - MAX_EVENT_GAP_S <= time_s <= event.end_s + MAX_EVENT_GAP_S
        ]
        start_s = min([float(times_s[peak.first_index]), *(event.start_s for event in nearby)])
        end_s = max([float(times_s[peak.last_index]), *(event.end_s for event in nearby)])
        rank_score = NOTABLE_RANK_SCORE * margin
        if higher := next((event for event in nearby if event.rank_score >= rank_score), None):
            extended = replace(higher, start_s=start_s, end_s=end_s) if margin >= 1 else higher
            return [extended if event is higher else event for event in events]
        new_event = replace(
            create_peak_event(partition_scores, peak, self.prompts),
            start_s=start_s,
            end_s=end_s,
            rank_score=rank_score,
            is_verified=margin >= 1,
        )
        return [event for event in events if event not in nearby] + [new_event]

    def _label_event(self, timeline: Timeline, event: Event, verifications: VerificationResults) -> Event:
        """Label `event` from all of its high-margin verifications: one alone may confuse a fight with a theft."""
        times_s, max_margins = verifications.times_s, verifications.margins.max(axis=1)
        radius_s = CONFIG.verification_radius_s
        is_inside = (event.start_s - radius_s <= times_s) & (times_s <= event.end_s + radius_s)
        best_index = int(np.where(is_inside, max_margins, -np.inf).argmax())
        is_close_up = bool(verifications.is_close_up[best_index])
        indexes = np.flatnonzero(
            is_inside
            & (verifications.is_close_up == is_close_up)
            & (max_margins >= CONFIG.min_listed_margin * max_margins[best_index])
        ).tolist()
        embeddings = {index: self._load_crop_embeddings(timeline, times_s[index], is_close_up) for index in indexes}
        # The best verification is repeated, so that it weighs as much as all of them together.
        pooled_embeddings = np.vstack([*embeddings.values(), *[embeddings[best_index]] * len(embeddings)])
        is_eligible = verifications.margins[best_index] >= max_margins[best_index] - CONFIG.kind_margin_tolerance
        prompt_index = len(self.prompts.normal) + self.classifier.select_best_prompt(pooled_embeddings, is_eligible)
        kind, text = self.prompts.kinds[prompt_index], self.prompts.texts[prompt_index]
        explanation = Explanation(PROMPT_SIGNAL_NAME, kind, f"looks like {text}", event.explanation.box)
        return replace(event, explanation=explanation)

    def _load_crop_embeddings(self, timeline: Timeline, time_s: float, is_close_up: bool) -> np.ndarray:
        video, offset_s = timeline.to_video_offset(time_s)
        verifications = load_camera_verifications(
            self.db, self.settings.get_camera_settings(video), [video.id], is_close_up
        )
        return min(verifications, key=lambda verification: abs(verification.offset_s - offset_s)).embeddings

"""Verification: embedding of the selected frames that lack stored embeddings, and their zero-shot classification."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.config.settings import CameraSettings, Settings
from vadscan.core.scope import Scope
from vadscan.core.verification import VerificationResults
from vadscan.core.visit import PERSON_LYING, VISITOR_CLASSES
from vadscan.models.base import Encoder
from vadscan.models.devices import Device
from vadscan.prompts import builtin
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import PEAK_RADIUS_S
from vadscan.scoring.signals import SPEED_SIGNAL
from vadscan.storage.verifications import VerificationSample, save_verification
from vadscan.storage.visits import list_visits
from vadscan.verification import embedding
from vadscan.verification.frame_selection import (
    FASTEST_OBJECT_STAGE,
    INITIAL_STAGE,
    SUSPICIOUS_STAGE,
    VISIT_STAGE,
    FrameSelector,
    VerifiedSample,
)
from vadscan.verification.margins import add_verification_margins
from vadscan.verification.stored import get_feature_set, load_camera_verifications
from vadscan.verification.zero_shot import ZeroShotClassifier, estimate_margin_error, is_conclusive, project_out
from vadscan.workers.pool import Workers

# CLIP's training data has surveillance images mostly in crime reports, so any such image slightly resembles a burglary.
# These templates estimate that style direction, which is projected out of the prompts.
SURVEILLANCE_TEMPLATES = ("cctv footage of {}", "security camera footage of {}", "surveillance video of {}")
SAVE_BATCH_SIZE = 50  # verifications per transaction
SPEED_MARGIN_WEIGHT = 0.3  # margin added to a site-specific kind per unit of the speed signal's contribution


def build_classifier(prompts: PromptSet, encoder: Encoder) -> ZeroShotClassifier:
    generic_prompts = builtin.load_prompt_set(builtin.GENERAL_LOCATION).normal
    groups = (
        prompts.texts,
        generic_prompts,
        [template.format(text) for template in SURVEILLANCE_TEMPLATES for text in generic_prompts],
    )
    embeddings = encoder.embed_texts([text for group in groups for text in group]).embeddings
    prompt_embeddings, generic_embeddings, styled_embeddings = np.split(
        embeddings, np.cumsum([len(group) for group in groups[:-1]])
    )
    style_direction = styled_embeddings.mean(axis=0) - generic_embeddings.mean(axis=0)
    prompt_embeddings, kinds = project_out(prompt_embeddings, style_direction), prompts.kinds[len(prompts.normal) :]
    kind_indexes = np.array([list(dict.fromkeys(kinds)).index(kind) for kind in kinds])
    return ZeroShotClassifier.from_embeddings(
        prompt_embeddings[prompts.is_abnormal],
        kind_indexes,
        prompt_embeddings[~prompts.is_abnormal],
        project_out(generic_embeddings, style_direction),
    )


@dataclass(frozen=True)
class Verifier:
    db: Database
    settings: Settings
    catalog: Catalog
    encoder: Encoder
    classifier: ZeroShotClassifier
    workers: Workers
    progress: bool
    get_device: Callable[[], Device]

    def verify_partitions(self, batch_scores: list[PartitionScores], scope: Scope) -> list[PartitionScores]:
        """Verify the selected samples in `scope` that have no stored verification.

        Return `batch_scores` with all of their verifications, whose margins are added to the scores.
        """
        selectors = [
            self._build_selector(partition_scores, scope)
            for partition_scores in batch_scores
            if len(partition_scores.zero_shot_log_odds)
        ]
        unverified_ids = set[int]()
        stages = (
            INITIAL_STAGE,
            VISIT_STAGE,
            SUSPICIOUS_STAGE,
            *([FASTEST_OBJECT_STAGE] if self.classifier.is_site_specific.any() else []),
        )
        for stage_count, stage in enumerate(stages, 1):
            selections = [(selector, selector.select_stage_indexes(stages[:stage_count])) for selector in selectors]
            unverified_ids |= self._verify_samples(selections, is_close_up=stage.is_close_up)
        selections = [(selector, selector.select_lying_indexes()) for selector in selectors]
        unverified_ids |= self._verify_samples(selections, is_close_up=False)
        pending = [(selector, set[int]()) for selector in selectors]
        while pending:
            selections = [
                (selector, selector.select_follow_up_indexes(requested_indexes))
                for selector, requested_indexes in pending
            ]
            unverified_ids |= self._verify_samples(selections, is_close_up=False)
            pending = [
                (selector, requested_indexes.union(sample_indexes))
                for (selector, sample_indexes), (_, requested_indexes) in zip(selections, pending, strict=True)
                if sample_indexes
            ]
        verified_scores = {
            selector.partition_scores: replace(
                add_verification_margins(selector.partition_scores, _collect_results(selector)),
                unverified_video_ids=tuple(
                    sorted(
                        unverified_ids.intersection(video.id for video in selector.partition_scores.partition.videos)
                    )
                ),
            )
            for selector in selectors
        }
        return [verified_scores.get(scores, scores) for scores in batch_scores]

    def _verify_samples(self, selections: list[tuple[FrameSelector, list[int]]], *, is_close_up: bool) -> set[int]:
        """Verify and store the selected samples. Return the ids of the videos where that failed."""
        requests = [
            request
            for selector, sample_indexes in selections
            for sample_index in sample_indexes
            if (request := selector.build_request(sample_index, is_close_up)).crop_specs
        ]
        if not requests:
            return set()
        selectors_by_video = defaultdict(list)
        for selector, _ in selections:
            for video_id in {video.id for video in selector.partition_scores.partition.videos}:
                selectors_by_video[video_id].append(selector)
        pending_counts = Counter(request.video_id for request in requests)
        has_enough_crops = None if is_close_up else self.classifier.has_enough_crops
        results = embedding.embed_verification_crops(
            self.settings,
            self.catalog,
            self.encoder,
            requests,
            self.workers,
            self.progress,
            has_enough_crops,
            self.get_device(),
        )
        for batch in batched(results, SAVE_BATCH_SIZE, strict=False):
            self._save_batch(batch, is_close_up)
            for verification, _ in batch:
                pending_counts[verification.video_id] -= 1
                for selector in selectors_by_video[verification.video_id]:
                    self._record_verification(selector, verification, is_close_up)
        return set(+pending_counts)

    def _get_camera_settings(self, video_id: int) -> CameraSettings:
        return self.settings.get_camera_settings(self.catalog.videos[video_id])

    def _save_batch(self, batch: Sequence[tuple[VerificationSample, str]], is_close_up: bool) -> None:
        with self.db.atomic():
            for verification, precision in batch:
                feature_set = get_feature_set(self._get_camera_settings(verification.video_id), is_close_up)
                save_verification(self.db, feature_set, verification, precision)

    def _build_selector(self, partition_scores: PartitionScores, scope: Scope) -> FrameSelector:
        video_ids = sorted({video.id for video in partition_scores.partition.videos})

        def list_intervals(kinds: tuple[str, ...]) -> np.ndarray:
            intervals_s = [
                (start_s, start_s + visit.duration_s)
                for visit in list_visits(self.db, kinds, video_ids)
                if (start_s := partition_scores.timeline.to_timeline_time(visit.video_id, visit.start_s)) is not None
            ]
            return np.reshape(sorted(intervals_s), (-1, 2))

        is_in_scope = partition_scores.timeline.get_scope_mask(scope, partition_scores.series.times_s)
        selector = FrameSelector(
            partition_scores, list_intervals(VISITOR_CLASSES), list_intervals((PERSON_LYING,)), is_in_scope, []
        )
        camera_settings = self._get_camera_settings(video_ids[0])
        for is_close_up in (False, True)[: 1 + bool(self.classifier.is_site_specific.any())]:
            for verification in load_camera_verifications(self.db, camera_settings, video_ids, is_close_up):
                self._record_verification(selector, verification, is_close_up)
        return selector

    def _record_verification(
        self, selector: FrameSelector, verification: VerificationSample, is_close_up: bool
    ) -> None:
        partition_scores = selector.partition_scores
        time_s = partition_scores.timeline.to_timeline_time(verification.video_id, verification.offset_s)
        if time_s is None or not partition_scores.partition.contains_time(time_s):
            return
        margins, sample_index = (
            self.classifier.compute_margins(verification.embeddings),
            partition_scores.find_nearest_index(time_s),
        )
        if is_close_up:
            # Site-specific objects, such as bicycles, are mostly small and faster than a pedestrian.
            window = slice(
                *np.searchsorted(partition_scores.series.times_s, [time_s - PEAK_RADIUS_S, time_s + PEAK_RADIUS_S])
            )
            speeds = np.append(
                partition_scores.contributions[SPEED_SIGNAL][window],
                partition_scores.contributions[SPEED_SIGNAL][sample_index],
            )
            margins = np.where(self.classifier.is_site_specific, margins + SPEED_MARGIN_WEIGHT * speeds.mean(), -np.inf)
        elif not is_conclusive(margins, len(verification.quantized_embeddings)):
            # This verification stopped early under another prompt set.
            if not self.catalog.videos[verification.video_id].is_missing:
                return
            margins = margins - estimate_margin_error(len(verification.quantized_embeddings))
        selector.verified_samples.append(VerifiedSample(sample_index, margins, is_close_up))


def _collect_results(selector: FrameSelector) -> VerificationResults:
    verified_samples = sorted(selector.verified_samples, key=lambda sample: sample.sample_index)
    times_s = selector.partition_scores.series.times_s
    return VerificationResults.from_parts(
        [
            VerificationResults(
                times_s[[sample.sample_index]], sample.margins[None].astype(np.float32), np.array([sample.is_close_up])
            )
            for sample in verified_samples
        ]
    )

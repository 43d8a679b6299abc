"""Ranking: from detected events to stored incidents. Transactions are short, so that verdicts are not blocked."""

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.core.features import CropType
from vadscan.events.base import DetectionContext, EventDetector
from vadscan.prompts.prompt_set import PromptSet
from vadscan.ranking.candidates import Candidate, create_candidate
from vadscan.ranking.deduplication import deduplicate_overlapping_files, merge_across_partitions, merge_duplicates
from vadscan.ranking.feedback import apply_suppression, attach_verdicts, suppress_similar_to_dismissed
from vadscan.ranking.frame_scores import write_frame_scores
from vadscan.ranking.incidents import PendingIncident, build_incident, list_incidents
from vadscan.scoring.activity_bins import merge_activity_bins
from vadscan.scoring.cache import CacheEntry, list_retryable_videos
from vadscan.scoring.methods import Scorer
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.storage import metadata, partitions, results
from vadscan.storage.features import load_timelines
from vadscan.storage.incident_ids import assign_incident_ids, load_id_records
from vadscan.storage.ranking_state import RankingInputs, update_ranking_state
from vadscan.utils.formatting import hash_values

# The names of the crop types in the table `adaptation`.
STORED_CROP_NAMES = {CropType.FULL_FRAME: "whole", CropType.MOTION_REGION: "wide", CropType.OBJECT: "close"}


def rank_incidents(context: DetectionContext, detectors: list[EventDetector], inputs: RankingInputs) -> None:
    """Rank the events of `detectors`, and replace the stored ranking, recording that it was computed from `inputs`."""
    catalog, db, prompts = context.catalog, context.db, context.prompts
    camera_entries = list(context.score_cache.entries_by_timeline.values())
    ranked_entries = [entry for entry in context.score_cache.entries if entry.is_in_scope]
    ranker = _CameraRanker(context, detectors)
    pending_incidents = [
        pending_incident
        for entries in camera_entries
        for pending_incident in merge_across_partitions(list(ranker.iter_pending_incidents(entries)))
    ]
    incidents = list_incidents(
        deduplicate_overlapping_files(sorted(pending_incidents, key=lambda pending: -pending.candidate.rank_score))
    )
    results.delete_scores(
        db,
        catalog.videos.keys()
        - {video.id for entries in camera_entries for video in entries[0].partition.timeline.videos},
    )
    adaptation_records = [
        record
        for entries in camera_entries
        if prompts
        for record in _iter_adaptation_records(entries[0].scorer, prompts)
    ]
    activity_bins = _compute_activity_bins(db, catalog, camera_entries)
    with db.atomic():
        results.clear_incidents(db)
        results.add_adaptation_records(db, adaptation_records)
        assign_incident_ids(db, incidents)
        results.add_incidents(db, incidents)
        metadata.ACTIVITY_BINS.save(db, activity_bins)
        update_ranking_state(
            db,
            inputs=inputs,
            scope=context.scope,
            is_truncated=any(detector.is_truncated for detector in detectors),
            unverified_video_ids=[
                video_id
                for entry in ranked_entries
                for video_id in list_retryable_videos(catalog.videos, entry.summary)
            ],
            unverifiable_video_ids=sorted(
                {video_id for entry in ranked_entries for video_id in entry.unverifiable_video_ids}
            ),
            notes=[note for detector in detectors for note in detector.notes],
            is_reported=False,
        )


class _CameraRanker:
    def __init__(self, context: DetectionContext, detectors: list[EventDetector]) -> None:
        self._context, self._detectors = context, detectors
        self._id_records = load_id_records(context.db)  # from previous rankings
        # By cache key, the suppression hash of the frame scores last written.
        self._written_hashes = partitions.load_written_partitions(context.db)

    def _build_candidates(self, partition_scores: PartitionScores) -> list[Candidate]:
        context = self._context
        events = (event for detector in self._detectors for event in detector.detect_events(partition_scores))
        candidates = merge_duplicates(partition_scores, [create_candidate(partition_scores, event) for event in events])
        return attach_verdicts(
            partition_scores, candidates, context.verdicts, self._id_records, context.scope, context.prompts
        )

    def iter_pending_incidents(self, entries: list[CacheEntry]) -> Iterator[PendingIncident]:
        """Yield one camera's incidents, with one partition in memory at a time, and update its frame scores."""
        # Partitions with verdicts are processed first, because a dismissal affects all other partitions.
        reviewed_video_ids = self._context.verdicts.get_video_ids()
        candidates_by_entry = {
            entry: self._build_candidates(entry.load_scores())
            for entry in entries
            if not reviewed_video_ids.isdisjoint(video.id for video in entry.partition.videos)
        }
        reviewed_candidates = [
            candidate
            for entry_candidates in candidates_by_entry.values()
            for candidate in entry_candidates
            if candidate.verdict
        ]
        for entry in entries:
            load_scores, candidates = functools.cache(entry.load_scores), candidates_by_entry.get(entry)
            if candidates is None:
                candidates = self._build_candidates(load_scores()) if entry.is_in_scope else []
            adjusted_candidates = [
                candidate
                for candidate in suppress_similar_to_dismissed(candidates, reviewed_candidates)
                if candidate.is_in_scope
            ]
            suppression_hash = hash_values(
                [
                    (*candidate.peak, round(candidate.retained_fraction, 3))
                    for candidate in adjusted_candidates
                    if candidate.retained_fraction < 1
                ]
            )
            is_written = self._written_hashes.get(entry.key) == suppression_hash
            if is_written and not adjusted_candidates:
                continue
            partition_scores = apply_suppression(load_scores(), adjusted_candidates)
            yield from (build_incident(partition_scores, candidate) for candidate in adjusted_candidates)
            if not is_written:
                with entry.db.atomic():
                    write_frame_scores(entry.db, partition_scores)
                    partitions.mark_scores_written(entry.db, entry.key, suppression_hash)


def _compute_activity_bins(db: Database, catalog: Catalog, camera_entries: list[list[CacheEntry]]) -> dict[str, dict]:
    """Return each camera's activity bins. A camera with features in several spaces has several entry lists."""
    summaries_by_camera, timelines = defaultdict[str, list](list), {}
    for entries in camera_entries:
        camera = entries[0].partition.videos[0].camera
        summaries_by_camera[camera] += [entry.summary for entry in entries]
        timelines[camera] = entries[0].partition.timeline
    timelines = load_timelines(db, catalog.list_videos()) if len(timelines) < len(camera_entries) else timelines
    return {
        camera: merge_activity_bins(timelines[camera], summaries) for camera, summaries in summaries_by_camera.items()
    }


def _iter_adaptation_records(scorer: Scorer, prompts: PromptSet) -> Iterator[results.AdaptationRecord]:
    for crop_type, model in scorer.models.similarity_models.items():
        change_norms = np.linalg.norm((model.scale - 1) * model.text_embeddings, axis=1)
        # A bias common to all prompts does not affect the score.
        biases = model.bias[0] - model.bias[0].mean()
        for text, kind, bias, change_norm, scale in zip(
            prompts.texts, prompts.kinds, biases.tolist(), change_norms.tolist(), model.scale, strict=True
        ):
            diagonal = scale.astype("<f4").tobytes() if change_norm else None
            yield results.AdaptationRecord(
                scorer.timeline.videos[0].camera, STORED_CROP_NAMES[crop_type], text, kind, bias, change_norm, diagonal
            )

"""Scoring of new and changed partitions. The others keep their cached scores and verifications."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sqlite_utils import Database

from vadscan.config.methods import METHODS
from vadscan.config.settings import Settings
from vadscan.core.scope import Scope
from vadscan.core.timeline import Timeline
from vadscan.core.verification import VerificationResults
from vadscan.core.video import VideosById
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring import activity_bins, peaks
from vadscan.scoring.inputs import ScoringInputs
from vadscan.scoring.methods import SUBSAMPLE_SIZE, Scorer, fit_scorers
from vadscan.scoring.partition_scores import NamedArrays, PartitionScores
from vadscan.scoring.partitions import MAX_SAMPLE_COUNT, Partition, split_into_partitions
from vadscan.storage import partitions as partition_store
from vadscan.utils.formatting import hash_values
from vadscan.utils.progress import create_progress_bar

SCORING_VERSION = 8  # Changing it rescores every partition.
MIN_STABLE_DURATION_S = 6 * 3600.0  # footage duration from which a camera's cached scores are reused
MAX_CACHED_PEAK_COUNT = 60  # peak scores in a partition's summary
# Values of `verified_scope`: all of a partition is verified, or none of it. If a scope covers it in part, the value is
# that scope's hash.
FULL_SCOPE = "everywhere"
EMPTY_SCOPE = "nowhere"


@dataclass(frozen=True, eq=False)
class CacheEntry:
    """A scored partition. Only its summary stays in memory."""

    db: Database
    scorer: Scorer
    partition: Partition
    key: str
    verified_scope: str

    @cached_property
    def summary(self) -> NamedArrays:
        return partition_store.load_summary(self.db, self.key)

    @property
    def is_in_scope(self) -> bool:
        return self.verified_scope != EMPTY_SCOPE

    @property
    def verifications(self) -> VerificationResults:
        summary = self.summary
        return VerificationResults(
            summary["verified_offsets_s"] + self.partition.start_s, summary["margins"], summary["is_close_up"]
        )

    @property
    def unverifiable_video_ids(self) -> set[int]:
        """The ids of missing videos that needed verification and have none."""
        failed_ids = set(self.summary["unverified_video_ids"].tolist())
        missing_ids = {video.id for video in self.partition.videos if video.is_missing} & failed_ids
        verified_segments = self.partition.timeline.split_by_segment(self.verifications.times_s) if missing_ids else ()
        return missing_ids - {video.id for video, _, _ in verified_segments}

    def load_scores(self) -> PartitionScores:
        arrays = partition_store.load_samples(self.db, self.key)
        scores = PartitionScores.from_arrays(arrays, self.partition, self.scorer.models, self.scorer.signals)
        return replace(scores, verifications=self.verifications)


class ScoreCache:
    """Every camera's partitions. Creating it fits the cameras' models, and deletes the obsolete entries."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        videos: VideosById,
        all_inputs: list[ScoringInputs],
        method: str,
        prompts: PromptSet | None,
        scope: Scope,
    ) -> None:
        self._db = db
        # A camera with features in several embedding spaces has one timeline in each.
        self.entries_by_timeline: dict[Timeline, list[CacheEntry]] = {}
        self.active_s = sum(inputs.space.period_s * inputs.archive_timeline.active_count for inputs in all_inputs)
        self._pending_entries: dict[Partition, CacheEntry] = {}
        config_hash = hash_values(SCORING_VERSION, method, prompts, settings.novelty)
        cached_scopes = partition_store.load_verified_scopes(db)
        for inputs in all_inputs:
            for scorer in fit_scorers(inputs, method):
                video = scorer.timeline.videos[0]
                normal_timeline = inputs.normal_timelines.get(video.camera)
                is_stable = METHODS[method].is_incremental and _has_stable_statistics(scorer, inputs)
                camera_hash = hash_values(
                    config_hash,
                    settings.get_camera_settings(video).ignore,
                    normal_timeline and normal_timeline.stored_segments,
                    is_stable,
                )
                entries = self.entries_by_timeline[scorer.timeline] = []
                for partition in split_into_partitions(scorer.timeline):
                    key = _compute_cache_key(camera_hash, partition)
                    entries.append(
                        entry := CacheEntry(db, scorer, partition, key, _compute_verified_scope(partition, scope))
                    )
                    if not (is_stable and _covers_scope(cached_scopes.get(key), entry.verified_scope)) or (
                        entry.is_in_scope and list_retryable_videos(videos, partition_store.load_summary(db, key))
                    ):
                        self._pending_entries[partition] = entry
        partition_store.retain_partitions(db, (entry.key for entry in self.entries))

    @property
    def entries(self) -> list[CacheEntry]:
        return [entry for entries in self.entries_by_timeline.values() for entry in entries]

    def score_pending(self, progress: bool) -> Iterator[list[PartitionScores]]:
        """Yield the scores of the partitions without a valid entry. The caller passes each batch to `save_scores`."""
        entries = list(self._pending_entries.values())
        with create_progress_bar(is_shown=progress, desc="Ranking", total=len(entries), unit=" camera-days") as bar:
            for batch in _iter_batches(entries):
                yield [entry.scorer.score_partition(entry.partition) for entry in batch]
                bar.update(len(batch))

    def save_scores(self, batch: Sequence[PartitionScores]) -> None:
        records = [
            (self._pending_entries[scores.partition], _summarize(scores), scores.to_arrays()) for scores in batch
        ]
        with self._db.atomic():
            for entry, summary, samples in records:
                partition_store.save_partition(self._db, entry.key, entry.verified_scope, summary, samples)


def list_retryable_videos(videos: VideosById, summary: NamedArrays) -> list[int]:
    """Return the ids of a partition's videos that could not be verified, and are in the archive now."""
    unverified_videos = map(videos.get, summary["unverified_video_ids"].tolist())
    return [video.id for video in unverified_videos if video and not video.is_missing]


def _has_stable_statistics(scorer: Scorer, inputs: ScoringInputs) -> bool:
    """Return whether a camera has enough footage that a new file hardly changes its statistics."""
    timeline = scorer.timeline
    return (
        timeline.active_count >= SUBSAMPLE_SIZE
        or timeline.sample_count * inputs.space.period_s >= MIN_STABLE_DURATION_S
    )


def _compute_cache_key(camera_hash: str, partition: Partition) -> str:
    return hash_values(
        camera_hash,
        [
            (*segment[:7], video.camera, video.start.timestamp, video.start.timelapse_factor)
            for segment, video in zip(partition.segments, partition.videos, strict=True)
        ],
    )


def _compute_verified_scope(partition: Partition, scope: Scope) -> str:
    if not any(map(scope.overlaps_video, partition.videos if scope.needs_clock else partition.videos[:1])):
        return EMPTY_SCOPE
    endpoints_s = np.array([partition.start_s, partition.timeline.ends_s[partition.segment_indexes[-1]] - 0.01])
    return (
        hash_values(scope)
        if scope.hours or not partition.timeline.get_scope_mask(scope, endpoints_s).all()
        else FULL_SCOPE
    )


def _covers_scope(cached_scope: str | None, requested_scope: str) -> bool:
    return cached_scope is not None and (
        cached_scope in (FULL_SCOPE, requested_scope) or requested_scope == EMPTY_SCOPE
    )


def _iter_batches(entries: list[CacheEntry]) -> Iterator[list[CacheEntry]]:
    """Yield batches of about MAX_SAMPLE_COUNT samples, so that verifying small partitions keeps all workers busy."""
    batch, sample_count = [], 0
    for entry in entries:
        batch.append(entry)
        sample_count += sum(segment.sample_count for segment in entry.partition.segments)
        if sample_count >= MAX_SAMPLE_COUNT or entry is entries[-1]:
            yield batch
            batch, sample_count = [], 0


def _summarize(scores: PartitionScores) -> NamedArrays:
    highest_peaks = peaks.find_peaks(
        scores.z_scores, scores.series.times_s, scores.is_idle, peaks.PEAK_THRESHOLD, MAX_CACHED_PEAK_COUNT
    )
    return activity_bins.compute_partition_activity(scores) | {
        "verified_offsets_s": scores.verifications.times_s - scores.partition.start_s,
        "margins": scores.verifications.margins,
        "is_close_up": scores.verifications.is_close_up,
        "unverified_video_ids": np.array(scores.unverified_video_ids, int),
        "peak_z_scores": scores.z_scores[[peak.peak_index for peak in highest_peaks]],
        "max_z_score": scores.z_scores[~scores.is_idle].max(initial=-np.inf),
    }

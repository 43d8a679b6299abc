"""Planning of the extraction jobs that are still needed, and their dispatch to workers."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.probe import SEGMENT_DURATION_S
from vadscan.config.settings import Settings
from vadscan.core.clock import TIME_TOLERANCE_S
from vadscan.core.feature_set import FeatureSet
from vadscan.core.polygons import IgnoreMask
from vadscan.core.scope import Scope
from vadscan.core.timeline import MAX_CONTIGUOUS_GAP_S
from vadscan.core.video import DUPLICATE, PRUNED, VideoRecord
from vadscan.extraction.jobs import ExtractionConfig, ExtractionResult, Job, JobSegment
from vadscan.extraction.result_writer import store_result
from vadscan.extraction.staleness import get_compatible_variants
from vadscan.extraction.substream_index import SubStreamIndex
from vadscan.extraction.time_estimate import estimate_scan_time_s
from vadscan.extraction.worker import check_decoding, extract_features
from vadscan.models.accelerator import Accelerator
from vadscan.storage import extractions
from vadscan.storage.audio import AUDIO_FEATURE_SET
from vadscan.utils.errors import InternalError
from vadscan.utils.formatting import format_duration, pluralize
from vadscan.utils.progress import create_progress_bar
from vadscan.workers.pool import CRASH_MESSAGE, Workers

PROGRESS_FORMAT = "Scanning {percentage:3.0f}%|{bar}| {desc} of footage [{elapsed}, {remaining} left]"

log = logging.getLogger(__name__)


class ExtractionPlan:
    """The jobs that extract the missing feature sets of the videos in a scope."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        catalog: Catalog,
        config: ExtractionConfig,
        scope: Scope,
        *,
        include_normal: bool,
        only_secondary_streams: bool = False,
    ) -> None:
        self._db, self._catalog, self.config = db, catalog, config
        cameras = {video.assignment.inferred_camera: video for video in catalog.videos.values()}
        masks = {camera: settings.get_camera_settings(video).ignore for camera, video in cameras.items()}
        candidates = (
            video
            for video in catalog.videos.values()
            if video.assignment.is_secondary_stream or not only_secondary_streams
        )
        requested_videos = (video for video in candidates if _should_extract(video, scope, include_normal))
        self._missing_feature_sets = _find_missing_feature_sets(db, config, masks, requested_videos)

        pending_videos = [catalog.videos[video_id] for video_id in self._missing_feature_sets]
        pending_videos.sort(
            key=lambda video: (
                self._get_group_key(video),
                video.assignment.is_secondary_stream,
                video.start.timestamp or 0,
                video.name,
            )
        )
        self._pending_segment_counts: dict[int, int] = {}
        self.jobs, sub_stream_index = [], SubStreamIndex(catalog)
        for (_, camera, needs_frames), videos in groupby(pending_videos, self._get_group_key):
            jobs = (
                Job(segments, masks[camera], config, needs_frames) for segments in self._group_segments(list(videos))
            )
            self.jobs += [replace(job, sub_stream=sub_stream_index.find_sub_stream(job)) for job in jobs]
        # Run short jobs last, to balance the load across workers.
        self.jobs.sort(key=lambda job: -min(job.duration_s, SEGMENT_DURATION_S / 2))
        self.footage_s = sum(job.duration_s for job in self.jobs if job.needs_frames)

    def _get_group_key(self, video: VideoRecord) -> tuple[bool, str, bool]:
        return (
            video.is_normal,
            video.assignment.inferred_camera,
            self._missing_feature_sets[video.id] != [AUDIO_FEATURE_SET],
        )

    def estimate_time_s(self, worker_count: int) -> tuple[float, float]:
        """Return the estimated run time on the CPU if all footage is idle, and if all of it is busy."""
        return estimate_scan_time_s([job for job in self.jobs if job.needs_frames], self._catalog.videos, worker_count)

    def _group_segments(self, videos: list[VideoRecord]) -> Iterator[tuple[JobSegment, ...]]:
        """Yield each job's segments. Consecutive short files share a job.

        The grouping depends only on timestamps, so a resumed scan produces the same jobs.
        """
        group: list[JobSegment] = []
        end_timestamp, period_index = 0.0, None
        for video in videos:
            segments, clock = self._list_pending_segments(video), video.clock
            is_short = clock and video.media.expected_duration_s < SEGMENT_DURATION_S / 2
            start_timestamp = video.start.timestamp or 0.0
            if group and not (
                is_short
                and start_timestamp // SEGMENT_DURATION_S == period_index
                and abs(start_timestamp - end_timestamp) <= MAX_CONTIGUOUS_GAP_S
            ):
                yield tuple(group)
                group = []
            if clock and is_short:
                group += segments
                end_timestamp, period_index = (
                    clock.to_timestamp(video.media.expected_duration_s, is_end=True),
                    start_timestamp // SEGMENT_DURATION_S,
                )
            else:
                yield from ((segment,) for segment in segments)
        if group:
            yield tuple(group)

    def _list_pending_segments(self, video: VideoRecord) -> list[JobSegment]:
        seek_points, missing_feature_sets = video.media.seek_points, self._missing_feature_sets[video.id]
        completed_intervals = (
            [_load_completed_intervals(self._db, video, feature_set) for feature_set in missing_feature_sets]
            if seek_points or video.scan.covered_s
            else [{}]
        )
        template = JobSegment(
            video.id,
            self._catalog.get_path(video),
            0.0,
            content=video.content_signature,
            needs_audio=AUDIO_FEATURE_SET in missing_feature_sets,
        )
        segments = []
        for start, stop in zip([None, *seek_points], [*seek_points, None], strict=True):
            start_s, end_s = start.offset_s if start else 0.0, stop.offset_s if stop else math.inf
            resume_offset_s = min(_find_covered_end_s(intervals, start_s) for intervals in completed_intervals)
            if resume_offset_s < end_s - TIME_TOLERANCE_S:
                segments.append(
                    replace(
                        template,
                        duration_s=min(end_s, video.media.expected_duration_s) - resume_offset_s,
                        start=start,
                        stop=stop,
                        resume_offset_s=resume_offset_s,
                    )
                )
        self._pending_segment_counts[video.id] = len(segments)
        return segments

    def run_jobs(
        self, workers: Workers, accelerator: Accelerator, class_embeddings: np.ndarray | None, progress: bool
    ) -> None:
        def split_job(job: Job) -> list[Job]:
            return [replace(job, segments=(segment,), sub_stream=None) for segment in job.segments]

        total_s = sum(job.duration_s for job in self.jobs)
        total_text = format_duration(total_s)
        progress = progress and bool(self.jobs)
        idle_time_s, _ = self.estimate_time_s(workers.get_capacity())
        audio_failure_count, started_s, finished_s, start_time = 0, 0.0, 0.0, time.monotonic()

        def estimate_remaining_s(job: Job) -> float:
            """Return the time for the jobs from `job` on: at the rate so far, or at first as if all were idle."""
            nonlocal started_s
            remaining_s, started_s = total_s - started_s, started_s + job.duration_s
            rate = (time.monotonic() - start_time) / finished_s if finished_s else idle_time_s / max(1.0, total_s)
            return remaining_s * rate

        with create_progress_bar(
            is_shown=progress,
            delay_s=0,
            leave=True,
            desc=f"0 s of {total_text}",
            total=total_s + 1e-6,
            bar_format=PROGRESS_FORMAT,
        ) as progress_bar:
            jobs = (
                replace(
                    job, device=accelerator.get_device(estimate_remaining_s(job)), class_embeddings=class_embeddings
                )
                for job in self.jobs
            )
            for job, results in workers.map(extract_features, jobs, split_job):
                segment = job.segments[0]
                if results is None and workers.runs_without_crash(check_decoding, segment):
                    raise InternalError(
                        f"a worker crashed or hung twice on {segment.path}, which decodes without trouble"
                    )
                self._store_results(
                    results := results or [ExtractionResult(segment, problem=CRASH_MESSAGE, needs_retry=True)]
                )
                audio_failure_count += sum(result.needs_retry and not job.needs_frames for result in results)
                progress_bar.set_description_str(
                    f"{format_duration(progress_bar.n + job.duration_s)} of {total_text}", refresh=False
                )
                progress_bar.update(job.duration_s)
                finished_s += job.duration_s
        if audio_failure_count:
            log.warning(
                "The sound of %s could not be read; the next scan tries again.", pluralize(audio_failure_count, "file")
            )

    def _store_results(self, results: list[ExtractionResult]) -> None:
        with self._db.atomic():
            for result in results:
                video = self._catalog.videos[result.segment.video_id]
                self._pending_segment_counts[video.id] -= 1
                store_result(
                    self._db,
                    video,
                    self._missing_feature_sets[video.id],
                    result,
                    not self._pending_segment_counts[video.id],
                )


def _find_missing_feature_sets(
    db: Database, config: ExtractionConfig, masks: dict[str, IgnoreMask], videos: Iterable[VideoRecord]
) -> dict[int, list[FeatureSet]]:
    """Return the feature sets that are not completely extracted, by video ID."""

    @cache
    def list_completions(mask: IgnoreMask) -> list[tuple[FeatureSet, set[tuple[int, int]]]]:
        variants = get_compatible_variants(db, config.min_event_duration, mask)
        return [
            (
                feature_set,
                set().union(
                    *(
                        extractions.list_complete_revisions(db, replace(feature_set, variant=variant))
                        for variant in variants
                    )
                ),
            )
            for feature_set in config.get_feature_sets(mask)
        ]

    audio_completions = [(AUDIO_FEATURE_SET, extractions.list_complete_revisions(db, AUDIO_FEATURE_SET))]
    missing_by_video = {}
    for video in videos:
        required = list_completions(masks[video.assignment.inferred_camera]) + audio_completions * (
            config.is_audio_enabled and video.media.has_audio and not video.is_normal
        )
        if missing_feature_sets := [
            feature_set
            for feature_set, complete_revisions in required
            if (video.id, video.file.revision) not in complete_revisions
        ]:
            missing_by_video[video.id] = missing_feature_sets
    return missing_by_video


def _load_completed_intervals(db: Database, video: VideoRecord, feature_set: FeatureSet) -> dict[float, float]:
    """Return a mapping from start to end offset of the stored segments that need no retry."""
    extractions.extend_extraction(db, video.id, video.file.revision, feature_set, video.media.expected_duration_s)
    progress_records = extractions.load_progress(
        db, extractions.find_extraction(db, video.id, video.file.revision, feature_set)
    )
    return {record.start_s: record.end_s for record in progress_records if not record.needs_retry}


def _find_covered_end_s(intervals: dict[float, float], from_s: float) -> float:
    """Return the offset up to which `intervals` (start to end, in order) are contiguous from `from_s`."""
    for start_s, end_s in intervals.items():
        from_s = max(from_s, end_s) if start_s <= from_s + TIME_TOLERANCE_S else from_s
    return from_s


def _should_extract(video: VideoRecord, scope: Scope, include_normal: bool) -> bool:
    is_pruned = video.scan.status == PRUNED and scope.since is None and scope.until is None
    if video.is_missing or not video.scan.is_openable or is_pruned or video.scan.status == DUPLICATE:
        return False
    return include_normal if video.is_normal else scope.overlaps_video(video)

"""Lookup of a recorder's low-resolution sub-stream for a job. It costs a tenth as much to process."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate

from vadscan.archive.catalog import Catalog
from vadscan.core.event_duration import EXHAUSTIVE_MIN_EVENT_DURATION
from vadscan.core.timeline import MAX_CONTIGUOUS_GAP_S
from vadscan.core.video import DUPLICATE, VideoRecord, VideoSegment
from vadscan.extraction.jobs import Job, SubStream
from vadscan.vision.frame_difference import ANALYSIS_PIXEL_COUNT
from vadscan.vision.optical_flow import MOTION_GAP_S

TIME_MARGIN_S = 1.5  # File names give the time only to the second.
ALIGNMENT_TOLERANCE_S = 0.15  # maximum difference between file boundaries that count as aligned


def _get_start_timestamp(video: VideoRecord) -> float:
    return video.start.timestamp or 0.0


def _has_reliable_clock(video: VideoRecord) -> bool:
    return (
        video.start.timestamp is not None
        and video.start.timelapse_factor == 1
        and not (video.media.discontinuities or video.is_hour_guessed())
    )


class SubStreamIndex:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._sub_stream_videos = defaultdict[str, dict[int, list[VideoRecord]]](dict)
        for video in sorted(
            (video for video in catalog.videos.values() if video.scan.status == DUPLICATE), key=_get_start_timestamp
        ):
            # It needs at least the analysis resolution, and a frame rate sufficient for optical flow.
            has_sufficient_quality = (
                video.media.pixel_count >= ANALYSIS_PIXEL_COUNT and video.media.frame_duration_s <= 1.25 * MOTION_GAP_S
            )
            if (
                has_sufficient_quality
                and video.scan.is_openable
                and not video.is_missing
                and _has_reliable_clock(video)
            ):
                self._sub_stream_videos[video.assignment.inferred_camera].setdefault(
                    video.media.pixel_count, []
                ).append(video)

    def find_sub_stream(self, job: Job) -> SubStream | None:
        main_videos = [self._catalog.videos[segment.video_id] for segment in job.segments]
        config = job.config
        if (
            not job.needs_frames
            or config.models.user_detector
            or config.min_event_duration == EXHAUSTIVE_MIN_EVENT_DURATION
            or main_videos[0].is_normal
        ):
            return None
        for pixel_count, sub_stream_videos in sorted(
            self._sub_stream_videos[main_videos[0].assignment.inferred_camera].items()
        ):
            is_useful = 2 * pixel_count <= main_videos[0].media.pixel_count and all(
                map(_has_reliable_clock, main_videos)
            )
            if is_useful and (
                sub_stream := self._build_sub_stream(
                    sub_stream_videos,
                    main_videos,
                    _get_start_timestamp(main_videos[0]) + job.segments[0].start_s,
                    job.duration_s,
                )
            ):
                return sub_stream
        return None

    def _build_sub_stream(
        self,
        sub_stream_videos: list[VideoRecord],
        main_videos: list[VideoRecord],
        job_timestamp: float,
        duration_s: float,
    ) -> SubStream | None:
        """Return the sub-stream for `duration_s` from `job_timestamp`, or None if it is absent or has gaps."""
        since_timestamp, until_timestamp = job_timestamp - TIME_MARGIN_S, job_timestamp + duration_s + TIME_MARGIN_S
        candidates = sub_stream_videos[
            max(0, bisect_right(sub_stream_videos, since_timestamp, key=_get_start_timestamp) - 1) : bisect_left(
                sub_stream_videos, until_timestamp, key=_get_start_timestamp
            )
        ]
        overlapping_videos = [
            video
            for video in candidates
            if min(
                job_timestamp + duration_s - _get_start_timestamp(video),
                _get_start_timestamp(video) + video.media.expected_duration_s - job_timestamp,
            )
            > ALIGNMENT_TOLERANCE_S
        ]
        is_aligned = len(overlapping_videos) == len(main_videos) and all(
            abs(_get_start_timestamp(video) - _get_start_timestamp(main_video))
            + abs(video.media.expected_duration_s - main_video.media.expected_duration_s)
            <= ALIGNMENT_TOLERANCE_S
            for video, main_video in zip(overlapping_videos, main_videos, strict=True)
        )
        if is_aligned:
            candidates, since_timestamp, until_timestamp = overlapping_videos, job_timestamp, job_timestamp + duration_s
        elif not (
            candidates := [
                video
                for video in candidates
                if _get_start_timestamp(video) + video.media.expected_duration_s > since_timestamp
            ]
        ):
            return None
        # Durations are more precise than the timestamps in file names.
        start_timestamps = list(
            accumulate(
                (video.media.expected_duration_s for video in candidates[:-1]),
                initial=_get_start_timestamp(candidates[0]),
            )
        )
        if any(
            abs(start_timestamp - _get_start_timestamp(video)) > MAX_CONTIGUOUS_GAP_S
            for start_timestamp, video in zip(start_timestamps, candidates, strict=True)
        ):
            return None
        segments = [
            VideoSegment(
                video.id,
                max(0.0, since_timestamp - start_timestamp),
                min(video.media.expected_duration_s, until_timestamp - start_timestamp),
            )
            for start_timestamp, video in zip(start_timestamps, candidates, strict=True)
        ]
        file_segments = tuple(
            self._catalog.get_file_segment(segment) for segment in segments if segment.start_s < segment.end_s
        )
        return SubStream(file_segments, max(start_timestamps[0], since_timestamp) - job_timestamp, is_aligned)

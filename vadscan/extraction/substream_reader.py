"""Decoding of a recorder's sub-stream instead of its main stream, which only supplies crops of small objects."""

import functools
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import accumulate

import cv2
import numpy as np

from vadscan.core.event_duration import MinEventDuration
from vadscan.extraction.jobs import ExtractionResult, SubStream
from vadscan.extraction.substream_index import TIME_MARGIN_S
from vadscan.media.checksums import check_unchanged
from vadscan.media.demuxer import Demuxer
from vadscan.media.frames import Decoder, Frame
from vadscan.media.remuxer import iter_frames_at, iter_segment_packets
from vadscan.media.sampler import FrameSample, Sampler
from vadscan.utils.errors import UnreadableVideoError
from vadscan.vision import frame_difference

LAG_STEP_S = 0.1  # step of the search for the lag between the streams
MAX_MISMATCH_FRACTION = 0.1  # of the analysis image's pixels, which may differ between matching frames


class SubStreamMismatchError(Exception):
    """The sub-stream does not match or cover the main stream, which must be decoded instead."""


class SubStreamReader(ExitStack):
    """Samples a job's sub-stream. Times are in seconds from the start of the job."""

    def __init__(self, sub_stream: SubStream, main_results: list[ExtractionResult]) -> None:
        """`main_results` come from reading the main stream's segments without decoding them."""
        super().__init__()
        self._sub_stream = sub_stream
        self._main_segments = [result.segment for result in main_results]
        self._starts_s = list(accumulate((result.covered_s for result in main_results), initial=0.0))
        self.get_main_stream_frame = functools.lru_cache(2)(self._decode_main_frame)

    def locate_time(self, time_s: float) -> tuple[int, float]:
        """Return the index of the main segment that contains `time_s`, and the offset in its file."""
        segment_index = min(max(0, bisect_right(self._starts_s, time_s) - 1), len(self._main_segments) - 1)
        return segment_index, self._main_segments[segment_index].start_s + time_s - self._starts_s[segment_index]

    def _iter_main_frames(self, segment_index: int, offsets_s: list[float]) -> Iterator[Frame]:
        return iter_frames_at(self._main_segments[segment_index].file_segment, offsets_s, fast=True)

    def _decode_main_frame(self, time_s: float) -> Frame | None:
        segment_index, offset_s = self.locate_time(time_s)
        with suppress(UnreadableVideoError):
            return next(self._iter_main_frames(segment_index, [offset_s]))
        return None

    def iter_samples(
        self, sampler: Sampler, min_event_duration: MinEventDuration
    ) -> Iterator[tuple[FrameSample, float]]:
        """Yield each sample, with its offset converted to the main stream's file, and its job time."""
        segments, duration_s = self._sub_stream.segments, self._starts_s[-1]
        demuxers = [self.enter_context(Demuxer.from_segment(segment)) for segment in segments]
        packets = [
            list(iter_segment_packets(demuxer, segment)) for demuxer, segment in zip(demuxers, segments, strict=True)
        ]
        starts_s = list(accumulate((segment.duration_s for segment in segments), initial=self._sub_stream.job_offset_s))
        time_shifts_s = [start_s - segment.start_s for start_s, segment in zip(starts_s, segments, strict=False)]
        candidates = [
            (not timed_packet.packet.is_keyframe, timed_packet.packet.size, segment_index, timed_packet.offset_s)
            for segment_index, segment_packets in enumerate(packets)
            for timed_packet in segment_packets
            if segments[segment_index].start_s <= timed_packet.offset_s < segments[segment_index].end_s
        ]
        if not candidates:
            raise SubStreamMismatchError
        *_, segment_index, offset_s = max(candidates)
        peak_motion_frame = next(iter_frames_at(segments[segment_index], [offset_s], fast=True))
        lag_s, main_stream_size = self._estimate_lag(
            peak_motion_frame, peak_motion_frame.offset_s + time_shifts_s[segment_index]
        )
        if max(starts_s[0] + lag_s, duration_s - starts_s[-1] - lag_s) > min_event_duration.large_object_s / 2:
            raise SubStreamMismatchError
        for segment, demuxer, segment_packets, time_shift_s in zip(
            segments, demuxers, packets, time_shifts_s, strict=True
        ):
            decoder = Decoder(demuxer, fast=True, main_stream_size=main_stream_size)
            for sample in sampler.iter_samples(
                segment_packets, decoder, demuxer.frame_duration_s, segment is segments[-1], segment.start_s
            ):
                if (
                    0 <= (time_s := sample.offset_s + time_shift_s + lag_s) < duration_s
                    and sample.offset_s < segment.end_s
                ):
                    yield replace(sample, offset_s=self.locate_time(time_s)[1]), time_s
            check_unchanged(segment.path, segment.content)
            is_truncated = demuxer.end_s < segment.end_s - min_event_duration.large_object_s / 2
            if (
                decoder.first_damage_s is not None
                or demuxer.damaged_intervals
                or demuxer.discontinuities
                or demuxer.error
                or is_truncated
            ):
                raise SubStreamMismatchError

    def _estimate_lag(self, sub_stream_frame: Frame, time_s: float) -> tuple[float, tuple[float, float]]:
        """Return the main stream's lag in seconds behind `time_s` for `sub_stream_frame`, and its display size.

        `time_s` is the frame's job time according to the file names.
        """
        segment_index, offset_s = self.locate_time(time_s)
        step_count = 0 if self._sub_stream.is_aligned else round(TIME_MARGIN_S / LAG_STEP_S)
        offsets_s = np.unique(
            (offset_s + LAG_STEP_S * np.arange(-step_count, step_count + 1)).clip(
                self._main_segments[segment_index].start_s
            )
        )
        costs_and_lags = []
        for main_frame in self._iter_main_frames(segment_index, offsets_s.tolist()):
            main_gray = main_frame.to_gray(frame_difference.ANALYSIS_PIXEL_COUNT)
            sub_stream_gray = replace(sub_stream_frame, main_stream_size=main_frame.display_size).to_gray(
                frame_difference.ANALYSIS_PIXEL_COUNT
            )
            mismatch_count = cv2.countNonZero(
                frame_difference.compute_change_mask(main_gray, sub_stream_gray, np.full_like(main_gray, 255))
            )
            lag_s = main_frame.offset_s - offset_s if step_count else 0.0
            costs_and_lags.append((mismatch_count + 2 * frame_difference.MIN_CHANGED_PIXELS * abs(lag_s), lag_s))
        cost, lag_s = min(costs_and_lags)
        if cost > MAX_MISMATCH_FRACTION * frame_difference.ANALYSIS_PIXEL_COUNT:
            raise SubStreamMismatchError
        return lag_s, main_frame.display_size

"""Selection of the frames to analyze, and of the packets that need no decoding.

Packet size cannot prove that nothing happened: an object can cost fewer bytes than sensor noise, and rate control hides
it. Skipping therefore depends on decoded frames. While the scene is idle, a frame is still compared as often as the
minimum event duration requires, and the packets between the last such frame and the next keyframe are dropped. Only a
packet that is too small to encode an object is treated as idle by its size.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from av.video.frame import PictureType

from vadscan.core.event_duration import EXHAUSTIVE_MIN_EVENT_DURATION, LARGE_OBJECT_HEIGHT_FRACTION, MinEventDuration
from vadscan.media.demuxer import TimedPacket
from vadscan.media.frames import Decoder, Frame
from vadscan.vision.optical_flow import MOTION_GAP_S

BLOCK_PIXELS = 256  # area of a 16 x 16 macroblock
# Of the squared frame height, for an object that is a third as wide as it is tall.
LARGE_OBJECT_AREA_FRACTION = LARGE_OBJECT_HEIGHT_FRACTION**2 / 3


@dataclass(frozen=True)
class SamplerConfig:
    """Origin: set by judgment, from the packet sizes of idle footage."""

    time_tolerance_s: float = 0.002  # for timestamps that were rounded to milliseconds
    max_gop_packet_count: int = 300  # A longer GOP is split, which bounds memory use.
    idle_history_gop_count: int = 8  # recent idle GOPs whose peak packet size is recorded
    max_idle_packet_size_ratio: float = 1.5  # of the idle peak; a larger packet prevents skipping
    # A packet that only repeats the previous frame has a header, and a fraction of a bit for each macroblock.
    header_bytes: int = 16  # per packet
    skipped_block_bytes: float = 0.01  # per unchanged macroblock
    min_coded_block_bytes: float = 1.0  # per macroblock with new content


CONFIG = SamplerConfig()


@dataclass(frozen=True)
class FrameSample:
    """One sample. `previous_frame` shortly precedes `frame`; a skipped sample has neither."""

    offset_s: float
    frame: Frame | None = None
    previous_frame: Frame | None = None


class ChangeGate(Protocol):
    @property
    def is_idle(self) -> bool: ...

    def has_changed(self, frame: Frame) -> bool: ...


def iter_gops(packets: Iterable[TimedPacket]) -> Iterator[tuple[list[TimedPacket], TimedPacket | None]]:
    """Yield each GOP, split at `max_gop_packet_count` packets, with the packet that follows it (None at the end)."""
    gop: list[TimedPacket] = []
    for timed_packet in packets:
        if gop and (timed_packet.packet.is_keyframe or len(gop) == CONFIG.max_gop_packet_count):
            yield gop, timed_packet
            gop = []
        gop.append(timed_packet)
    if gop:
        yield gop, None


def _compute_max_empty_packet_bytes(frame: Frame, min_packet_bytes: int) -> float:
    """Return the largest packet size that cannot encode a large object.

    Return 0 unless `min_packet_bytes`, the size of the smallest nearby packet, is that of a repeated frame.
    """
    width, height = frame.av_frame.width, frame.av_frame.height
    if min_packet_bytes > CONFIG.header_bytes + CONFIG.skipped_block_bytes * width * height / BLOCK_PIXELS:
        return 0.0
    return (
        min_packet_bytes
        + CONFIG.min_coded_block_bytes * LARGE_OBJECT_AREA_FRACTION * min(width, height) ** 2 / BLOCK_PIXELS
    )


class Sampler:
    """Samples consecutive files of one camera, and carries their idle packet statistics from file to file."""

    def __init__(self, period_s: float, min_event_duration: MinEventDuration, change_gate: ChangeGate) -> None:
        self._period_s, self._min_event_duration, self._change_gate = period_s, min_event_duration, change_gate
        self._idle_peak_sizes: deque[int] = deque(maxlen=CONFIG.idle_history_gop_count)
        self._intra_keyframe_count = 0.0
        self._is_after_skip = False

    def iter_samples(
        self,
        packets: Iterable[TimedPacket],
        decoder: Decoder,
        frame_duration_s: float,
        is_last_file: bool,
        start_s: float = 0.0,
    ) -> Iterator[FrameSample]:
        """Yield the samples of one file from `start_s`.

        Unless `is_last_file`, the file's end may be skipped, since the next file's first frame is compared instead.
        """
        self._next_sample_s: float | None = None
        self._last_compared_s = self._last_sample_s = -math.inf
        self._previous_frame: Frame | None = None
        self._latest_frame: Frame | None = None
        self._keyframe_s: float | None = None
        self._frame_duration_s = frame_duration_s
        restart_s = -math.inf
        for gop, next_packet in iter_gops(packets):
            if self._next_sample_s is None:
                restart_s = max(0.0, gop[0].offset_s) if gop[0].packet_index else -math.inf
                self._next_sample_s = self._compute_next_sample_time(
                    max(start_s, gop[0].offset_s) - CONFIG.time_tolerance_s
                )
            end_s = (
                next_packet.offset_s
                if next_packet
                else max(timed_packet.offset_s for timed_packet in gop) + frame_duration_s
            )
            may_skip = (
                next_packet.packet.is_keyframe if next_packet else not is_last_file
            ) and self._min_event_duration != EXHAUSTIVE_MIN_EVENT_DURATION
            if gop[0].packet.is_keyframe and not gop[0].packet.is_discard and self._keyframe_s is None:
                self._keyframe_s = gop[0].offset_s
            packet_sizes = [timed_packet.packet.size for timed_packet in gop]
            is_skipped, is_gop_idle = False, True
            for index, timed_packet in enumerate(gop):
                if may_skip and self._latest_frame and self._intra_keyframe_count >= 2:
                    if self._can_skip_packets(gop[index:], packet_sizes[index:], self._latest_frame, end_s):
                        yield from self._sample_if_changed(self._latest_frame)
                        self._is_after_skip = is_skipped = self._change_gate.is_idle
                    # The frames between a GOP's last sample and the next keyframe are not needed either.
                    is_fully_sampled = end_s <= min(
                        self._next_sample_s - MOTION_GAP_S,
                        self._last_sample_s + self._min_event_duration.large_object_s,
                    )
                    if is_skipped := is_skipped or (
                        is_fully_sampled and next_packet is not None and not self._change_gate.is_idle
                    ):
                        break
                if timed_packet.offset_s < restart_s:
                    continue  # It references frames before the keyframe at which decoding started.
                for frame in decoder.decode_packet(timed_packet):
                    yield from self._process_frame(frame)
                is_gop_idle = is_gop_idle and self._change_gate.is_idle
            if is_skipped or next_packet is None:
                was_idle, self._is_after_skip = is_skipped and self._is_after_skip, False
                for frame in decoder.drain_frames():
                    yield from self._process_frame(frame)
                self._is_after_skip = was_idle
            if is_skipped:
                yield from self._iter_skipped_samples(end_s)
                restart_s = end_s
            if is_gop_idle and not (is_skipped and index == 0):
                self._idle_peak_sizes.append(max(packet_sizes[1:], default=0))
        if self._last_sample_s == -math.inf and self._latest_frame:
            yield FrameSample(self._latest_frame.offset_s, self._latest_frame)

    def _can_skip_packets(
        self, packets: list[TimedPacket], packet_sizes: list[int], latest_frame: Frame, end_s: float
    ) -> bool:
        """Return whether `packets`, the rest of a GOP, need no decoding, provided `latest_frame` is unchanged."""
        gap_s, (large_object_s, any_object_s) = (
            end_s - latest_frame.offset_s - CONFIG.time_tolerance_s,
            self._min_event_duration,
        )
        if gap_s > any_object_s or not (self._idle_peak_sizes and self._change_gate.is_idle):
            return False
        if max(packet_sizes[packets[0].packet.is_keyframe :], default=0) > CONFIG.max_idle_packet_size_ratio * max(
            self._idle_peak_sizes
        ):
            return False
        if gap_s <= large_object_s:
            return True
        # A large object that appears after `cutoff_s` is still visible at the next keyframe.
        max_bytes, cutoff_s = (
            _compute_max_empty_packet_bytes(latest_frame, min(packet_sizes)),
            end_s - large_object_s + CONFIG.time_tolerance_s,
        )
        return (
            packet_sizes[0] <= max_bytes
            and max(
                packet_sizes[
                    : 1
                    + max(
                        (index for index, timed_packet in enumerate(packets) if timed_packet.offset_s <= cutoff_s),
                        default=0,
                    )
                ]
            )
            <= max_bytes
        )

    def _process_frame(self, frame: Frame) -> Iterator[FrameSample]:
        assert self._next_sample_s is not None
        if self._keyframe_s is not None and frame.offset_s >= self._keyframe_s - CONFIG.time_tolerance_s:
            # With intra refresh, only the first keyframe is an I-frame, from which decoding can restart.
            self._intra_keyframe_count += 1 if frame.av_frame.pict_type == PictureType.I else -math.inf
            self._keyframe_s = None
        if self._latest_frame and frame.offset_s <= self._latest_frame.offset_s:
            return
        self._latest_frame, is_after_skip, self._is_after_skip = frame, self._is_after_skip, False
        if frame.offset_s >= self._next_sample_s - CONFIG.time_tolerance_s:
            self._next_sample_s = self._compute_next_sample_time(frame.offset_s + CONFIG.time_tolerance_s)
            self._last_compared_s = self._last_sample_s = frame.offset_s
            yield FrameSample(frame.offset_s, frame, self._previous_frame)
            self._previous_frame = None
        elif is_after_skip:
            yield from self._sample_if_changed(frame)
        if (
            self._previous_frame is None
            or frame.offset_s < self._next_sample_s - MOTION_GAP_S + self._frame_duration_s - CONFIG.time_tolerance_s
        ):
            self._previous_frame = frame

    def _sample_if_changed(self, frame: Frame) -> Iterator[FrameSample]:
        """Yield `frame`, which lies between scheduled samples, as an extra sample if it has changed."""
        if frame.offset_s > self._last_compared_s:
            self._last_compared_s = frame.offset_s
            if self._change_gate.has_changed(frame):
                self._last_sample_s = frame.offset_s
                previous_frame = (
                    self._previous_frame
                    if self._previous_frame and self._previous_frame.offset_s < frame.offset_s
                    else None
                )
                yield FrameSample(frame.offset_s, frame, previous_frame)

    def _iter_skipped_samples(self, end_s: float) -> Iterator[FrameSample]:
        """Yield a sample without a frame for each scheduled time before `end_s`."""
        assert self._next_sample_s is not None
        while self._next_sample_s < end_s - CONFIG.time_tolerance_s:
            self._last_sample_s = self._next_sample_s
            yield FrameSample(self._next_sample_s)
            self._next_sample_s += self._period_s
        self._previous_frame = None

    def _compute_next_sample_time(self, after_s: float) -> float:
        """Return the first sample time after `after_s`.

        Samples are centered in their periods, so that the first one has a previous frame too.
        """
        return (math.floor(after_s / self._period_s - 0.5) + 1.5) * self._period_s

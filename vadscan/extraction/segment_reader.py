"""Reading of one job segment, with damage reporting. A file is read once for all feature sets."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from vadscan.core.clock import Discontinuity
from vadscan.core.feature_set import AUDIO_FEATURES
from vadscan.core.features import FeatureSegment
from vadscan.extraction.jobs import ExtractionResult, JobSegment
from vadscan.media.checksums import PacketChecksummer, check_unchanged
from vadscan.media.demuxer import Demuxer, TimedPacket
from vadscan.media.frames import Decoder
from vadscan.media.loudness import LoudnessMeter
from vadscan.media.remuxer import skip_to_keyframe
from vadscan.utils.errors import UnreadableVideoError
from vadscan.utils.formatting import format_offset

MAX_SHORTFALL_S = 0.5  # a file that ends this much before its declared duration is not yet truncated

PacketConsumer = Callable[[Demuxer, Iterator[TimedPacket]], Decoder]


class SegmentReading(NamedTuple):
    result: ExtractionResult  # without the features of frames
    continuous_intervals: list[tuple[float, float]]  # (start, end) offsets in seconds, between discontinuities


def drain_packets(demuxer: Demuxer, packets: Iterator[TimedPacket]) -> Decoder:
    """Consume `packets` without decoding them."""
    deque(packets, maxlen=0)
    return Decoder(demuxer)


def read_segment(
    segment: JobSegment, consume_packets: PacketConsumer, has_samples: Callable[[], bool] = lambda: False
) -> SegmentReading:
    """Pass the packets of `segment` to `consume_packets`, and return its coverage, checksum and audio features.

    After a read error, the footage before it counts as covered only if `has_samples` returns True.
    """
    reader, needs_retry = _PacketReader(segment), False
    try:
        with Demuxer.from_segment(segment.file_segment) as demuxer:
            packets = reader.iter_packets(demuxer)
            decoder = consume_packets(
                demuxer, skip_to_keyframe(packets, segment.resume_offset_s) if segment.resume_offset_s else packets
            )
            end_s = segment.stop.offset_s if segment.stop else demuxer.end_s
            covered_s = max(0.0, end_s - segment.start_s - decoder.lost_s - demuxer.lost_s)
            problem = _describe_problem(segment, end_s, bool(reader.discontinuities), demuxer, decoder)
    except UnreadableVideoError as error:
        problem, needs_retry, end_s = str(error), error.is_transient, reader.end_s
        covered_s = end_s - segment.start_s if has_samples() else 0.0
    try:
        check_unchanged(segment.path, segment.content)
    except UnreadableVideoError as error:
        return SegmentReading(ExtractionResult(segment, problem=str(error), needs_retry=True), [])
    features = {}
    if segment.needs_audio and covered_s:
        features[AUDIO_FEATURES] = [FeatureSegment(segment.start_s, end_s, reader.loudness_meter.compute_loudness())]
    result = ExtractionResult(
        segment,
        features,
        covered_s,
        problem,
        needs_retry,
        checksum=reader.checksummer.get_checksum(),
        discontinuities=tuple(reader.discontinuities),
    )
    jumps_s = (jump.offset_s for jump in result.discontinuities if jump.offset_s > segment.start_s)
    return SegmentReading(result, list(itertools.pairwise([segment.start_s, *jumps_s, end_s])) if covered_s else [])


class _PacketReader:
    """Yields a segment's video packets, and accumulates their checksum and the loudness of the audio between them."""

    def __init__(self, segment: JobSegment) -> None:
        self._segment, self.end_s = segment, segment.start_s
        self.discontinuities: list[Discontinuity] = []
        self.checksummer = PacketChecksummer(segment.start)
        self.loudness_meter = LoudnessMeter(segment.resume_offset_s)

    def iter_packets(self, demuxer: Demuxer) -> Iterator[TimedPacket]:
        segment, loudness_meter, timed_packet = self._segment, self.loudness_meter, None
        audio_packets = loudness_meter.pending_packets if segment.needs_audio else None
        for timed_packet in demuxer.iter_packets(segment.start, audio_packets):
            self.discontinuities = demuxer.discontinuities
            if segment.stop and timed_packet.packet_index >= segment.stop.packet_index:
                break
            if loudness_meter.pending_packets:
                loudness_meter.add_packets(timed_packet)
            self.checksummer.add_packet(timed_packet.packet)
            self.end_s = max(self.end_s, demuxer.end_s)
            yield timed_packet
        if timed_packet:
            loudness_meter.add_packets(timed_packet)


def _describe_problem(
    segment: JobSegment, end_s: float, has_discontinuity: bool, demuxer: Demuxer, decoder: Decoder
) -> str | None:
    declared_s = demuxer.declared_duration_s if not segment.stop and not has_discontinuity else None
    shortfall_s = (declared_s or 0.0) - end_s - (segment.start.shift_s if segment.start else 0.0)
    if shortfall_s > max(MAX_SHORTFALL_S, 3 * demuxer.frame_duration_s):
        return f"cut off at {format_offset(end_s)}: the last {shortfall_s:.1f} s are lost"
    if demuxer.damaged_intervals:
        lost_s = decoder.lost_s + sum(duration_s for _, duration_s in demuxer.damaged_intervals)
        return f"damaged at {format_offset(demuxer.damaged_intervals[0][0])}: {lost_s:.1f} s could not be read"
    if decoder.first_damage_s is not None:
        return f"damaged at {format_offset(decoder.first_damage_s)}: {decoder.lost_s:.1f} s could not be decoded"
    if demuxer.error and declared_s is None:
        return f"damaged at {format_offset(end_s)}: nothing after it could be read ({demuxer.error})"
    return None

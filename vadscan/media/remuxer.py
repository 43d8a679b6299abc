"""Stream copy of file segments without re-encoding, and extraction of single frames."""

import heapq
import io
import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from vadscan.core.file_segment import FileSegment
from vadscan.media.demuxer import OFFSET_TOLERANCE_S, TICKS_PER_S, TIME_BASE, Demuxer, TimedPacket, check_memory
from vadscan.media.frames import REORDER_DEPTH, Decoder, Frame
from vadscan.utils.errors import UnreadableVideoError, VadscanError

BROWSER_PROFILES = {"Baseline", "Constrained Baseline", "Main", "High"}
MAX_BROWSER_PIXELS = 2560 * 1440  # largest frame area that is given to a browser without re-encoding
MAX_LEAD_S = 5.0  # by which a playable copy may start before its segment
PROGRESSIVE_FIELD_ORDERS = (0, 1)  # FFmpeg's field orders "unknown" and "progressive"
MAX_DECODED_GAP_S = 10.0  # between requested frames; a longer gap is skipped by reopening the file
MAX_AUDIO_LAG_S = 5.0  # maximum interleaving distance between audio and video packets in a file


def skip_to_keyframe(packets: Iterator[TimedPacket], start_s: float) -> Iterator[TimedPacket]:
    """Return `packets` from the last keyframe at or before `start_s`."""
    buffered: list[TimedPacket] = []
    for timed_packet in packets:
        if timed_packet.offset_s > start_s + 1e-3:
            return itertools.chain(buffered, [timed_packet], packets)
        if timed_packet.packet.is_keyframe:
            buffered = []
        buffered.append(timed_packet)
    return iter(buffered)


def iter_segment_packets(demuxer: Demuxer, segment: FileSegment, with_audio: bool = False) -> Iterator[TimedPacket]:
    """Yield the packets of `segment` from the keyframe before its start, including audio if `with_audio`."""
    audio_packets: list[av.Packet] = []
    buffered: list[TimedPacket] = []
    has_started = has_ended = False
    # Audio packets may be stored before the video packets of the same time.
    indexed_seek_point = (
        demuxer.is_indexed
        and segment.is_continuous
        and demuxer.find_seek_point(segment.start_s - MAX_AUDIO_LAG_S * with_audio)
    )
    for timed_packet in demuxer.iter_packets(
        indexed_seek_point or segment.seek_point, audio_packets if with_audio else None
    ):
        if not has_started and timed_packet.packet.is_keyframe and timed_packet.offset_s <= segment.start_s + 1e-3:
            buffered = [
                other for other in buffered if other.media_type == "audio" and other.offset_s >= timed_packet.offset_s
            ]
        # Stop by DTS, since frames of the segment may be stored after a frame that is displayed later.
        has_ended = has_ended or (timed_packet.packet.dts or 0) / TICKS_PER_S >= segment.end_s - OFFSET_TOLERANCE_S
        if not has_ended:
            buffered.append(timed_packet)
        for packet in audio_packets:
            offset_s = float((packet.pts or 0) * packet.time_base) - timed_packet.origin_s
            if packet.pts is not None and offset_s < segment.end_s:
                buffered.append(timed_packet._replace(packet=packet, offset_s=offset_s, media_type="audio"))
        audio_packets.clear()
        has_started = has_started or timed_packet.offset_s > segment.start_s
        if has_started:
            yield from buffered
            buffered = []
        if has_ended and (not with_audio or timed_packet.offset_s > segment.end_s + MAX_AUDIO_LAG_S):
            return
    yield from buffered


def _get_codec_parameters(demuxer: Demuxer) -> tuple:
    video_context, audio_streams = demuxer.stream.codec_context, demuxer.container.streams.audio[:1]
    audio_parameters = [
        (context.name, context.sample_rate, context.channels)
        for stream in audio_streams
        if (context := stream.codec_context)
    ]
    return video_context.name, video_context.width, video_context.height, video_context.extradata, audio_parameters


def read_codec_parameters(segment: FileSegment) -> tuple:
    """Return the video and audio codec parameters. Only segments with equal ones can be remuxed into one file."""
    with Demuxer.from_segment(segment) as demuxer:
        return _get_codec_parameters(demuxer)


def select_extension(segment: FileSegment) -> str:
    """Return the extension of a container format that supports the file's codecs. G.711 audio needs QuickTime."""
    video_codec, *_, audio_parameters = read_codec_parameters(segment)
    for extension, format_name in (("mkv", "matroska"), ("mov", "mov")):
        with av.open(io.BytesIO(), "w", format=format_name) as container:
            if {video_codec, *(codec for codec, *_ in audio_parameters)} <= container.supported_codecs:
                return extension
    return "nut"


def is_remux_playable(segments: Sequence[FileSegment]) -> bool:
    """Return whether a stream copy of `segments` plays in any browser and starts at most MAX_LEAD_S early."""
    first_segment, *other_segments = segments
    with Demuxer.from_segment(first_segment) as demuxer:
        context, audio_streams = demuxer.stream.codec_context, demuxer.container.streams.audio[:1]
        return (
            demuxer.is_indexed
            and all(stream.codec_context and stream.codec_context.name == "aac" for stream in audio_streams)
            and (context.name, context.profile in BROWSER_PROFILES) == ("h264", True)
            and context.field_order in PROGRESSIVE_FIELD_ORDERS
            and context.width * context.height <= MAX_BROWSER_PIXELS
            and all(read_codec_parameters(segment) == _get_codec_parameters(demuxer) for segment in other_segments)
            and all(
                first_segment.start_s - timed_packet.offset_s <= MAX_LEAD_S
                for timed_packet in itertools.islice(iter_segment_packets(demuxer, first_segment), 1)
            )
        )


@contextmanager
def open_output_container(output_path: Path, **options: str) -> Iterator[OutputContainer]:
    """Open `output_path` for muxing. Rejected packets raise UnreadableVideoError; I/O errors raise OSError."""
    try:
        with av.open(str(output_path.absolute()), "w", options=options) as output:
            yield output
    except av.FFmpegError as error:
        check_memory(error)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(output_path.parent)) from error
        raise UnreadableVideoError(str(error.strerror)) from error


def remux_segments(segments: Sequence[FileSegment], output_path: Path, *, with_audio: bool) -> float:
    """Stream-copy `segments` into `output_path`. Return how many seconds early the copy starts, at a keyframe."""
    lead_s, written_s, pts_heap = None, 0.0, list[int]()
    last_dts = {"video": -(2**62), "audio": -1}
    with open_output_container(output_path) as output:
        for segment in segments:
            with Demuxer.from_segment(segment) as demuxer:
                if not output.streams:
                    audio_streams = [
                        stream for stream in demuxer.container.streams.audio[:1] if with_audio and stream.codec_context
                    ]
                    streams = {
                        stream.type: _add_stream_from_template(output, stream)
                        for stream in (demuxer.stream, *audio_streams)
                    }
                origin_s = None
                for timed_packet in iter_segment_packets(demuxer, segment, with_audio):
                    packet, media_type = timed_packet.packet, timed_packet.media_type
                    if media_type == "video" and origin_s is None:
                        # An MPEG-4 keyframe may be packed with a leading frame, so all leading frames are copied.
                        has_leading_frames = demuxer.stream.codec_context.name == "mpeg4"
                        first_s = (packet.dts or 0) / TICKS_PER_S if has_leading_frames else timed_packet.offset_s
                        origin_s = first_s - written_s
                        lead_s = segment.start_s - first_s if lead_s is None else lead_s
                    # Frames displayed before the first keyframe reference frames that are not copied.
                    if (
                        origin_s is None
                        or media_type not in streams
                        or timed_packet.offset_s < first_s - 1 / TICKS_PER_S
                    ):
                        continue
                    pts = dts = round((timed_packet.offset_s - origin_s) * TICKS_PER_S)
                    if media_type == "video":  # Many containers store no DTS, so derive it.
                        frame_ticks = round(demuxer.frame_duration_s * TICKS_PER_S)
                        pts_heap = pts_heap or [pts - frame_ticks * delay for delay in range(REORDER_DEPTH, 0, -1)]
                        dts = max(heapq.heappushpop(pts_heap, pts), last_dts[media_type] + 1)
                        written_s = max(written_s, (pts + frame_ticks) / TICKS_PER_S)
                    if dts > last_dts[media_type]:
                        packet.duration = round((packet.duration or 0) * packet.time_base * TICKS_PER_S)
                        packet.pts, packet.dts, packet.time_base = max(pts, dts), dts, TIME_BASE
                        packet.stream, last_dts[media_type] = streams[media_type], dts
                        output.mux(packet)
    if lead_s is None:
        raise UnreadableVideoError("the file no longer contains this segment")
    return lead_s


def _add_stream_from_template(output: OutputContainer, template: av.stream.Stream) -> av.stream.Stream:
    stream = output.add_stream_from_template(template, opaque=True)
    stream.time_base = TIME_BASE
    return stream


def read_image(segment: FileSegment, max_short_side: int) -> np.ndarray:
    """Return the first frame of `segment` as RGB for display, shape (height, width, 3)."""
    return next(iter_frames_at(segment, [segment.start_s])).to_display_rgb(max_short_side)


def iter_frames_at(segment: FileSegment, offsets_s: Sequence[float], *, fast: bool = False) -> Generator[Frame]:
    """Yield the first frame at or after each of the ascending `offsets_s`, or the last frame if there is none.

    Gaps longer than MAX_DECODED_GAP_S are not decoded.
    """
    for group_offsets_s in np.split(offsets_s, np.flatnonzero(np.diff(offsets_s) > MAX_DECODED_GAP_S) + 1):
        with Demuxer.from_segment(segment) as demuxer:
            subsegment = replace(segment, start_s=float(group_offsets_s[0]), end_s=float(group_offsets_s[-1]) + 0.5)
            pending_offsets_s = group_offsets_s.tolist()
            frame = None
            for frame in Decoder(demuxer, fast=fast).iter_frames(iter_segment_packets(demuxer, subsegment)):
                while pending_offsets_s and frame.offset_s >= pending_offsets_s[0] - OFFSET_TOLERANCE_S:
                    pending_offsets_s.pop(0)
                    yield frame
                if not pending_offsets_s:
                    break
        if frame is None:
            raise UnreadableVideoError(f"no frame at {pending_offsets_s[0]:g} s could be decoded")
        yield from [frame] * len(pending_offsets_s)


def decode_jpeg(jpeg_bytes: bytes) -> np.ndarray:
    """Decode the output of `encode_jpeg` to RGB, shape (height, width, 3)."""
    rgb = cv2.imdecode(np.frombuffer(jpeg_bytes, np.uint8), cv2.IMREAD_COLOR_RGB)
    if rgb is None:
        raise VadscanError("an image in the database is damaged: scan into a new --out directory")
    return rgb


def encode_jpeg(rgb: np.ndarray, quality: int = 85) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()

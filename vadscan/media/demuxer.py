"""Demuxing of one local file, with packet timestamps mapped to a continuous timeline of recorded footage."""

import io
import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import av.format
import av.stream
import numpy as np

from vadscan.core.clock import Discontinuity
from vadscan.core.content_signature import SeekPoint
from vadscan.core.file_segment import FileSegment
from vadscan.media import fragments
from vadscan.media.reordering import MAX_REORDERED_FRAMES, iter_reorder_groups
from vadscan.utils.errors import NotVideoError, UnreadableVideoError
from vadscan.workers.processes import send_heartbeat

MAX_PIXELS = 8192 * 4608  # largest supported frame area
TICKS_PER_S = 90_000  # resolution of the rewritten timestamps
TIME_BASE = Fraction(1, TICKS_PER_S)
MAX_STEP_S = 10.0  # A longer interval between frames is a discontinuity.
MAX_INDEXED_STEP_S = 60.0  # the same for indexed containers, in which long frames may be intentional
DAMAGE_LAG_PACKETS = 5  # Corruption shows in the timestamps within this many packets.
MAX_PLACEHOLDER_BYTES = 8  # An empty frame that follows a packed MPEG-4 keyframe is marked as a keyframe too.
MIN_FRAME_INTERVAL_S = 0.001  # Matroska's timestamp resolution
OFFSET_TOLERANCE_S = 0.002  # A frame this much before an offset counts as at that offset, since timestamps are rounded.
MAX_SEEK_SLACK_PACKETS = 2000  # packets searched for the target after a seek
OPEN_OPTIONS = {
    "protocol_whitelist": "none",  # Prevents a playlist from opening another file or a URL.
    "max_pixels": str(MAX_PIXELS),
    "skip_frame": "all",  # Stream probing would otherwise decode a frame and discard it.
}


def check_memory(error: Exception) -> None:
    """Raise MemoryError if `error` is one and memory is really exhausted.

    FFmpeg also reports a failed allocation when corrupt data makes it request an invalid size.
    """
    if isinstance(error, MemoryError):
        np.empty(4 * MAX_PIXELS, np.uint8)


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert FFmpeg and OS errors to UnreadableVideoError.

    Wrap only calls that read or decode footage, since errors of other calls are not caused by the file.
    """
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        check_memory(error)
        raise UnreadableVideoError(
            error.strerror or str(error), is_transient=not isinstance(error, av.FFmpegError)
        ) from error


def count_pixels(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


class TimedPacket(NamedTuple):
    packet: av.Packet
    packet_index: int
    offset_s: float
    stored_pts: int | None
    origin_s: float  # container time at offset 0; it changes at a discontinuity
    shift_s: float  # sum of the timestamp jumps since the start of the file
    media_type: str = "video"

    def to_seek_point(self) -> SeekPoint:
        packet = self.packet
        return SeekPoint(
            self.packet_index, self.offset_s, self.stored_pts, packet.pos, packet.size, self.origin_s, self.shift_s
        )


class Demuxer:
    """Reads the packets of a video file. The format is probed from content, since recorders' extensions mislead."""

    def __init__(self, path: Path, track_index: int = 0) -> None:
        """Open `path`. Track 0 is the video stream with the largest frames; the others follow in stored order."""
        self.path, self.track = path, track_index
        self.damaged_intervals: list[tuple[float, float]] = []  # (offset, duration) in seconds, as read so far
        self.lost_s = 0.0  # the part of the damaged duration that the offsets include
        self._damage_countdown = 0  # packets left in which corruption may show in the timestamps
        self._has_resumed = False
        self.end_s = 0.0
        self.discontinuities: list[Discontinuity] = []  # as read so far
        self.error: str | None = None
        self._resources = ExitStack()
        try:
            self._open_container()
        except BaseException:
            self._resources.close()
            raise
        flags = av.format.Flags(self.container.format.flags)
        self.has_estimated_timestamps = av.format.Flags.no_timestamps in flags
        self.is_indexed = not (self.has_estimated_timestamps or av.format.Flags.ts_discont in flags)
        frame_rate = (
            self.stream.guessed_rate
            if self.has_estimated_timestamps
            else self.stream.average_rate or self.stream.guessed_rate
        )
        # FFmpeg guesses 25 fps for raw streams with these frame rates.
        if self.has_estimated_timestamps and 100 < (self.stream.codec_context.framerate or 0) <= 240:
            frame_rate = self.stream.codec_context.framerate
        self.frame_duration_s = float(1 / frame_rate) if frame_rate and 1 / 600 < frame_rate < 1000 else 1 / 25
        self._tick_s = float(self.stream.time_base or TIME_BASE)
        self._is_mpeg4 = self.stream.codec_context.name == "mpeg4"

    @classmethod
    def from_segment(cls, segment: FileSegment) -> Demuxer:
        return cls(segment.path, segment.track_index)

    @translate_read_errors()
    def _open_container(self) -> None:
        file = self._resources.enter_context(self.path.open("rb", buffering=0))
        if not (header := file.read(8)):
            raise NotVideoError("the file is empty")
        file.seek(0)
        self._is_fragment = header[4:] in fragments.FRAGMENT_BOX_TYPES
        anonymous_file = (
            fragments.read_with_init_segment(self.path)
            if self._is_fragment
            else io.FileIO(file.fileno(), closefd=False)
        )
        self._file = self._resources.enter_context(anonymous_file)
        try:
            self.container = av.open(anonymous_file, "r", options=OPEN_OPTIONS)
        except av.FFmpegError as error:
            check_memory(error)
            if header[4:] == b"ftyp":
                raise UnreadableVideoError("an MP4 without its index: the recording was not finished") from None
            raise NotVideoError("not a video format that FFmpeg knows, or a playlist") from None
        self._resources.enter_context(self.container)
        cover_art = av.stream.Disposition.attached_pic
        streams = [
            stream
            for stream in self.container.streams.video
            if stream.codec_context and not stream.disposition & cover_art
        ]
        if not streams:
            if any(not stream.codec_context for stream in self.container.streams.video):
                raise UnreadableVideoError("its video is in a codec that FFmpeg cannot decode")
            raise NotVideoError("it holds no video")
        largest_stream = max(streams, key=count_pixels)
        tracks = [
            largest_stream,
            *(
                stream
                for stream in streams
                if stream is not largest_stream and stream.frames != 1 and count_pixels(stream)
            ),
        ]
        if self.track >= len(tracks):
            raise UnreadableVideoError(f"it no longer has a video track {self.track + 1}")
        self.stream, self.track_count = tracks[self.track], len(tracks)
        if count_pixels(self.stream) > MAX_PIXELS:
            size = f"{self.stream.codec_context.width}x{self.stream.codec_context.height}"
            raise UnreadableVideoError(f"{size} is over the limit of 8192x4608 pixels")

    def __enter__(self) -> Demuxer:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def is_header_only(self) -> bool:
        """For a file without packets, whether it is the initialization segment of a fragmented MP4."""
        return "init" in self.path.name.lower() and "mp4" in self.container.format.name

    @property
    def declared_duration_s(self) -> float | None:
        """The duration in the container's header, or None if the format stores none."""
        if not self.is_indexed or self._is_fragment:
            return None
        if self.stream.duration:
            return self.stream.duration * self._tick_s
        with suppress(KeyError, ValueError):  # Matroska
            hours, minutes, seconds = map(float, self.stream.metadata["DURATION"].split(":"))
            return hours * 3600 + minutes * 60 + seconds - (self.stream.start_time or 0) * self._tick_s
        is_single_stream = len(self.container.streams) == 1
        return self.container.duration / av.time_base if is_single_stream and self.container.duration else None

    def iter_packets(
        self, start: SeekPoint | None = None, audio_packets: list[av.Packet] | None = None
    ) -> Iterator[TimedPacket]:
        """Yield the video packets from `start`, with timestamps in TIME_BASE.

        Packets come in stored order. Each gets its frame's display time as `pts`, distinct and in display order
        whatever the container stores, and as `dts` a time before which no packet from there on is displayed. Packets of
        the first audio stream are appended to `audio_packets`.
        """
        origin_s, shift_s = (start.origin_s, start.shift_s) if start else (None, 0.0)
        step_s, latest_s = self.frame_duration_s, None
        max_step_s = max(
            MAX_INDEXED_STEP_S if self.is_indexed else MAX_STEP_S, 4 * min(self.frame_duration_s, 600 * self.is_indexed)
        )
        previous_pts, previous_dts, first_index = None, None, start.packet_index if start else 0
        # Where frames share a PES packet, its one timestamp may be attached to a neighboring frame.
        sparse_tolerance = MAX_REORDERED_FRAMES if self.stream.codec_context.has_b_frames else 1.5
        sparse_until_index = -1
        packets = self._resume_demuxing(start, audio_packets) if start else self._demux_packets(audio_packets)
        for group in iter_reorder_groups(packets, self.stream.codec_context):
            if latest_s is None:  # The leading frames of an open GOP are displayed before its keyframe.
                latest_s = (start.offset_s if start else 0.0) - self.frame_duration_s * (
                    1 + group.display_order.index(0)
                )
            stored_pts_values = list(map(self._get_timestamp, group.packets))
            pts_values = [stored_pts_values[index] for index in group.display_order]
            if None not in pts_values:
                pts_values.sort()  # type: ignore[call-arg]
            else:
                sparse_until_index = first_index + MAX_REORDERED_FRAMES
            dts = group.packets[0].dts
            is_dts_rewound = dts is not None and previous_dts is not None and dts < previous_dts
            previous_dts, timed_packets, earliest_s = dts, {}, math.inf
            for index, pts in zip(group.display_order, pts_values, strict=True):
                packet, expected_s = group.packets[index], latest_s + step_s
                if pts is None or pts == previous_pts:
                    offset_s = expected_s
                else:
                    if origin_s is None:  # An edit list marks the packets before the start as discarded.
                        first_pts = self.stream.start_time or 0 if packet.is_discard else pts
                        origin_s = first_pts * self._tick_s - expected_s
                    offset_s = pts * self._tick_s - origin_s
                    max_backward_step_s = 1.0 if is_dts_rewound else max(2.0, MAX_REORDERED_FRAMES * step_s)
                    is_discontinuity = (
                        not packet.is_discard and not -max_backward_step_s < offset_s - latest_s < max_step_s
                    )
                    if self._damage_countdown or (packet.is_corrupt and not self.is_indexed):
                        self._record_damage(expected_s, offset_s, is_discontinuity)
                    if is_discontinuity:
                        jump_s = offset_s - expected_s
                        origin_s, shift_s, offset_s = origin_s + jump_s, shift_s + jump_s, offset_s - jump_s
                        self.discontinuities.append(Discontinuity(offset_s, shift_s))
                    elif first_index < sparse_until_index and abs(offset_s - expected_s) < sparse_tolerance * step_s:
                        offset_s = expected_s
                    elif group.is_order_known and previous_pts is not None and not packet.is_discard:
                        offset_s = max(offset_s, latest_s + MIN_FRAME_INTERVAL_S)
                previous_pts = previous_pts if pts is None else pts
                if packet.duration and not self.has_estimated_timestamps:
                    step_s = min(packet.duration * self._tick_s, 2 * self.frame_duration_s, MAX_STEP_S)
                delay_ticks = 0 if group.is_order_known or pts is None or dts is None else pts - dts
                earliest_s = min(earliest_s, offset_s - delay_ticks * self._tick_s)
                packet.pts, packet.dts = round(offset_s * TICKS_PER_S), round(earliest_s * TICKS_PER_S)
                packet.duration, packet.time_base = round(step_s * TICKS_PER_S), TIME_BASE
                latest_s = max(latest_s, offset_s)
                timed_packets[index] = TimedPacket(
                    packet, first_index + index, offset_s, stored_pts_values[index], origin_s or 0.0, shift_s
                )
            self.end_s, first_index = latest_s + max(step_s, 2 * OFFSET_TOLERANCE_S), first_index + len(pts_values)
            for index in range(len(pts_values)):
                yield timed_packets[index]

    def _get_timestamp(self, packet: av.Packet) -> int | None:
        if self.has_estimated_timestamps:
            return None
        # AVI stores no `pts`, and the one that FFmpeg derives for MPEG-4 is wrong if B-frames are packed.
        is_pts_derived = self._is_mpeg4 and self.container.format.name == "avi"
        return packet.dts if packet.pts is None or is_pts_derived else packet.pts

    def _record_damage(self, expected_s: float, offset_s: float, is_discontinuity: bool) -> None:
        self._damage_countdown = (self._damage_countdown or DAMAGE_LAG_PACKETS) - 1
        # A shorter gap may be frame reordering. Packets are also marked as corrupt where two recordings were
        # concatenated.
        if offset_s - expected_s > DAMAGE_LAG_PACKETS * self.frame_duration_s and (
            self._has_resumed or not is_discontinuity
        ):
            self.damaged_intervals.append((expected_s, offset_s - expected_s))
            self.lost_s += 0.0 if is_discontinuity else offset_s - expected_s

    def find_seek_point(self, offset_s: float) -> SeekPoint | None:
        """Return a keyframe at or before `offset_s` from the index. Valid only for a file without discontinuities."""
        if self.stream.codec_context.has_b_frames:  # The index may hold a keyframe's decoding time.
            offset_s -= MAX_REORDERED_FRAMES * self.frame_duration_s
        with (
            translate_read_errors(),
            suppress(av.FFmpegError, StopIteration),
            Demuxer(self.path, self.track) as demuxer,
        ):
            origin_s = next(demuxer.iter_packets()).origin_s
            demuxer.container.seek(int((origin_s + offset_s) / self._tick_s), stream=demuxer.stream)
            packet = next(demuxer._demux_packets(None))
            keyframe_s = (packet.pts or 0) * self._tick_s - origin_s
            if packet.is_keyframe and 0 < keyframe_s <= offset_s:
                return SeekPoint(0, keyframe_s, packet.pts, packet.pos, packet.size, origin_s, 0.0)
        return None

    def list_seek_points(self, first_packet: TimedPacket, interval_s: float) -> list[SeekPoint] | None:
        """Return keyframes at least `interval_s` apart from the index, without reading the packets between them.

        Return None unless the file is a complete, unfragmented MP4 without discontinuities.
        """
        entries = self.stream.index_entries
        if "mp4" not in self.container.format.name or self._is_fragment or not 1 < len(entries) == self.stream.frames:
            return None
        index_table = np.array([(entry.timestamp, entry.size, entry.pos, entry.is_keyframe) for entry in entries])
        times_s = (index_table[:, 0] - index_table[0, 0]) * self._tick_s
        steps_s = np.diff(index_table[:, 0]) * self._tick_s
        is_complete = (
            index_table[:, 1].all() and (index_table[:, 1] + index_table[:, 2]).max() <= self.path.stat().st_size
        )
        if not (is_complete and 0 < steps_s.min() <= steps_s.max() < MAX_STEP_S):
            return None
        packet_indices, seek_points = [0], []
        for packet_index in np.flatnonzero(index_table[:, 3]).tolist():
            if times_s[packet_index] >= times_s[packet_indices[-1]] + interval_s:
                packet_indices.append(packet_index)
        with translate_read_errors():
            for packet_index in packet_indices[1:]:
                self.container.seek(int(index_table[packet_index, 0]), stream=self.stream)
                candidates = itertools.islice(self._demux_packets(None), MAX_SEEK_SLACK_PACKETS)
                if (
                    packet := next(
                        (candidate for candidate in candidates if candidate.pos == index_table[packet_index, 2]), None
                    )
                ) is None or packet.pts is None:
                    return None
                offset_s = packet.pts * self._tick_s - first_packet.origin_s
                seek_points.append(
                    SeekPoint(packet_index, offset_s, packet.pts, packet.pos, packet.size, first_packet.origin_s, 0.0)
                )
        return seek_points

    def _demux_packets(self, audio_packets: list[av.Packet] | None) -> Iterator[av.Packet]:
        """Yield the video packets. In a format without an index, resume after each error that made progress."""
        max_position, is_after_damage = -1, False
        while self._file.tell() > max_position or max_position < 0:
            max_position, self.error = self._file.tell(), None
            for packet in self._demux_until_error(audio_packets):
                if is_after_damage:
                    packet.is_corrupt, is_after_damage = True, False
                yield packet
            if self.is_indexed or not self.error:
                return
            self._has_resumed = is_after_damage = True
            send_heartbeat()

    def _demux_until_error(self, audio_packets: list[av.Packet] | None) -> Iterator[av.Packet]:
        audio_streams = self.container.streams.audio[:1] if audio_packets is not None else ()
        max_position = -1
        try:
            for packet in self.container.demux(self.stream, *audio_streams):
                if packet.pos is None or packet.pos > max_position:  # Rereading earlier positions is not progress.
                    max_position = packet.pos or max_position
                    send_heartbeat()
                if packet.size and packet.stream_index == self.stream.index:
                    if self._is_mpeg4 and packet.size <= MAX_PLACEHOLDER_BYTES:
                        packet.is_keyframe = False
                    yield packet
                elif packet.size and audio_packets is not None:
                    audio_packets.append(packet)
        except (av.FFmpegError, IndexError) as error:  # IndexError: corrupt data parsed as a new stream.
            check_memory(error)
            self.error = getattr(error, "strerror", None) or "Invalid data"
        except OSError as error:
            raise UnreadableVideoError(error.strerror or str(error), is_transient=True) from error

    def _resume_demuxing(self, seek_point: SeekPoint, audio_packets: list[av.Packet] | None) -> Iterator[av.Packet]:
        """Return the video packets from `seek_point` on."""
        with suppress(av.FFmpegError, OSError):
            if self.is_indexed and seek_point.pts is not None:
                self.container.seek(seek_point.pts, stream=self.stream)
            elif seek_point.byte_position is not None:
                self.container.seek(seek_point.byte_position, unsupported_byte_offset=True)  # type: ignore[call-arg]
        packets = self._demux_packets(audio_packets)
        # The size alone may match other packets too.
        is_identifiable = seek_point.byte_position is not None or seek_point.pts is not None
        for packet in itertools.islice(packets, MAX_SEEK_SLACK_PACKETS if is_identifiable else 0):
            if (packet.pos, packet.size) == (seek_point.byte_position, seek_point.packet_size) and seek_point.pts in (
                None,
                packet.pts,
                packet.dts,
            ):
                return itertools.chain([packet], packets)
        # The seek missed, as it does in some recorders' formats. Count packets from the start instead.
        self.error = None
        self._open_container()
        return itertools.islice(self._demux_packets(audio_packets), seek_point.packet_index, None)

"""Read a video file's metadata without decoding it. Runs in a worker."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import av

from vadscan.archive.recorders import get_extension, load_recorder_config
from vadscan.core.clock import TIME_TOLERANCE_S, Discontinuity
from vadscan.core.content_signature import ContentSignature, SeekPoint
from vadscan.core.video import MediaInfo
from vadscan.media.checksums import compute_fingerprint, is_appended_to
from vadscan.media.demuxer import Demuxer, count_pixels
from vadscan.utils.errors import NotVideoError, UnreadableVideoError
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog, send_heartbeat

SEGMENT_DURATION_S = 300.0  # target interval between seek points, in seconds
HEADER_ONLY_MESSAGE = "the header of some fragments"
MIN_VALID_TIMESTAMP = datetime(2001, 1, 2, tzinfo=UTC).timestamp()  # epoch seconds; unset clocks start in 1970 or 2000


@dataclass
class ProbeResult:
    fingerprint: str | None = None
    first_packet_crc: int | None = None
    duration_s: float = 0.0
    pixel_count: int = 0
    has_audio: bool = False
    frame_duration_s: float = 0.0
    seek_points: list[SeekPoint] = field(default_factory=list)
    discontinuities: list[Discontinuity] = field(default_factory=list)
    creation_timestamp: float | None = None  # epoch seconds, from the container's tags
    wall_clock_timestamp: float | None = None  # the recorder's local time, encoded as UTC epoch seconds
    extra_tracks: list[ProbeResult] = field(default_factory=list)
    is_video: bool = True
    error_message: str | None = None
    is_retryable: bool = False

    def to_media_info(self) -> MediaInfo:
        return MediaInfo(
            expected_duration_s=self.duration_s,
            pixel_count=self.pixel_count,
            has_audio=self.has_audio,
            frame_duration_s=self.frame_duration_s,
            seek_points_json=json.dumps(self.seek_points),
            discontinuities_json=json.dumps(self.discontinuities),
            creation_timestamp=self.creation_timestamp,
            wall_clock_timestamp=self.wall_clock_timestamp,
        )


class PreviousProbe(NamedTuple):
    """The stored probe data of the last file with the same name."""

    content: ContentSignature
    seek_points: list[SeekPoint]
    discontinuities: tuple[Discontinuity, ...]


class ProbeTask(NamedTuple):
    path: Path
    size: int  # bytes at listing time; the file may have grown since
    previous: PreviousProbe | None = None


def probe_files(tasks: tuple[ProbeTask, ...]) -> list[ProbeResult]:
    with run_watchdog(WATCHDOG_TIMEOUT_S):
        return [_probe_file(*task) for task in tasks]


def _probe_file(path: Path, size: int, previous: PreviousProbe | None, track_index: int = 0) -> ProbeResult:
    result = ProbeResult()
    send_heartbeat()
    try:
        result.fingerprint = compute_fingerprint(path, size)
        with Demuxer(path, track_index) as demuxer:
            _read_metadata(demuxer, result, previous)
            result.extra_tracks = (
                [] if track_index else [_probe_file(path, size, None, index) for index in range(1, demuxer.track_count)]
            )
    except UnreadableVideoError as error:
        extension, config = get_extension(path.name), load_recorder_config()
        result.error_message = config.proprietary.get(extension, str(error))
        result.is_retryable = error.is_transient
        result.is_video = (
            extension in config.video_endings or extension in config.proprietary or not isinstance(error, NotVideoError)
        )
        result.is_video &= str(error) != HEADER_ONLY_MESSAGE
    return result


def _read_metadata(demuxer: Demuxer, result: ProbeResult, previous: PreviousProbe | None) -> None:
    container, stream = demuxer.container, demuxer.stream
    if (
        container.format.name.endswith("_pipe")
        and get_extension(demuxer.path.name) not in load_recorder_config().video_endings
    ):
        raise NotVideoError("a still image")
    result.pixel_count, result.frame_duration_s = count_pixels(stream), demuxer.frame_duration_s
    result.has_audio = not demuxer.track and any(
        audio_stream.codec_context for audio_stream in container.streams.audio[:1]
    )
    with suppress(KeyError, ValueError):
        creation_time = datetime.fromisoformat(container.metadata["creation_time"])
        creation_time = creation_time if creation_time.tzinfo else creation_time.replace(tzinfo=UTC)
        result.creation_timestamp = (
            creation_time.timestamp() if creation_time.timestamp() > MIN_VALID_TIMESTAMP else None
        )
    if container.format.name == "dhav" and (container.start_time or 0) / av.time_base > MIN_VALID_TIMESTAMP:
        result.wall_clock_timestamp = (container.start_time or 0) / av.time_base
    if first_packet := next(demuxer.iter_packets(), None):
        result.first_packet_crc = zlib.crc32(first_packet.packet)
    elif demuxer.is_header_only:
        raise NotVideoError(HEADER_ONLY_MESSAGE)
    if demuxer.declared_duration_s and demuxer.declared_duration_s < 1.5 * SEGMENT_DURATION_S:
        result.duration_s = demuxer.declared_duration_s
    elif (
        first_packet
        and demuxer.declared_duration_s
        and (seek_points := demuxer.list_seek_points(first_packet, SEGMENT_DURATION_S - 1)) is not None
    ):
        result.duration_s, result.seek_points = demuxer.declared_duration_s, seek_points
    else:
        if previous and previous.seek_points and is_appended_to(demuxer.path, previous.content):
            result.seek_points = list(previous.seek_points)
            result.discontinuities = [
                discontinuity
                for discontinuity in previous.discontinuities
                if discontinuity.offset_s <= previous.seek_points[-1].offset_s + TIME_TOLERANCE_S
            ]
        with Demuxer(demuxer.path, demuxer.track) as new_demuxer:  # Reading the index may have moved `demuxer`.
            _scan_packets(new_demuxer, result)
    if result.seek_points and result.duration_s - result.seek_points[-1].offset_s < SEGMENT_DURATION_S / 4:
        result.seek_points.pop()


def _scan_packets(demuxer: Demuxer, result: ProbeResult) -> None:
    """Find the duration and seek points of a file without a full index, resuming at the last known seek point."""
    for timed_packet in demuxer.iter_packets(result.seek_points[-1] if result.seek_points else None):
        if (
            timed_packet.packet.is_keyframe
            and timed_packet.offset_s
            >= (result.seek_points[-1].offset_s if result.seek_points else 0) + SEGMENT_DURATION_S - 1
        ):
            result.seek_points.append(timed_packet.to_seek_point())
    result.duration_s = demuxer.end_s
    result.discontinuities += demuxer.discontinuities

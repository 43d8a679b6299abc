"""The catalog record of one video in the archive."""

import functools
import json
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from vadscan.core.clock import DAY_S, TIME_TOLERANCE_S, Clock, Discontinuity, load_timezone, to_local_datetime
from vadscan.core.content_signature import Checksum, ContentSignature, FileStat, SeekPoint

PENDING = "pending"
OK = "ok"
PARTIAL = "partial"
UNREADABLE = "unreadable"
NOT_VIDEO = "not video"
PRUNED = "pruned"
DUPLICATE = "repeated"  # a secondary stream's file whose time the camera's main stream covers
UNKNOWN_CLOCK = "unknown"
CLOCK_RESET = "guessed: the camera's clock seems to have been reset"
# Guessed clock sources for which the hour is still reliable.
END_IN_NAME = "guessed: the name seems to hold the end"
MAYBE_END_IN_NAME = "guessed: the name may hold the end"


class VideoSegment(NamedTuple):
    """An interval of offsets in one video."""

    video_id: int
    start_s: float
    end_s: float

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    def contains_offset(self, video_id: int, offset_s: float) -> bool:
        """Return whether `offset_s` is in [start_s, end_s). At a discontinuity, the end is in the next segment."""
        return video_id == self.video_id and self.start_s <= offset_s + TIME_TOLERANCE_S < self.end_s


@functools.cache
def _parse_names(names_json: str) -> tuple[str, ...]:
    return tuple(json.loads(names_json))


# The sub-records of VideoRecord are tuples, and parse their JSON lists lazily, so that a large catalog loads quickly.


class FileState(NamedTuple):
    """The state of a video's file at the last listing. Computed by `archive/sync.py`."""

    is_missing: bool = False
    is_overwritten: bool = False  # A file with different footage now has this name.
    size: int = -1
    mtime_ns: int = 0
    ctime_ns: int = 0
    revision: int = 0  # incremented each time the file grows
    identity: str | None = None  # the first fingerprint, by which report pages and clips refer to the video
    fingerprint: str | None = None
    first_packet_crc: int | None = None

    @property
    def stat(self) -> FileStat:
        return FileStat(self.size, self.mtime_ns, self.ctime_ns)


class MediaInfo(NamedTuple):
    """The properties of a video's streams. Computed by `archive/probe.py`.

    A probe reads only the header of most files, so extraction adds the discontinuities that it finds.
    """

    expected_duration_s: float = 0.0
    pixel_count: int = 0
    has_audio: bool = False
    frame_duration_s: float = 0.0
    seek_points_json: str = "[]"
    discontinuities_json: str = "[]"
    creation_timestamp: float | None = None
    wall_clock_timestamp: float | None = None

    @property
    def seek_points(self) -> list[SeekPoint]:
        return [SeekPoint(*values) for values in json.loads(self.seek_points_json)]

    @property
    def discontinuities(self) -> tuple[Discontinuity, ...]:
        if self.discontinuities_json == "[]":
            return ()
        return tuple(Discontinuity(*values) for values in json.loads(self.discontinuities_json))


class CameraAssignment(NamedTuple):
    """The camera of a video. Computed by `archive/assignment.py`."""

    camera: str = ""  # the name from the settings, or else `inferred_camera`
    inferred_camera: str = ""
    camera_group: str = ""  # the camera name before it is split by scene
    camera_aliases_json: str = "[]"
    is_secondary_stream: bool = False  # a sub-stream or an export

    @property
    def camera_aliases(self) -> tuple[str, ...]:
        """Other names by which settings and options may refer to the camera."""
        return _parse_names(self.camera_aliases_json)

    @property
    def camera_names(self) -> tuple[str, ...]:
        return self.camera, self.inferred_camera, *self.camera_aliases


class StartTime(NamedTuple):
    """The start of a recording, in epoch seconds, and its source. Computed by `archive/start_times.py`."""

    timestamp: float | None = None
    source: str = UNKNOWN_CLOCK
    day_timestamp: float | None = None  # the start of the day; set if only the date is known
    timelapse_factor: float = 1.0  # real seconds per second of footage
    timezone_name: str = "UTC"  # of the time zone in which times are displayed


class ScanState(NamedTuple):
    """How much of a video has been read. Probing, deduplication, extraction and pruning each advance it."""

    status: str = PENDING
    detail: str | None = None
    is_openable: bool = True
    needs_retry: bool = False  # Opening the file failed with a transient error.
    covered_s: float = 0.0
    checksums_json: str = "[]"


@dataclass(slots=True)
class VideoRecord:
    """One recording. The record persists when its file grows or is renamed, and is never reused for other footage."""

    id: int
    name: str  # path relative to the archive, in the file system's encoding
    is_normal: bool = False  # from the directory of footage that is known to be normal
    track_index: int = 0  # Each additional video track of a file has a separate record.
    first_track_id: int | None = None  # for an additional track, the id of the first track's record
    scene: str | None = None  # the scene of the first frame; see archive/scenes.py

    file: FileState = field(default=FileState())
    media: MediaInfo = field(default=MediaInfo())
    assignment: CameraAssignment = field(default=CameraAssignment())
    start: StartTime = field(default=StartTime())
    scan: ScanState = field(default=ScanState())

    @property
    def path(self) -> str:
        """`name` as valid Unicode, which a name in a legacy encoding is not. It is unique among videos."""
        text = self.name.encode(errors=sys.getfilesystemencodeerrors()).decode(errors="backslashreplace")
        text += f" (track {self.track_index + 1})" if self.track_index else ""
        return f"{text} (overwritten, {self.id})" if self.file.is_overwritten else text

    @property
    def camera(self) -> str:
        return self.assignment.camera

    @property
    def is_missing(self) -> bool:
        return self.file.is_missing

    @property
    def content_signature(self) -> ContentSignature:
        checksums = tuple(map(Checksum.from_json, json.loads(self.scan.checksums_json)))
        return ContentSignature(self.file.stat, self.file.fingerprint, checksums, self.track_index)

    @property
    def clock(self) -> Clock | None:
        start, media = self.start, self.media
        if start.timestamp is None:
            return None
        timezone = load_timezone(start.timezone_name)
        return Clock(
            start.timestamp, timezone, media.expected_duration_s, media.discontinuities, start.timelapse_factor
        )

    def format_iso(self, offset_s: float = 0.0, timespec: str = "seconds") -> str | None:
        if clock := self.clock:
            return clock.format_iso(offset_s, timespec)
        if self.start.day_timestamp is None:
            return None
        noon = to_local_datetime(self.start.day_timestamp + DAY_S / 2, load_timezone(self.start.timezone_name))
        return noon.date().isoformat()

    def is_time_guessed(self, offset_s: float = 0.0) -> bool:
        return self.is_hour_guessed(offset_s) or self.start.source in (END_IN_NAME, MAYBE_END_IN_NAME)

    def is_hour_guessed(self, offset_s: float = 0.0) -> bool:
        """Return whether the hour at `offset_s` is uncertain.

        After a discontinuity, the time is reliable only if the stream carries the recorder's wall clock.
        """
        has_discontinuity = self.media.wall_clock_timestamp is None and any(
            discontinuity.offset_s <= offset_s + TIME_TOLERANCE_S for discontinuity in self.media.discontinuities
        )
        is_guess = self.start.source.startswith("guessed") and self.start.source not in (END_IN_NAME, MAYBE_END_IN_NAME)
        return self.start.timestamp is not None and (is_guess or has_discontinuity)


VideosById = dict[int, VideoRecord]

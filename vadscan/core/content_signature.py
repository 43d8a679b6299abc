"""Signatures that identify a file's footage independently of its name, size and modification time."""

import os
from dataclasses import dataclass
from typing import NamedTuple


class SeekPoint(NamedTuple):
    """A keyframe at which demuxing can resume."""

    packet_index: int
    offset_s: float
    pts: int | None
    byte_position: int | None
    packet_size: int
    origin_s: float
    shift_s: float


class Checksum(NamedTuple):
    """The CRC of a range of video packets. Appending to the file or rewriting its header does not change it."""

    start: SeekPoint | None
    packet_count: int
    crc: int

    @classmethod
    def from_json(cls, values: list) -> Checksum:
        return cls(values[0] and SeekPoint(*values[0]), *values[1:])


class FileStat(NamedTuple):
    """A file is assumed unchanged while these values are. Programs cannot set `ctime_ns`."""

    size: int
    mtime_ns: int
    ctime_ns: int


def to_file_stat(stat_result: os.stat_result) -> FileStat:
    return FileStat(stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns)


@dataclass(frozen=True)
class ContentSignature:
    stat: FileStat
    fingerprint: str | None  # hash of the file size and a few blocks
    checksums: tuple[Checksum, ...] = ()  # empty until the file has been read
    track_index: int = 0

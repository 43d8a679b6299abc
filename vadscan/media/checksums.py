"""Fingerprints and packet checksums, which verify that a file's content is unchanged."""

import hashlib
import itertools
import zlib
from pathlib import Path

import av
import numpy as np

from vadscan.core.content_signature import Checksum, ContentSignature, SeekPoint, to_file_stat
from vadscan.media.demuxer import Demuxer, translate_read_errors
from vadscan.utils.errors import UnreadableVideoError

FINGERPRINT_BLOCK_COUNT = 4  # evenly spaced blocks that a fingerprint hashes
FINGERPRINT_BLOCK_BYTES = 16_384  # size of each block


@translate_read_errors()
def compute_fingerprint(path: Path, size: int) -> str:
    """Hash `size` and a few blocks of the first `size` bytes. An overwrite between the blocks goes undetected."""
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for position in np.linspace(0, max(0, size - FINGERPRINT_BLOCK_BYTES), FINGERPRINT_BLOCK_COUNT):
            file.seek(int(position))
            hasher.update(file.read(min(size, FINGERPRINT_BLOCK_BYTES)))
    return hasher.hexdigest()[:24]


class PacketChecksummer:
    """A running CRC of packets. It excludes the latest packet, which a recorder may not have finished writing."""

    def __init__(self, start: SeekPoint | None) -> None:
        self._start, self._packet_count, self._crc, self._next_crc = start, -1, 0, 0

    def add_packet(self, packet: av.Packet) -> None:
        self._packet_count, self._crc, self._next_crc = (
            self._packet_count + 1,
            self._next_crc,
            zlib.crc32(packet, self._next_crc),
        )

    def get_checksum(self) -> Checksum | None:
        return Checksum(self._start, self._packet_count, self._crc) if self._packet_count > 0 else None


def is_appended_to(path: Path, signature: ContentSignature) -> bool:
    """Return whether the file is larger than in `signature` and its fingerprinted blocks are unchanged."""
    with translate_read_errors():
        size = path.stat().st_size
    return size > signature.stat.size and compute_fingerprint(path, signature.stat.size) == signature.fingerprint


def verify_content(path: Path, signature: ContentSignature, *, thorough: bool = False) -> bool:
    """Return whether the file starts with the content that `signature` describes.

    Unless `thorough`, only the last checksum is verified for a file that a recorder has appended to. Raises
    UnreadableVideoError if a transient error prevents the check.
    """
    try:
        if not signature.checksums:
            return compute_fingerprint(path, signature.stat.size) == signature.fingerprint
        checksums = signature.checksums if thorough or not is_appended_to(path, signature) else signature.checksums[-1:]
        return all(_compute_crc(path, signature.track_index, checksum) == checksum.crc for checksum in checksums)
    except UnreadableVideoError as error:
        if error.is_transient:
            raise
        return False


def _compute_crc(path: Path, track_index: int, checksum: Checksum) -> int:
    crc = 0
    with Demuxer(path, track_index) as demuxer:
        for timed_packet in itertools.islice(demuxer.iter_packets(checksum.start), checksum.packet_count):
            crc = zlib.crc32(timed_packet.packet, crc)
    return crc


def check_unchanged(path: Path, signature: ContentSignature | None) -> None:
    """Raise UnreadableVideoError if the content differs from `signature`, as when a recorder reuses a file name.

    The file is read only if its size or timestamps have changed.
    """
    with translate_read_errors():
        stat = to_file_stat(path.stat())
    if signature and stat != signature.stat and not verify_content(path, signature):
        raise UnreadableVideoError("other footage has replaced it since it was listed", is_transient=True)

"""Disk cache of converted models. Entries have a checksum, since corrupt weights can load and give wrong results."""

import functools
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from vadscan.core.content_signature import FileStat, to_file_stat
from vadscan.utils.files import write_text

log = logging.getLogger(__name__)


def _compute_checksum(files: tuple[Path, ...]) -> bytes:
    stats = tuple(to_file_stat(path.stat()) for path in files if path.exists())
    return _compute_cached_checksum(files, stats)


@functools.cache
def _compute_cached_checksum(files: tuple[Path, ...], _stats: tuple[FileStat, ...]) -> bytes:
    """Return the hexadecimal CRC-32 of the existing `files`. `_stats` serves only as part of the memoization key."""
    crc = 0
    for path in files:
        with suppress(FileNotFoundError), path.open("rb") as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
    return f"{crc:08x}".encode()


def ensure_cached(display_name: str, files: tuple[Path, ...], create_files: Callable[[], object]) -> None:
    """Call `create_files` unless `files` match the checksum from its last run. It need not write all of them."""
    checksum_path = files[0].with_suffix(".crc")

    def is_cache_valid() -> bool:
        return checksum_path.exists() and checksum_path.read_bytes() == _compute_checksum(files)

    if is_cache_valid():
        return
    checksum_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(checksum_path.with_name("converting.lock")):
        if is_cache_valid():
            return
        if checksum_path.exists():
            log.info("Converting %s again, since its cache is damaged.", display_name)
        else:
            log.info("Fetching and converting %s. This happens once.", display_name)
        for stale_path in (checksum_path, *files):
            stale_path.unlink(missing_ok=True)
        create_files()
        write_text(checksum_path, _compute_checksum(files).decode())

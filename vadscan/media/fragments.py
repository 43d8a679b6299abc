"""Fragmented MP4 media segments, which are readable only after the initialization segment with their header."""

import difflib
import functools
import io
import os
from pathlib import Path

from vadscan.utils.errors import UnreadableVideoError

# ISO BMFF boxes with which a media segment can start
FRAGMENT_BOX_TYPES = (b"styp", b"moof", b"sidx", b"emsg", b"prft")
MAX_FRAGMENT_BYTES = 1_000_000_000  # A fragment is read into memory.
MAX_HEADER_BYTES = 1_000_000  # A larger file is not an initialization segment.


@functools.lru_cache(maxsize=8)
def _list_init_segments(directory: Path, _mtime_ns: int) -> list[str]:
    """Return the names of the initialization segments in `directory`. `_mtime_ns` only invalidates the cache."""
    entries = (entry for entry in os.scandir(directory) if "init" in entry.name.lower() and entry.is_file())
    return sorted(entry.name for entry in entries if entry.stat().st_size <= MAX_HEADER_BYTES)


def read_with_init_segment(path: Path) -> io.BytesIO:
    """Return the fragment at `path`, prefixed with the initialization segment that has the most similar name."""
    if not (
        names := [
            name for name in _list_init_segments(path.parent, path.parent.stat().st_mtime_ns) if name != path.name
        ]
    ):
        raise UnreadableVideoError(
            "a fragment without its init file, which belongs in the same directory", is_transient=True
        )
    if path.stat().st_size > MAX_FRAGMENT_BYTES:
        raise UnreadableVideoError("a fragment over the limit of 1 GB: join it to its init file first")

    def measure_similarity(name: str) -> int:
        return difflib.SequenceMatcher(None, Path(name).stem, path.stem).find_longest_match().size

    return io.BytesIO(path.with_name(max(names, key=measure_similarity)).read_bytes() + path.read_bytes())

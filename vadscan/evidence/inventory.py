"""The exports that previous runs of `export --confirmed` wrote to a directory."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.core.video import VideoSegment
from vadscan.evidence.storage import compute_sha256
from vadscan.evidence.writer import MANIFEST_FILE, find_source_file
from vadscan.storage import metadata
from vadscan.utils.errors import UnreadableVideoError


@dataclass(frozen=True)
class StoredExport:
    directory: Path
    content_hash: str
    segments: list[VideoSegment]
    sources: list[tuple[str, str]]  # for each segment: the archive path and that file's SHA-256
    file_hashes: dict[str, str]  # by file name

    def is_intact(self) -> bool:
        try:
            return all(compute_sha256(self.directory / name) == sha256 for name, sha256 in self.file_hashes.items())
        except OSError:
            return False

    def is_reproducible(self, catalog: Catalog) -> bool:
        """Return whether all source footage can be read from the archive now. A pruned video's id may be reused."""
        for segment, (path, sha256) in zip(self.segments, self.sources, strict=False):
            try:
                source = find_source_file(catalog, video := catalog.videos[segment.video_id])
                has_grown = video.file.revision > 0 and source.path == path
                if not has_grown and compute_sha256(catalog.get_path(source)) != sha256:
                    return False
            except KeyError, UnreadableVideoError, OSError:
                return False
        return True


def iter_stored_exports(db: Database, directory: Path) -> Iterator[StoredExport]:
    """Yield the exports in `directory`.

    Skips those without a valid manifest, and those of another database, whose video ids refer to other footage.
    """
    archive_id = metadata.ARCHIVE_ID.load(db)
    for path in sorted(directory.glob(f"[!.]*/{MANIFEST_FILE}")):
        with suppress(ValueError, LookupError, TypeError, OSError):
            manifest = json.loads(path.read_bytes())
            if (identity := manifest["as_confirmed"])["archive"] == archive_id:
                yield StoredExport(
                    path.parent,
                    identity["content"],
                    [VideoSegment(*segment) for segment in identity["spans"]],
                    [(source["path"], source["sha256"]) for source in manifest["sources"]],
                    {file["name"]: file["sha256"] for file in manifest["files"]},
                )

"""List the files of an archive, each once, following symbolic and hard links."""

import os
import stat
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vadscan.archive.recorders import get_extension, load_recorder_config
from vadscan.core.content_signature import FileStat, to_file_stat
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.utils.formatting import escape_control_characters, pluralize
from vadscan.utils.output_layout import DATABASE_FILE, MANAGED_DIRECTORIES

MAX_FILE_COUNT = 2_000_000  # max files in one archive
MIN_IMAGE_COUNT = 5  # min images for a directory without video to be reported


@dataclass
class Listing:
    root: Path
    files: dict[str, FileStat] = field(default_factory=dict)
    skipped_counts: Counter[str] = field(default_factory=Counter)
    access_errors: dict[str, str] = field(default_factory=dict)  # error messages by unreadable path
    is_complete: bool = True
    image_counts: Counter[str] = field(default_factory=Counter)  # by directory
    compressed_files: list[str] = field(default_factory=list)

    def describe_unsupported_files(self) -> list[str]:
        """Return notes on images and compressed files that may be footage but cannot be scanned.

        Images in a directory that also has a video are treated as its snapshots.
        """
        video_directories = {name.rpartition("/")[0] for name in self.files} if self.image_counts else set()
        min_count, notes = MIN_IMAGE_COUNT if self.files else 1, []
        if directories := sorted(
            directory
            for directory, count in self.image_counts.items()
            if count >= min_count and directory not in video_directories
        ):
            notes.append(
                f"Images are not scanned, and {pluralize(len(directories), 'folder')} "
                f"(such as {escape_control_characters(directories[0] or '.')}) "
                "had only those: make a video of each with ffmpeg -framerate 5 -pattern_type glob -i '*.jpg' out.mp4."
            )
        if self.compressed_files:
            notes.append(
                f"Zip files and the like are not opened: unpack {pluralize(len(self.compressed_files), 'file')} "
                f"(such as {escape_control_characters(min(self.compressed_files))}) to scan any footage there."
            )
        return notes

    def covers_path(self, name: str) -> bool:
        """Return whether a file at `name` would have been listed, so that its absence means that it is gone."""
        return self.is_complete and not f"{name}/".startswith(
            tuple(f"{directory}/" for directory in self.access_errors)
        )


def check_exists(root: Path) -> None:
    try:
        root.stat()
    except OSError as error:
        raise VadscanError(f"cannot read {root}: {error.strerror}; if it is on a share, is that mounted?") from None


def check_outside_archive(target: Path | str | None, roots: Iterable[Path]) -> None:
    """Raise UsageError if the output video path `target` is inside any of the archive `roots`."""
    if target and any(Path(target).resolve().is_relative_to(root) for root in roots):
        raise UsageError(f"{target} lies inside the archive, where it would be scanned as footage")


def walk_archive(root: Path, excluded_paths: tuple[Path, ...] = ()) -> Listing:
    """List the possible video files under `root`, which may be a single file, except for `excluded_paths`."""
    check_exists(root)
    root = root.resolve()
    if root.is_file():  # The listing is incomplete, so that the file's siblings do not count as missing.
        stat_result = root.stat()
        return Listing(root.parent, {root.name: to_file_stat(stat_result)}, is_complete=False)
    listing, config = Listing(root), load_recorder_config()
    visited = {
        _get_file_identity(str(path), path.stat())
        for path in excluded_paths
        if path.exists() and path.resolve() != root
    }
    # Symbolic links are visited last, so that a file inside the archive is listed under its real name.
    direct_queue, symlink_queue = deque([""]), deque[str]()
    while direct_queue or symlink_queue:
        name = (direct_queue or symlink_queue).popleft()
        path = f"{root}/{name}"
        try:
            stat_result = os.stat(path)  # noqa: PTH116 (Path objects would double the time of a rescan)
            identity = _get_file_identity(path, stat_result)
            if identity in visited:
                listing.skipped_counts["repeated"] += stat.S_ISREG(stat_result.st_mode)
            elif stat.S_ISDIR(stat_result.st_mode):
                entries = sorted(os.scandir(path), key=lambda entry: entry.name)
                is_output_directory = any(entry.name == DATABASE_FILE for entry in entries)
                for entry in entries:
                    if (
                        is_output_directory and entry.name in MANAGED_DIRECTORIES
                    ) or entry.name.lower() in config.clutter_folders:
                        continue
                    if (skip_reason := _get_skip_reason(entry.name)) and not Path(entry).is_dir():
                        listing.skipped_counts[skip_reason] += 1
                        listing.image_counts[name] += get_extension(entry.name) in config.picture_endings
                        if get_extension(entry.name) in config.packed_endings:
                            listing.compressed_files.append(f"{name}/{entry.name}".lstrip("/"))
                    else:
                        (symlink_queue if entry.is_symlink() else direct_queue).append(
                            f"{name}/{entry.name}".lstrip("/")
                        )
            elif stat.S_ISREG(stat_result.st_mode):
                listing.files[name] = to_file_stat(stat_result)
            else:
                listing.skipped_counts["not video"] += 1
            visited.add(identity)
        except OSError as error:
            if not name:
                raise VadscanError(f"cannot read {root}: {error.strerror}") from None
            if Path(path).is_symlink() if isinstance(error, FileNotFoundError) else True:
                listing.access_errors[name] = error.strerror or str(error)
        if len(listing.files) > MAX_FILE_COUNT:
            raise VadscanError(f"{root} holds more than {MAX_FILE_COUNT:,} files: scan its subdirectories one by one")
    listing.skipped_counts, listing.image_counts = +listing.skipped_counts, +listing.image_counts
    return listing


def _get_file_identity(path: str, stat_result: os.stat_result) -> object:
    """Return a deduplication key. Inode numbers do not suffice: some network file systems omit or reuse them."""
    if stat.S_ISDIR(stat_result.st_mode) or not stat_result.st_ino:
        return os.path.realpath(path)
    return stat_result.st_dev, stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns


def _get_skip_reason(name: str) -> str | None:
    extension, config = get_extension(name), load_recorder_config()
    if (
        name.startswith("._")
        or extension in config.clutter_endings
        or extension in config.picture_endings
        or extension in config.packed_endings
    ):
        return "not video"
    return "still being written" if extension in config.unfinished_endings else None

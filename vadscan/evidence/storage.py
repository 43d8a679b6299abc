"""Crash-safe creation and moving of export directories: a complete copy is on disk at all times."""

import errno
import hashlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

STAGING_PREFIX = ".unfinished-"


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def stage_directory(parent: Path) -> Iterator[Path]:
    """Yield an unused path in a hidden subdirectory of `parent`, which is deleted on exit with its contents."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{STAGING_PREFIX}{os.getpid()}-", dir=parent) as staging:
        yield Path(staging) / "export"


def publish_directory(staged: Path, target: Path) -> Path:
    """Flush `staged` to disk and rename it to `target`, with a number appended if that exists. Returns the path."""
    for path in [*staged.rglob("*"), staged]:
        _sync_path(path)
    candidates = itertools.chain([target], (Path(f"{target}-{number}") for number in itertools.count(2)))
    published = staged.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))
    _sync_path(published.parent)
    return published


def _sync_path(path: Path) -> None:
    """Flush `path` to disk.

    Raises only for a failed write: Windows and some network shares cannot flush directories or read-only files.
    """
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise


def move_directory(directory: Path, parent: Path) -> Path:
    """Move `directory` into a new subdirectory of `parent`, which may be on another file system. Returns its path."""
    parent.mkdir(parents=True, exist_ok=True)
    name = directory.name.lstrip(".")
    target = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent)) / name
    with suppress(OSError):
        return directory.rename(target)
    with stage_directory(target.parent) as staged:
        publish_directory(shutil.copytree(directory, staged, symlinks=True, copy_function=shutil.copyfile), target)
    with stage_directory(directory.parent) as discarded:  # A partly deleted export must not appear to be valid.
        directory.rename(discarded)
    return target


def list_abandoned_directories(parent: Path) -> list[Path]:
    """Return the staging directories in `parent` whose process has ended."""
    return [
        path
        for path in sorted(parent.glob(f"{STAGING_PREFIX}*/"))
        if not ((match := re.match(rf"{STAGING_PREFIX}(\d{{1,9}})-", path.name)) and psutil.pid_exists(int(match[1])))
    ]

"""File names in the output directory, and its write lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vadscan.utils.errors import VadscanError, wrap_error

DEFAULT_OUTPUT_DIRECTORY = "vadscan-out"
DATABASE_FILE = "vadscan.db"
REPORT_FILE = "report.html"
SEARCH_FILE = "search.html"
PROMPTS_FILE = "prompts.toml"
SCAN_STATUS_FILE = "last-scan.json"
VERDICTS_FILE = "verdicts-{archive}.json"
MANAGED_DIRECTORIES = ("media", "kept", "search", "evidence", "withdrawn", "zones", "changes")
(
    MEDIA_DIRECTORY,
    RETAINED_DIRECTORY,
    SEARCH_DIRECTORY,
    EVIDENCE_DIRECTORY,
    WITHDRAWN_DIRECTORY,
    ZONES_DIRECTORY,
    CHANGES_DIRECTORY,
) = MANAGED_DIRECTORIES


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Hold the exclusive write lock. The operating system releases it if the process is killed."""
    import filelock

    from vadscan.utils.files import remove_abandoned_partial_files

    lock = filelock.FileLock(output_directory / ".lock", blocking=False)
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise VadscanError(
            f"another vadscan is working in {output_directory}; wait for it, or use another --out"
        ) from None
    except OSError as error:
        raise VadscanError(f"cannot write to the output directory {output_directory}: {error.strerror}") from None
    try:
        for subdirectory in ("", *MANAGED_DIRECTORIES):
            remove_abandoned_partial_files(output_directory / subdirectory)
        yield
    except OSError as error:
        error.filename = error.filename or output_directory  # A disk-full error has no file name.
        raise wrap_error(error)  # noqa: B904 (it attaches the cause)
    finally:
        lock.release()

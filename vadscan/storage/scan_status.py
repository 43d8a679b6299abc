"""Status of the last scan. It is a separate file, because a scan can fail before or while opening the database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from vadscan.utils.errors import wrap_error
from vadscan.utils.files import write_text
from vadscan.utils.output_layout import SCAN_STATUS_FILE


class ScanStatus(BaseModel):
    """Timestamps are in epoch seconds."""

    start_timestamp: float | None = None
    end_timestamp: float | None = None  # None while the scan runs, and after it was killed
    error: str | None = None
    listing_timestamp: float | None = None  # Files that reached the archive after this are unknown.

    @property
    def has_failed(self) -> bool:
        return self.error is not None or (self.start_timestamp is not None and self.end_timestamp is None)


def load_scan_status(output_directory: Path) -> ScanStatus:
    try:
        return ScanStatus.model_validate_json((output_directory / SCAN_STATUS_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValidationError:
        return ScanStatus()


def update_scan_status(output_directory: Path, **changes: float | str | None) -> None:
    """Apply `changes` to the stored status. Do nothing if `output_directory` does not exist."""
    if output_directory.is_dir():
        status = load_scan_status(output_directory).model_copy(update=changes)
        write_text(output_directory / SCAN_STATUS_FILE, status.model_dump_json())


@contextmanager
def record_scan_failure(output_directory: Path) -> Iterator[None]:
    start_timestamp = time.time()
    try:
        yield
    except Exception as error:
        message = str(wrap_error(error)).encode(errors="backslashreplace").decode()
        with suppress(OSError):  # A full or read-only disk must not replace the error that is being raised.
            update_scan_status(
                output_directory, start_timestamp=start_timestamp, end_timestamp=time.time(), error=message
            )
        raise

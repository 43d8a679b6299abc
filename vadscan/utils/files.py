"""Atomic file writes, and reading and validating user-edited files."""

import os
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import charset_normalizer
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from vadscan.utils.errors import VadscanError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_TOML_BYTES = 1_000_000
PARTIAL_PREFIX = ".partial-"
MAX_PARTIAL_AGE_S = 3600  # After this long without a write, the process id in the name has probably been reused.
RETRY_DELAYS_S = (0.1, 0.4, 1.5, 3.0)  # delay before each retry after a PermissionError
VALIDATION_MESSAGES = {
    "extra_forbidden": "unknown key",
    "missing": "this is needed",
    "string_type": "this must be text in quotes",
    "tuple_type": "this must be a list; a table in a list needs double brackets, as in [[rules]]",
}


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `target` only after it is complete and flushed to disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{target.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        _retry_on_permission_error(lambda: temporary_path.replace(target))
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_abandoned_partial_files(directory: Path) -> None:
    """Delete the temporary files of killed writers. The server saves without the lock, so its files must stay."""
    import psutil

    for path in directory.glob(f"{PARTIAL_PREFIX}*"):
        pid = path.name.split("-")[1]
        with suppress(FileNotFoundError):
            is_recent = time.time() - path.stat().st_mtime < MAX_PARTIAL_AGE_S
            if not (is_recent and pid.isdecimal() and psutil.pid_exists(int(pid))):
                remove_file(path)


def _retry_on_permission_error(operation: Callable[[], object]) -> None:
    """Run `operation` with retries: Windows cannot replace a file that a scanner, indexer or server has open."""
    for delay_s in RETRY_DELAYS_S:
        with suppress(PermissionError):
            operation()
            return
        time.sleep(delay_s)
    operation()


def remove_file(path: Path) -> None:
    """Delete `path` if possible. A file that a media player has open on Windows is left for the next run."""
    with suppress(PermissionError):
        path.unlink(missing_ok=True)


def write_bytes(target: Path, content: bytes) -> None:
    with write_atomically(target) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise VadscanError(f"{path} is larger than the limit of {max_bytes // 1_000_000} MB")
        text = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1.0).best()
    except OSError as error:
        raise VadscanError(f"cannot read {path}: {error.strerror}") from None
    if text is None:
        raise VadscanError(f"{path} is not text: save it again with the encoding UTF-8")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


class UserFileModel(BaseModel):
    """Base class for user-edited tables. Keys are case-insensitive, and unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        normalized = {"_".join(key.lower().replace("-", " ").split()): value for key, value in table.items()}
        if len(normalized) < len(table):
            raise ValueError("the same key stands twice, in different letter case")
        return normalized


def format_validation_error(error: ValidationError) -> str:
    """Format the first error in `error`, prefixed with its key."""
    first_error = error.errors()[0]
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first_error["loc"])
    message = VALIDATION_MESSAGES.get(first_error["type"]) or first_error["msg"].removeprefix("Value error, ")
    if first_error["type"].startswith(("greater_than", "less_than")):
        message += f", not {first_error['input']}"
    return f"{key}: {message}" if key else message


def read_toml_text(path: Path) -> str:
    return read_text(path, MAX_TOML_BYTES).replace("\N{NO-BREAK SPACE}", " ")


def read_toml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate(tomllib.loads(read_toml_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise VadscanError(f"{path}: {error}") from None
    except ValidationError as error:
        raise VadscanError(f"{path}: {format_validation_error(error)}") from None

"""Errors with user-facing messages."""

import errno
import re

# Out-of-memory messages of ONNX Runtime, torch, OpenCV, the dynamic loader and Windows.
OUT_OF_MEMORY_PATTERN = re.compile(
    r"(?i)bad.alloc|out of memory|insufficient memory|not enough memory|(failed to|can.?t|cannot) allocate"
    r"|failed to map segment|can't start new thread|paging file is too small"
)
OUT_OF_MEMORY_HINT = "close other programs, or use fewer workers with --jobs"


class VadscanError(Exception):
    """An error that the user can act on. The message is one line and names the cause."""


class UnreadableVideoError(VadscanError):
    """Reading or decoding one file failed. A scan records the reason and continues."""

    def __init__(self, reason: str, is_transient: bool = False) -> None:
        super().__init__(reason)
        self.is_transient = is_transient  # A retry may succeed on the unchanged file, as after a network share error.


class NotVideoError(UnreadableVideoError):
    """The file's content is not recognizable as video."""


class ModelUnavailableError(VadscanError):
    """The model's files could not be fetched or read."""


class UsageError(VadscanError):
    """An argument is malformed, or conflicts with another."""


class InternalError(VadscanError):
    """A failure in vadscan, a model or a library. It aborts the run and is never attributed to a file."""

    def __str__(self) -> str:
        return f"a fault in vadscan or a library, not in your footage: {self.args[0]} (--verbose shows where)"


def summarize_error(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]


def is_out_of_memory(error: BaseException) -> bool:
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or bool(OUT_OF_MEMORY_PATTERN.search(str(error)))
    )


def wrap_error(error: Exception) -> VadscanError:
    """Convert `error` to a VadscanError with a user-facing message, keeping `error` as its cause."""
    if isinstance(error, VadscanError):
        return error
    if is_out_of_memory(error):
        wrapped_error = VadscanError(f"there is too little memory: {OUT_OF_MEMORY_HINT}")
    elif isinstance(error, OSError) and error.strerror and error.filename:
        wrapped_error = VadscanError(f"{error.filename}: {error.strerror}")
    else:
        wrapped_error = InternalError(f"{type(error).__name__}: {summarize_error(error)}")
    wrapped_error.__cause__ = error
    return wrapped_error

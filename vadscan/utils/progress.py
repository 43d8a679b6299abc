"""Progress bars, on a terminal or in a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

LOG_INTERVAL_S = 60  # time between updates when stderr is not a terminal


def create_progress_bar(
    iterable: Iterable | None = None, *, is_shown: bool, delay_s: float = 2, **tqdm_options: Any
) -> tqdm:
    """Return a tqdm progress bar. If stderr is not a terminal, it updates rarely and without cursor movements."""
    timing_options: dict[str, Any] = {"delay": delay_s}
    if is_shown and not sys.stderr.isatty():
        timing_options = {
            "delay": delay_s and LOG_INTERVAL_S,
            "mininterval": LOG_INTERVAL_S,
            "miniters": 0,
            "position": 0,
        }
    return tqdm(iterable, disable=not is_shown, **{"leave": False} | timing_options | tqdm_options)

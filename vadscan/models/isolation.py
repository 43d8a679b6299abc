"""Run torch in a subprocess, which releases its memory on exit and isolates its logging."""

import functools
import gc
import logging
import os
import pkgutil
import sys
import threading
import warnings
from typing import Any

from vadscan.models.spec import ModelSpec
from vadscan.utils.errors import ModelUnavailableError
from vadscan.workers.pool import OFFLINE_ENVIRONMENT, run_in_subprocess

SHOW_STEPS_VARIABLE = "VADSCAN_SHOW_STEPS"
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "131072"}  # Otherwise glibc retains the memory that each step frees.

log = logging.getLogger(__name__)


def print_step(step_number: int, step_count: int, description: str) -> None:
    """Print a progress line from the subprocess, if SHOW_STEPS_VARIABLE is set."""
    if os.environ.get(SHOW_STEPS_VARIABLE):
        sys.stderr.write(f"  step {step_number} of {step_count}: {description}\n")
        sys.stderr.flush()


def run_with_model(model: ModelSpec, function_name: str, *arguments: Any) -> Any:
    """Call `function_name` ("module:function") with `model.name` and `arguments` in a subprocess.

    Passing the function by name keeps its imports out of this process. Once the model has been fetched, the call is
    first attempted offline.
    """
    task, fetched_marker = functools.partial(call_by_name, function_name), model.fetched_marker
    environment = MALLOC_ENVIRONMENT | {SHOW_STEPS_VARIABLE: ("1" if log.isEnabledFor(logging.INFO) else "")}
    if fetched_marker.exists():
        try:
            return run_in_subprocess(task, (model.name, *arguments), environment | OFFLINE_ENVIRONMENT)[0]
        except ModelUnavailableError:
            pass  # The hub's cache has been emptied or corrupted since the download.
    (result,) = run_in_subprocess(task, (model.name, *arguments), environment)
    fetched_marker.parent.mkdir(parents=True, exist_ok=True)
    fetched_marker.touch()
    return result


def call_by_name(function_name: str, arguments: tuple) -> tuple[Any]:
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # Its default lock would be reported as leaked when this process is terminated.
    gc.collect()  # A reused process may still hold the previous model.
    logging.disable()
    warnings.simplefilter("ignore", append=True)
    return (pkgutil.resolve_name(function_name)(*arguments),)

"""Worker process supervision: exit with the parent, available memory, and a watchdog for hangs."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
PROCESS_CGROUPS_PATH = Path("/proc/self/cgroup")


def exit_with_parent(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit this process when `parent_pid` dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def monitor_parent() -> None:
        with suppress(psutil.NoSuchProcess):  # On Windows, os.getppid() still returns the PID of a dead parent.
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=monitor_parent, daemon=True).start()


def get_available_bytes() -> int:
    """Return the memory available to new processes, including cgroup limits, which the system-wide value ignores."""
    byte_counts = [psutil.virtual_memory().available]
    with suppress(OSError):
        cgroups = {line.split(":", 2)[2].strip("/") for line in PROCESS_CGROUPS_PATH.read_text("utf-8").splitlines()}
        for directory in {parent for cgroup in cgroups for parent in (Path(cgroup), *Path(cgroup).parents)}:
            for limit_path in (
                CGROUP_ROOT / directory / "memory.max",
                CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes",
            ):
                with suppress(OSError, ValueError):  # no such limit, or "max"
                    byte_counts.append(int(limit_path.read_bytes()) - psutil.Process().memory_info().rss)
    return min(byte_counts)


WATCHDOG_TIMEOUT_S = 60.0  # without a heartbeat, after which a worker exits
_last_heartbeats: dict[int, float] = {}


def send_heartbeat() -> None:
    """Report to the watchdog that the current thread is making progress."""
    _last_heartbeats[threading.get_ident()] = time.monotonic()


@contextmanager
def run_watchdog(timeout_s: float) -> Iterator[None]:
    """Exit the process if the current thread sends no heartbeat for `timeout_s` seconds.

    A decoder that hangs in native code cannot be interrupted in any other way.
    """
    thread_id, stop_event = threading.get_ident(), threading.Event()

    def monitor_heartbeats() -> None:
        # Count polls instead of reading the clock, so that a system suspend causes no timeout.
        last_heartbeat, stall_count = None, 0
        while not stop_event.wait(timeout_s / 10):
            last_heartbeat, stall_count = (
                _last_heartbeats.get(thread_id),
                stall_count + 1 if _last_heartbeats.get(thread_id) == last_heartbeat else 0,
            )
            if stall_count >= 10:
                os._exit(1)

    threading.Thread(target=monitor_heartbeats, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()

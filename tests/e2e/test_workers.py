"""Worker processes that crash, hang, grow or exit, and what they leave behind."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from loky.backend.queues import Queue

from vadscan.utils.output_layout import lock_output_directory
from vadscan.workers.pool import LocalWorkers
from vadscan.workers.processes import run_watchdog


@pytest.mark.parametrize("failure", ["crash", "hang"])
def test_crash_or_hang_fails_only_the_affected_file(failure):
    def run_task(names):
        with run_watchdog(0.3):
            if "bad" in names:
                os._exit(11) if failure == "crash" else time.sleep(60)
        return "done"

    with LocalWorkers(2) as workers:
        results = dict(workers.map(run_task, [("a", "bad", "b"), ("c",)], lambda names: [(name,) for name in names]))
    assert results == {("a",): "done", ("b",): "done", ("c",): "done", ("bad",): None}


def test_stopped_workers_leave_no_threads_running(monkeypatch):
    feed, previous_threads = Queue._feed, set(threading.enumerate())
    monkeypatch.setattr(Queue, "_feed", lambda *arguments: (feed(*arguments), time.sleep(0.3)))
    with LocalWorkers(1) as workers:
        assert list(workers.map(abs, [-1])) == [(-1, 1)]
    assert set(threading.enumerate()) <= previous_threads


def test_worker_is_not_restarted_after_memory_growth():
    def allocate_memory(megabytes):
        vars(time).setdefault("model", []).append(b"x" * megabytes * 10**6)
        time.sleep(0.6)
        return os.getpid()

    with LocalWorkers(1) as workers:
        assert len({worker_pid for _, worker_pid in workers.map(allocate_memory, [0, 400, 0, 0])}) == 1


def test_locking_deletes_only_abandoned_temporary_files(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as finished_process:
        finished_process.wait()
    live_path = tmp_path / f".partial-{os.getpid()}-report.html"
    reused_pid_path = tmp_path / f".partial-{os.getpid()}-old.html"
    for path in (live_path, reused_pid_path, tmp_path / f".partial-{finished_process.pid}-report.html"):
        path.touch()
    os.utime(reused_pid_path, (0, 0))
    with lock_output_directory(tmp_path):
        assert list(tmp_path.glob(".partial-*")) == [live_path]


def test_worker_exits_with_killed_parent_when_ppid_is_unchanged_as_on_windows():
    script = """
import os, sys, time, vadscan.workers.processes
os.getppid = lambda: 7
vadscan.workers.processes.exit_with_parent(int(sys.argv[1]))
print(flush=True)
time.sleep(60)
"""
    with (
        psutil.Popen([sys.executable, "-c", "import time; time.sleep(60)"]) as parent,
        subprocess.Popen([sys.executable, "-c", script, str(parent.pid)], stdout=subprocess.PIPE) as worker,
    ):
        worker.stdout.readline()
        assert worker.poll() is None
        parent.kill()
        assert worker.wait(10) == 1

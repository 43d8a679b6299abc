"""Measure the wall time and peak memory of a process tree, and print Markdown tables."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

VADSCAN_COMMAND = (sys.executable, "-m", "vadscan")


class Measurement(NamedTuple):
    duration_s: float
    peak_memory_gb: float  # peak of the summed RSS, so shared libraries count once per process
    output: str


def measure_command(*command, env=None):
    """Run `command` to completion. Raise SystemExit unless its exit status is 0 or 3."""
    with tempfile.TemporaryFile("w+") as output:
        start_time, peak_rss_bytes = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=env)
        while True:
            with suppress(psutil.Error):
                peak_rss_bytes = max(
                    peak_rss_bytes,
                    sum(member.memory_info().rss for member in (process, *process.children(recursive=True))),
                )
            with suppress(psutil.TimeoutExpired):
                exit_status = process.wait(0.2)
                break
        duration_s = time.perf_counter() - start_time
        output.seek(0)
        if exit_status not in (0, 3):
            raise SystemExit(f"{command} failed:\n{output.read()}")
        return Measurement(duration_s, peak_rss_bytes / 1e9, output.read())


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_table_header(*column_titles):
    print()
    print_row(*column_titles)
    print_row(*["---"] * len(column_titles))

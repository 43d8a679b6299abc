"""Kill scans at random times, and compare the results with an uninterrupted scan: python benchmarks/kills.py FOLDER"""

import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from timing import VADSCAN_COMMAND, measure_command

MIN_KILL_COUNT = 20  # No new round starts after this many kills.


def load_results(output_directory):
    with closing(sqlite3.connect(output_directory / "vadscan.db")) as database:
        view_queries = [f"select * from {view} order by 1, 2" for view in ("files", "frame_scores", "clips")]
        return [database.execute(sql).fetchall() for sql in ("pragma integrity_check", *view_queries)]


def main(directory):
    with tempfile.TemporaryDirectory() as temporary_directory:
        reference_directory, rng, kill_count, round_count = Path(temporary_directory) / "calm", random.Random(0), 0, 0
        scan_duration_s = measure_command(*VADSCAN_COMMAND, "scan", directory, "--out", reference_directory).duration_s
        while kill_count < MIN_KILL_COUNT:
            round_count += 1
            output_directory = Path(temporary_directory) / str(round_count)
            while True:
                with suppress(subprocess.TimeoutExpired):
                    command = [*VADSCAN_COMMAND, "scan", directory, "--out", output_directory]
                    subprocess.run(
                        command, timeout=rng.uniform(0, scan_duration_s / 3), capture_output=True, check=True
                    )
                    break
                kill_count += 1
            if load_results(output_directory) != load_results(reference_directory):
                raise SystemExit(f"round {round_count} ended differently")
        print(f"{kill_count} kills in {round_count} scans: every row and rank equals the undisturbed scan's")


if __name__ == "__main__":
    main(sys.argv[1])

"""Time vadscan against a baseline, DVR-Scan and decoding only: python benchmarks/speed.py BASELINE FOLDER...

BASELINE is a script that takes a directory and prints "... in N s: ...". Every tool processes one FOLDER before the
next FOLDER starts, so that the ratios hold on a machine whose speed drifts. With --sample, the baseline and DVR-Scan
process only the first file of each FOLDER.
"""

import argparse
import csv
import re
import shlex
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
from timing import VADSCAN_COMMAND, measure_command, print_row, print_table_header


def sum_durations_s(paths):
    total_s = 0.0
    for path in paths:
        with av.open(path) as container:
            total_s += container.duration / av.time_base
    return total_s


def decode_video(path):
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def measure_decoding_s(paths):
    start_time = time.perf_counter()
    with ProcessPoolExecutor() as pool:
        list(pool.map(decode_video, paths))
    return time.perf_counter() - start_time


def format_event_recall(output_directory, activity_path, archive):
    """Format how many of the events in the CSV file `activity_path` contain a non-idle sample."""
    with activity_path.open() as file:
        events = [event for event in csv.DictReader(file) if (archive / event["video"]).exists()]
    sql = "select count(*) from frame_scores where path = :video and not idle and offset_s between :start_s and :end_s"
    database = sqlite3.connect(output_directory / "vadscan.db")
    return f"{sum(database.execute(sql, event).fetchone()[0] > 0 for event in events)}/{len(events)}" if events else ""


def measure_reference_tools(baseline_script, paths, temporary_directory, dvr_scan):
    """Return the speeds, as multiples of real time, of the baseline (excluding startup) and of DVR-Scan or None."""
    directory = temporary_directory / "sample"
    directory.mkdir()
    for index, path in enumerate(paths):
        (directory / f"{index}.mp4").symlink_to(path.resolve())
    footage_s = sum_durations_s(paths)
    baseline_s = float(
        re.search(r"in ([\d.]+) s", measure_command(sys.executable, baseline_script, directory).output)[1]
    )
    if not dvr_scan:
        return footage_s / baseline_s, None
    return footage_s / baseline_s, footage_s / sum(
        measure_command(dvr_scan, "-q", "-so", "-i", path).duration_s for path in paths
    )


def main(
    baseline_script,
    directories,
    is_sampled,
    repeat_count,
    variant_options,
    variant_archive_name,
    dvr_scan,
    activity_path,
    speed_sources,
):
    print_table_header(
        "archive", "vadscan", "baseline", "DVR-Scan", "decoding alone", "ratio", "memory", "database", "events seen"
    )
    reference_speeds = {}
    for directory in directories:
        paths = [path for path in sorted(directory.rglob("*.mp4")) if not path.parent.name.endswith("@sub")]
        footage_s = sum_durations_s(paths)
        with tempfile.TemporaryDirectory() as temporary_name:
            temporary_directory = Path(temporary_name)

            def measure_scan(index, extra_options="", temporary_directory=temporary_directory, directory=directory):
                return measure_command(
                    *VADSCAN_COMMAND,
                    "scan",
                    directory,
                    "--out",
                    temporary_directory / f"out{index}",
                    *shlex.split(extra_options),
                )

            # One scan runs before the reference tools and the others after them, in case the machine's speed drifts.
            measurements = [measure_scan(0)]
            source_name = dict(speed_sources).get(directory.name)
            sampled_paths = paths[:1] if is_sampled and footage_s > 2 * sum_durations_s(paths[:1]) - 1 > 120 else paths
            baseline_speed, dvr_scan_speed = reference_speeds[directory.name] = (
                reference_speeds[source_name]
                if source_name
                else measure_reference_tools(baseline_script, sampled_paths, temporary_directory, dvr_scan)
            )
            measurements += [measure_scan(index) for index in range(1, repeat_count)]
            decoding_speed = footage_s / measure_decoding_s(paths)
            variants = [
                (
                    f"{directory.name} {extra_options}",
                    [measure_scan(repeat_count + option_index, extra_options)],
                    repeat_count + option_index,
                )
                for option_index, extra_options in enumerate(variant_options)
                if variant_archive_name in ("", directory.name)
            ]
            for title, row_measurements, index in [(directory.name, measurements, 0), *variants]:
                output_directory = temporary_directory / f"out{index}"
                speed = footage_s / statistics.median(measurement.duration_s for measurement in row_measurements)
                size_fraction = (output_directory / "vadscan.db").stat().st_size / sum(
                    path.stat().st_size for path in paths
                )
                print_row(
                    *(
                        title,
                        f"{speed:.0f}",
                        f"{baseline_speed:.1f}",
                        f"{dvr_scan_speed:.1f}" if dvr_scan_speed else "",
                        f"{decoding_speed:.0f}",
                    ),
                    *(
                        f"**{speed / baseline_speed:.1f}**",
                        f"{max(measurement.peak_memory_gb for measurement in row_measurements):.2f} GB",
                        f"{size_fraction:.1%}",
                    ),
                    format_event_recall(output_directory, activity_path, directory) if activity_path else "",
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--also", dest="options", action="append", default=[], help="further options to time a scan with"
    )
    parser.add_argument("--also-for", default="", metavar="FOLDER", help="use --also only on this one")
    parser.add_argument("--dvr-scan", default=shutil.which("dvr-scan"))
    parser.add_argument("--activity", type=Path, help="a CSV of video, start_s and end_s where things move")
    parser.add_argument(
        "--borrow", nargs=2, action="append", default=[], metavar=("FOLDER", "FROM"), help="reuse peers' speeds"
    )
    arguments = parser.parse_args()
    main(
        arguments.baseline,
        arguments.folders,
        arguments.sample,
        arguments.repeats,
        arguments.options,
        arguments.also_for,
        arguments.dvr_scan,
        arguments.activity,
        arguments.borrow,
    )

"""Time the less common cases: python benchmarks/cases.py IDLE.mp4 BUSY.mp4 FOLDER NORMAL [--detector WEIGHTS]

IDLE.mp4 is five minutes of mostly idle footage and BUSY.mp4 some busy footage; the long and the 4K files are derived
from them. FOLDER is scanned in several ways, once with NORMAL as its normal footage.
"""

import argparse
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import av
from speed import sum_durations_s
from timing import VADSCAN_COMMAND, measure_command, print_row, print_table_header

from vadscan.core.file_segment import FileSegment
from vadscan.media.encoder import EncodingProfile, encode_segments
from vadscan.media.remuxer import remux_segments


def encode_4k_hevc(source_path, target_path):
    """Encode only the first 100 frames (4 s at 25 fps) as 4K HEVC; longer files repeat them."""
    with av.open(source_path) as source, av.open(target_path, "w") as output:
        options = {"preset": "ultrafast", "x265-params": "log-level=none:keyint=50:bframes=0", "b": "8M"}
        stream = output.add_stream("libx265", 25, options=options)
        stream.codec_context.width, stream.codec_context.height = 3840, 2160
        for frame in itertools.islice(source.decode(video=0), 100):
            frame.pict_type = 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def write_repeated_videos(source_path, duration_s, repeat_count, directory, file_count=1):
    """Fill `directory` with `file_count` videos that repeat the first `duration_s` of `source_path`."""
    directory.mkdir()
    for index in range(file_count):
        remux_segments(
            [FileSegment(source_path, 0, duration_s)] * repeat_count, directory / f"{index}.mp4", with_audio=False
        )
    return directory


def main(idle_path, busy_path, directory, normal_directory, detector_path):
    with tempfile.TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name)
        output_directory = temporary_directory / "out"

        def benchmark_scan(title, archive, *options, is_first_scan=True, env=None):
            if is_first_scan:
                shutil.rmtree(output_directory, ignore_errors=True)
            measurement = measure_command(
                *VADSCAN_COMMAND, "scan", archive, "--out", output_directory, *options, env=env
            )
            realtime_factor = sum_durations_s(archive.rglob("*.mp4")) / measurement.duration_s
            print_row(
                title,
                f"{measurement.duration_s:.1f} s",
                f"{realtime_factor:.0f}" if is_first_scan else "",
                f"{measurement.peak_memory_gb:.2f} GB",
            )

        print_table_header("", "time", "times real time", "peak memory")
        benchmark_scan(
            "a scan that first converts the model",
            directory,
            env=os.environ | {"VADSCAN_CACHE": str(temporary_directory / "cache")},
        )
        benchmark_scan("the same, model cached", directory)
        benchmark_scan("unchanged rescan", directory, is_first_scan=False)
        for command in (["report"], ["report", "--method", "paper"], ["--help"]):
            measurement = measure_command(
                *VADSCAN_COMMAND, *command, *["--out", output_directory] * (command != ["--help"])
            )
            print_row(
                f"`{' '.join(command)}`", f"{measurement.duration_s:.1f} s", "", f"{measurement.peak_memory_gb:.2f} GB"
            )
        benchmark_scan(
            f"`--normal`, with {sum_durations_s(normal_directory.rglob('*.mp4')):.0f} s of it",
            directory,
            "--normal",
            normal_directory,
        )
        if detector_path:
            benchmark_scan("`--detector`", directory, "--detector", detector_path)
        encode_4k_hevc(busy_path, temporary_directory / "4k.mp4")
        benchmark_scan(
            "busy 4K HEVC",
            write_repeated_videos(temporary_directory / "4k.mp4", 4, 15, temporary_directory / "4k", file_count=2),
        )
        encode_segments(
            [FileSegment(idle_path, 0, 300)],
            temporary_directory / "small.mp4",
            EncodingProfile(240, 26),
            thread_count=0,
        )
        for hours in (1, 10):
            benchmark_scan(
                f"one file of {hours} h, mostly idle, 240 lines",
                write_repeated_videos(
                    temporary_directory / "small.mp4", 300, 12 * hours, temporary_directory / f"{hours}h"
                ),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("idle", "busy", "folder", "normal"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--detector", type=Path)
    arguments = parser.parse_args()
    main(arguments.idle, arguments.busy, arguments.folder, arguments.normal, arguments.detector)

"""Measure the time that audio analysis adds to a scan: python benchmarks/sound.py FOLDER WORK

The MP4 files in FOLDER are copied with an added track of low-level noise, in AAC at 16 kHz as many cameras record it.
The copies are scanned with --no-sound, and then with --sound.
"""

import argparse
import shutil
from pathlib import Path

import av
import numpy as np
from timing import VADSCAN_COMMAND, measure_command, print_row, print_table_header

SAMPLE_RATE_HZ = 16_000


def add_audio_track(path, target_path, rng):
    target_path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path) as source, av.open(target_path, "w") as output:
        video_stream = output.add_stream_from_template(source.streams.video[0])
        audio_stream, sample_count = output.add_stream("aac", SAMPLE_RATE_HZ, layout="mono"), 0
        for packet in (demuxed for demuxed in source.demux(video=0) if demuxed.dts is not None):
            while sample_count <= packet.dts * packet.time_base * SAMPLE_RATE_HZ:
                frame = av.AudioFrame.from_ndarray(
                    rng.normal(0, 0.003, (1, SAMPLE_RATE_HZ)).astype("f4"), "fltp", "mono"
                )
                frame.sample_rate, frame.pts, sample_count = SAMPLE_RATE_HZ, sample_count, sample_count + SAMPLE_RATE_HZ
                output.mux(audio_stream.encode(frame))
            packet.stream = video_stream
            output.mux(packet)
        output.mux(audio_stream.encode(None))


def main(directory, work_directory):
    shutil.rmtree(work_directory, ignore_errors=True)
    rng = np.random.default_rng(0)
    for path in sorted(directory.rglob("*.mp4")):
        add_audio_track(path, work_directory / "archive" / path.relative_to(directory), rng)
    without_audio, with_audio = (
        measure_command(
            *VADSCAN_COMMAND, "scan", work_directory / "archive", "--out", work_directory / flag, f"--{flag}"
        )
        for flag in ("no-sound", "sound")
    )
    print_table_header("`--no-sound`", "`--sound`")
    print_row(f"{without_audio.duration_s:.1f} s", f"{with_audio.duration_s:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    main(arguments.folder, arguments.work)

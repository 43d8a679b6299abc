"""Derive two archives from FOLDER for speed.py: python benchmarks/variants.py FOLDER. Requires ffmpeg.

FOLDER-sub adds a 640 x 360 sub-stream to each camera's files, and FOLDER-cbr has a constant bit rate of 2 Mbit/s.
"""

import shutil
import subprocess
import sys
from pathlib import Path

CAMERA_ENCODER_OPTIONS = "-an -c:v libx264 -g 30 -sc_threshold 0 -bf 0"
SUBSTREAM_OPTIONS = "-vf scale=640:360:flags=area -preset veryfast -crf 26"
CBR_OPTIONS = "-preset superfast -b:v 2M -minrate 2M -maxrate 2M -bufsize 1M -x264-params nal-hrd=cbr"


def transcode_video(source_path, options, target_path):
    target_path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", "-i", source_path, *f"{CAMERA_ENCODER_OPTIONS} {options}".split(), target_path],
        check=True,
    )


def main(directory):
    substream_directory, cbr_directory = (
        directory.with_name(f"{directory.name}-{suffix}") for suffix in ("sub", "cbr")
    )
    shutil.copytree(directory, substream_directory, dirs_exist_ok=True)
    relative_paths = [path.relative_to(directory) for path in sorted(directory.rglob("*.mp4"))]
    for relative_path in relative_paths:
        transcode_video(
            directory / relative_path,
            SUBSTREAM_OPTIONS,
            substream_directory / f"{relative_path.parent}@sub" / relative_path.name,
        )
    for relative_path in relative_paths:
        transcode_video(directory / relative_path, CBR_OPTIONS, cbr_directory / relative_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

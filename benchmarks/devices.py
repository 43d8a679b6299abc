"""Compare a GPU with the CPU: python benchmarks/devices.py DIRECTORY... [--device cuda] [--model NAME]"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import VADSCAN_COMMAND, measure_command, print_row, print_table_header

from vadscan.media.demuxer import Demuxer
from vadscan.media.frames import Decoder
from vadscan.models.accelerator import Accelerator
from vadscan.models.devices import CPU
from vadscan.models.registry import create_models
from vadscan.models.spec import DEFAULT_MODEL

IMAGE_COUNT = 64


def compare_encoders(path, device_name, model):
    encoder, start_time = create_models(model, None).encoder, time.perf_counter()
    with Accelerator(device_name, [encoder.gpu_model], worker_count=1) as accelerator, Demuxer(path) as demuxer:
        device = accelerator.get_device()
        print(f"The inference server starts in {time.perf_counter() - start_time:.1f} s.")
        encoders = {"cpu": encoder.load_image_encoder(CPU), device_name: encoder.load_image_encoder(device)}
        frames = itertools.islice(Decoder(demuxer).iter_frames(demuxer.iter_packets()), IMAGE_COUNT)
        batch = np.stack([encoders["cpu"].preprocess_image(frame.to_rgb(360)) for frame in frames])
        expected = encoders["cpu"].embed_images(batch)
        print_table_header("", "embeddings a second, one worker", "lowest cosine to the CPU's")
        for name, image_encoder in encoders.items():
            min_cosine = (image_encoder.embed_images(batch) * expected).sum(axis=1).min()
            start_time = time.perf_counter()
            image_encoder.embed_images(batch)
            print_row(name, f"{len(batch) / (time.perf_counter() - start_time):,.0f}", f"{min_cosine:.4f}")


def measure_scan_s(path, device_name, model):
    with tempfile.TemporaryDirectory() as output_directory:
        options = ("--out", output_directory, "--model", model, "--device", device_name)
        return measure_command(*VADSCAN_COMMAND, "scan", path, *options).duration_s


def main(directories, device_name, model):
    first_path = min(directories[0].rglob("*.mp4"))
    measure_scan_s(first_path, "cpu", model)  # Warm the model cache.
    compare_encoders(first_path, device_name, model)
    print_table_header("times as fast as `cpu`", device_name, "auto")
    for directory in directories:
        cpu_s, *other_times_s = (measure_scan_s(directory, name, model) for name in ("cpu", device_name, "auto"))
        print_row(directory.name, *(f"{cpu_s / time_s:.2f}" for time_s in other_times_s))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    main(arguments.directories, arguments.device, arguments.model)

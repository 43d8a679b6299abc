"""Time commands on very large generated outputs: python benchmarks/scale.py SEED_FOOTAGE WORK

The stored features are those of SEED_FOOTAGE (a few minutes of busy video), shuffled and perturbed so that no two
segments are identical. Every generated file is a symlink to one five-minute video, from which the clips are extracted.
"""

import argparse
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import sync_playwright
from timing import VADSCAN_COMMAND, measure_command, print_row, print_table_header

import vadscan
from vadscan.archive.catalog import Catalog
from vadscan.archive.start_times import SOURCE_NAME
from vadscan.core.content_signature import to_file_stat
from vadscan.core.feature_set import CROP_FEATURES
from vadscan.core.features import NO_CROP, Features, FeatureSegment, SampleFlag
from vadscan.core.video import CameraAssignment, StartTime
from vadscan.extraction.jobs import ExtractionConfig, ExtractionResult, JobSegment
from vadscan.extraction.result_writer import store_result
from vadscan.media.checksums import compute_fingerprint
from vadscan.models.registry import create_models
from vadscan.storage import database, extractions, metadata
from vadscan.storage.features import load_features
from vadscan.storage.videos import save_videos

FILE_DURATION_S = 300
SAMPLES_PER_FILE = 600  # two samples per second
CAMERA_COUNT = 16
START_TIMESTAMP = datetime(2026, 3, 1, tzinfo=UTC).timestamp()


def write_video(path, duration_s, size=(320, 180), fps=5):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", fps, options={"preset": "ultrafast", "g": str(2 * fps)})
        stream.codec_context.width, stream.codec_context.height = size
        image = np.random.default_rng(0).integers(60, 200, (9, 16, 3), np.uint8)
        for _ in range(duration_s * fps):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        output.mux(stream.encode())
    return path


def generate_features(pool, active_fraction, rng, has_event):
    """Return features for one file: `active_fraction` of its samples come from `pool`, and the rest are idle."""
    active_count = round(SAMPLES_PER_FILE * active_fraction)
    selection_mask = np.zeros(len(pool.samples), bool)
    selection_mask[(np.arange(active_count) + rng.integers(len(selection_mask))) % len(selection_mask)] = True
    active = pool.select_samples(selection_mask)
    idle = np.repeat(active.samples[-1:], SAMPLES_PER_FILE - active_count)
    idle["flags"], idle["motion_region"], idle["object_count"], idle["flow_irregularity"], idle["flow_vector_count"] = (
        SampleFlag.IDLE,
        NO_CROP,
        0,
        0,
        0,
    )
    samples = np.concatenate([active.samples, idle])
    samples["offset_s"] = 0.25 + 0.5 * np.arange(SAMPLES_PER_FILE)
    flow_vectors = active.flow_vectors.copy()
    if has_event:  # Simulate 10 s of abnormally fast motion.
        flow_vectors["log_speed"][active.get_flow_sample_indexes() // 20 == 1] = 250
        samples["flow_irregularity"][20:40] = 9
    embedding_offset = rng.integers(-2, 3, active.quantized_embeddings.shape[1], dtype=np.int8)
    return Features(samples, active.crops, active.quantized_embeddings.clip(-125, 125) + embedding_offset, flow_vectors)


def build_output(
    seed_directory, directory, hours, active_fraction, *, file_interval_s=FILE_DURATION_S, event_fraction=0.02
):
    """Build an archive and an output directory in `directory`, with `hours` hours of generated features."""
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(seed_directory, directory / "out")
    source_path, rng = write_video(directory / "source.mp4", FILE_DURATION_S), np.random.default_rng(0)
    with database.open_database(directory / "out") as db:
        catalog = Catalog(db)
        feature_sets = ExtractionConfig(create_models(None, None)).get_feature_sets(())
        pool = Features.from_parts(
            [
                load_features(db, segment.id)
                for segments in extractions.list_segments(db).values()
                for segment in segments
            ]
            * 2
        )
        template_video = catalog.list_videos()[0]
        with db.atomic():
            db.execute("delete from videos")
        metadata.ROOTS.save(db, [(False, str(directory / "archive"))])
        stat = to_file_stat(source_path.stat())
        file_state = template_video.file._replace(
            **stat._asdict(), fingerprint=compute_fingerprint(source_path, stat.size)
        )
        for index in range(hours * 3600 // FILE_DURATION_S):
            camera = f"camera {index % CAMERA_COUNT + 1}"
            file_timestamp = START_TIMESTAMP + index // CAMERA_COUNT * file_interval_s
            name = f"{camera}/{datetime.fromtimestamp(file_timestamp, UTC):%Y-%m-%dT%H-%M-%S}.mp4"
            (directory / "archive" / camera).mkdir(parents=True, exist_ok=True)
            (directory / "archive" / name).symlink_to(source_path.resolve())
            video = replace(
                template_video,
                id=index + 1,
                name=name,
                file=file_state._replace(identity=str(index)),
                media=template_video.media._replace(expected_duration_s=FILE_DURATION_S),
                assignment=CameraAssignment(camera, camera, camera),
                start=StartTime(file_timestamp, SOURCE_NAME),
                scan=template_video.scan._replace(covered_s=FILE_DURATION_S, checksums_json="[]"),
            )
            segment = FeatureSegment(
                0, FILE_DURATION_S, generate_features(pool, active_fraction, rng, rng.random() < event_fraction)
            )
            with db.atomic():
                save_videos(db, [video])
                store_result(
                    db,
                    video,
                    feature_sets,
                    ExtractionResult(
                        JobSegment(video.id, source_path, FILE_DURATION_S), {CROP_FEATURES: [segment]}, FILE_DURATION_S
                    ),
                    True,
                )


def print_measurement(title, measurement):
    print_row(title, f"{measurement.duration_s:.1f} s", f"{measurement.peak_memory_gb:.2f} GB")


def benchmark_report_page(seed_directory, work_directory):
    build_output(
        seed_directory,
        work_directory / "page",
        30 * 24 * CAMERA_COUNT // 48,
        0.15,
        file_interval_s=4 * 3600,
        event_fraction=0.5,
    )
    output_directory = work_directory / "page" / "out"
    for title in ("`report --top 1000`, cutting every clip", "the same again, reusing them"):
        print_measurement(title, measure_command(*VADSCAN_COMMAND, "report", "--top", 1000, "--out", output_directory))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((output_directory / "report.html").resolve().as_uri())
        page.keyboard.press("j")
        interactive_ms = page.evaluate("new Promise(done => requestAnimationFrame(() => done(performance.now())))")
        print_row(
            f"the page: 30 days, 16 cameras, {page.locator('.card').count():,} incidents",
            f"{interactive_ms / 1000:.1f} s",
            "",
        )


def benchmark_many_files(_, work_directory, file_count=50_000):
    directory = work_directory / "files"
    shutil.rmtree(directory, ignore_errors=True)
    video_bytes = write_video(directory / "source.mp4", 10, (64, 64), 2).read_bytes()

    def add_file(index):
        start_time = datetime.fromtimestamp(START_TIMESTAMP + index // 8 * 10, UTC)
        path = directory / "archive" / f"{start_time:%Y-%m-%d/%H}/camera{index % 8}/{start_time:%M.%S}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(video_bytes)

    for index in range(file_count):
        add_file(index)
    command = (*VADSCAN_COMMAND, "scan", directory / "archive", "--out", directory / "out")
    print_measurement(f"first `scan` of {file_count:,} tiny idle files", measure_command(*command))
    print_measurement("unchanged rescan", measure_command(*command))
    add_file(file_count)
    print_measurement("one file added", measure_command(*command))


BENCHMARKS = {"page": benchmark_report_page, "files": benchmark_many_files}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
    arguments = parser.parse_args()
    vadscan.scan(arguments.footage, out=arguments.work / "seed", top=0)
    print_table_header("", "time", "peak memory")
    for name in arguments.only:
        BENCHMARKS[name](arguments.work / "seed", arguments.work.resolve())

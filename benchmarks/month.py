"""Time incremental ranking and other commands on 30 days of 16 cameras: python benchmarks/month.py FOLDER WORK

FOLDER holds one camera's five-minute files, which are scanned once. Every recording of the month is a symlink to one
of these templates, with a copy of its features. Verification embeddings are copied too: as with extraction, their
cost is that of model inference. WORK is built once, and each run appends 12 hours of recordings.
"""

import argparse
import shutil
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import numpy as np
from playwright.sync_api import sync_playwright
from scale import CAMERA_COUNT, FILE_DURATION_S, START_TIMESTAMP, print_measurement
from timing import VADSCAN_COMMAND, measure_command, print_row, print_table_header

import vadscan
from vadscan.archive.catalog import Catalog
from vadscan.core.clock import DAY_S
from vadscan.core.video import CameraAssignment
from vadscan.storage import database, metadata
from vadscan.storage.verifications import VerificationSample
from vadscan.storage.videos import get_next_video_id, save_videos

DAY_COUNT = 30
TEMPLATE_SEGMENTS_SQL = (
    "from seed.extractions e join seed.spans s on extraction_id = e.id where video_id = :model and end_s > start_s + 1"
)
TEMPLATE_VISITS_SQL = (
    "from seed.stays join seed.stay_data using (id) where :followed and :model = video_id and :model = last_video_id"
)
COPY_FEATURES_STATEMENTS = (
    "insert into extractions (id, video_id, channel_id, revision, is_usable, is_complete, is_followed)"
    f" select :shift + channel_id, :video, channel_id, revision, 1, 1, :followed {TEMPLATE_SEGMENTS_SQL}",
    "insert into spans (id, extraction_id, start_s, end_s, sample_count, active_count, idle_s, skipped_s, faults)"
    " select :shift + channel_id, :shift + channel_id, start_s, end_s, sample_count, active_count,"
    f" idle_s, skipped_s, faults {TEMPLATE_SEGMENTS_SQL}",
    "insert into span_data (id, width, records, embeddings, runs)"
    " select :shift + channel_id, width, records, embeddings, runs"
    f" from seed.span_data join (select s.id, channel_id {TEMPLATE_SEGMENTS_SQL}) using (id)",
    "insert into stays (id, video_id, last_video_id, start_s, end_s, first, duration_s, started_at, what, label,"
    " best_video_id, best_s, best_after_s, box, picture_bytes)"
    " select 100 * :video + id, :video, :video, start_s, end_s, :started + start_s, duration_s,"
    " strftime('%Y-%m-%dT%H:%M:%S+00:00', :started + start_s, 'unixepoch'), what, label, :video, best_s, best_after_s,"
    f" box, picture_bytes {TEMPLATE_VISITS_SQL}",
    "insert into stay_data (id, spans, route, stops, points, width, looks, picture)"
    " select 100 * :video + id, json_array(json_array(:video, start_s, end_s)), route, stops,"
    f" points, width, looks, picture {TEMPLATE_VISITS_SQL}",
)


def append_recordings(work_directory, duration_s, *, with_visits):
    """Append `duration_s` of recordings for every camera, copying the features of the seed scan."""
    with database.open_database(work_directory / "seed") as seed_db:
        seed_catalog = Catalog(seed_db)
    template_videos = sorted(seed_catalog.list_videos(), key=lambda video: video.name)
    with database.open_database(work_directory / "out") as db:
        db.execute("attach ? as seed", [str(work_directory / "seed" / "vadscan.db")])
        start_timestamp = (
            db.execute("select max(started) + ? from videos", [FILE_DURATION_S]).fetchone()[0] or START_TIMESTAMP
        )
        videos = []
        video_ids = iter(range(get_next_video_id(db), 10**7))
        id_offset = db.execute("select ifnull(max(id), 0) from spans").fetchone()[0]
        with db.atomic():
            for file_timestamp in np.arange(start_timestamp, start_timestamp + duration_s, FILE_DURATION_S).tolist():
                for camera in (f"camera {index + 1}" for index in range(CAMERA_COUNT)):
                    template_video = template_videos[
                        (len(videos) // CAMERA_COUNT + len(videos) % CAMERA_COUNT) % len(template_videos)
                    ]
                    video_id = next(video_ids)
                    name = f"{camera}/{datetime.fromtimestamp(file_timestamp, UTC):%Y-%m-%d/%Y-%m-%dT%H-%M-%SZ}.mp4"
                    (work_directory / "archive" / name).parent.mkdir(parents=True, exist_ok=True)
                    (work_directory / "archive" / name).symlink_to(seed_catalog.get_path(template_video))
                    videos += [
                        replace(
                            template_video,
                            id=video_id,
                            name=name,
                            file=template_video.file._replace(identity=str(video_id)),
                            assignment=CameraAssignment(camera, camera, camera),
                            start=template_video.start._replace(timestamp=file_timestamp),
                        )
                    ]
                    save_videos(db, videos[-1:])
                    parameters = {
                        "model": template_video.id,
                        "video": video_id,
                        "started": file_timestamp,
                        "followed": with_visits,
                    }
                    for statement in COPY_FEATURES_STATEMENTS:
                        db.execute(statement, parameters | {"shift": id_offset + 10 * len(videos)})


def rerank_with_stub_verification(work_directory):
    with database.open_database(work_directory / "seed") as seed_db:
        width, embedding_bytes = seed_db.execute(
            "select width, embeddings from span_data where records = x''"
        ).fetchone()
    quantized_embeddings = np.frombuffer(embedding_bytes, np.int8).reshape(-1, width)

    def copy_verifications(settings, catalog, encoder, requests, *_):
        return (
            (VerificationSample(request.video_id, request.offset_s, quantized_embeddings), "int8")
            for request in requests
        )

    with patch("vadscan.verification.embedding.embed_verification_crops", copy_verifications):
        vadscan.rerank(out=work_directory / "out")


def build_month(directory, work_directory):
    vadscan.scan(directory, out=work_directory / "seed", top=0)
    shutil.copytree(work_directory / "seed", work_directory / "out")
    with database.open_database(work_directory / "out") as db, db.atomic():
        db.execute("delete from scores")
        db.execute("delete from videos")
        metadata.ROOTS.save(db, [(False, str(work_directory / "archive"))])
    append_recordings(work_directory, DAY_COUNT * DAY_S, with_visits=True)
    print_measurement(
        "the first ranking", measure_command(sys.executable, __file__, directory, work_directory, "--only-rank")
    )


def benchmark_page(output_directory):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((output_directory / "report.html").as_uri())
        next_frame_script = "new Promise(done => requestAnimationFrame(() => done(performance.now())))"
        print_row("the page, until it can be used", f"{page.evaluate(next_frame_script) / 1000:.1f} s", "")
        for title, action in (
            ("its tab of {} visits", "document.querySelector('[data-tab=visits]').click()"),
            ("one night of them", "urlState.navigate({ date: '2026-03-29', from: '18:00', to: '08:00' })"),
        ):
            start_ms = page.evaluate(f"(() => {{ const now = performance.now(); {action}; return now; }})()")
            duration_s = (page.evaluate(next_frame_script) - start_ms) / 1000
            print_row(title.format(page.inner_text("#visit-count").split()[0]), f"{duration_s:.1f} s", "")


def main(directory, work_directory, only_rank):
    if only_rank:
        return rerank_with_stub_verification(work_directory)
    print_table_header("", "time", "peak memory")
    if not (work_directory := work_directory.resolve()).exists():
        build_month(directory, work_directory)
    append_recordings(work_directory, DAY_S / 2, with_visits=False)
    print_measurement(
        "finding the visits of one more night, ranking and reporting",
        measure_command(sys.executable, __file__, directory, work_directory, "--only-rank"),
    )
    with database.open_database(work_directory / "out") as db:
        (visit_id,) = db.execute("select 'V' || max(id) from stays").fetchone()
    output_options, day_options = ("--out", work_directory / "out"), ("--since", "2026-03-30", "--until", "2026-03-30")
    for title, arguments in {
        "`report`, with nothing new": ["report"],
        "`search` of a day": ["search", "a white van", *day_options],
        "`search --like 1` of the month": ["search", "--like", 1],
        "`export --scores` of one camera's day": [
            "export",
            "--scores",
            work_directory / "a.csv",
            "--camera",
            "camera 1",
            *day_options,
        ],
        "`digest` of a day": ["digest", *day_options, "--to", work_directory / "day.eml"],
        "`visits` of a day": ["visits", *day_options],
        "`changes` of a spot, in an hour": [
            *("changes", "--camera", "camera 1", "--box", "0.1,0.1,0.3,0.3"),
            *("--since", "2026-03-30 22:00", "--until", "2026-03-30 23:00"),
        ],
        "`recap` of an hour": ["recap", "--camera", "camera 1", *day_options, "--hours", "22-23"],
        "`export --timestamp` of a visit": ["export", visit_id, "--timestamp"],
        "the same with `--blur`": ["export", visit_id, "--blur"],
    }.items():
        print_measurement(title, measure_command(*VADSCAN_COMMAND, *arguments, *output_options))
    return benchmark_page(work_directory / "out")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    main(arguments.folder, arguments.work, arguments.only_rank)

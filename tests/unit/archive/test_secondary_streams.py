"""Tests that a file is skipped as a sub-stream or export only if its frames match the main stream's."""

import shutil

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.stub_workers import InProcessWorkers

from vadscan.archive import secondary_streams
from vadscan.archive.assignment import update_assignments
from vadscan.archive.catalog import Catalog
from vadscan.archive.deduplication import mark_duplicates
from vadscan.archive.discovery import discover_archive, list_files
from vadscan.config.options import ScanOptions
from vadscan.config.settings import Settings
from vadscan.core.scope import Scope
from vadscan.core.video import DUPLICATE, PENDING
from vadscan.storage import database, metadata
from vadscan.storage.videos import save_videos

SETTINGS = Settings(timezone="UTC")
MAIN_PATH = "yard/20260314_140000.mp4"
CANDIDATE_PATH = "yard_extra/20260314_140000.mp4"
BLACK_EFFECT = synthetic_video.create_effect(0, 99, np.zeros_like)


@pytest.fixture
def db(tmp_path):
    (tmp_path / "out").mkdir()
    with database.open_database(tmp_path / "out", create=True) as opened_db:
        yield opened_db


def write_video(tmp_path, name, *actors, **kwargs):
    return synthetic_video.write_video(tmp_path / "cctv" / name, 6, *actors, **kwargs)


def discover_videos(db, tmp_path):
    """Run discovery, and return (camera, status) by file name."""
    catalog, options = Catalog(db), ScanOptions(out=tmp_path / "out")
    discover_archive(
        db, SETTINGS, catalog, list_files(tmp_path / "cctv", options, None), InProcessWorkers(1), options, Scope()
    )
    return {video.name: (video.camera, video.scan.status) for video in catalog.videos.values()}


@pytest.mark.parametrize(
    ("main", "candidate"),
    [
        (MAIN_PATH, CANDIDATE_PATH),
        (MAIN_PATH, "yard_extra/20260314_150000.mp4"),
        ("yard_20260314_140000.mp4", "yard_sub_20260314_140000.mp4"),
        ("yard/20260314_140000.mp4", "yard/exports/20260314_140000.mp4"),
        ("recordings/2026-03-14/14/yard/00.00.mp4", "recordings/2026-03-14/14/yard@sub/00.00.mp4"),
        ("recordings/2026-03-14/14/yard/00.00.mp4", "exports/yard_20260314_140000-20260314_140006_abc123.mp4"),
        ("yard/RecM02_20260314_140000_140006_1_2.mp4", "yard/RecS02_20260314_140000_140006_1_2.mp4"),
        ("yard_ch1_main_20260314140000_20260314140006.mp4", "yard_ch1_extra_20260314140000_20260314140006.mp4"),
    ],
)
def test_candidate_with_different_scene_is_a_separate_camera(db, tmp_path, main, candidate):
    write_video(tmp_path, main)
    write_video(tmp_path, candidate, scene=1)
    results = discover_videos(db, tmp_path)
    assert (results[main][1], results[candidate][1]) == (PENDING, PENDING)
    assert results[main][0] != results[candidate][0]
    assert discover_videos(db, tmp_path) == results


@pytest.mark.parametrize(
    ("main_actors", "candidate_actors", "expected"),
    [
        (
            [synthetic_video.create_walker(1, 5)],
            [synthetic_video.create_walker(1, 5), synthetic_video.draw_clock],
            ("yard", DUPLICATE),
        ),
        ([], [synthetic_video.create_walker(1, 5)], ("yard", PENDING)),
        ([synthetic_video.create_walker(1, 5)], [], ("yard", PENDING)),
        ([], [synthetic_video.create_fire(2.7, 4.7)], ("yard", PENDING)),
        ([BLACK_EFFECT], [BLACK_EFFECT], ("yard", PENDING)),
        ([BLACK_EFFECT], [], ("yard_extra", PENDING)),
    ],
    ids=[
        "equal content",
        "a person in the candidate",
        "a person in the main stream",
        "a fire",
        "both black",
        "one black",
    ],
)
def test_candidate_is_skipped_only_if_frames_match(db, tmp_path, main_actors, candidate_actors, expected):
    write_video(tmp_path, MAIN_PATH, *main_actors, size=(640, 360), noise=2)
    write_video(tmp_path, CANDIDATE_PATH, *candidate_actors, size=(352, 288), fps=5, start_offset_s=0.7)
    assert discover_videos(db, tmp_path)[CANDIDATE_PATH] == expected


def test_each_file_is_compared_once(db, tmp_path, monkeypatch):
    compared_names, compare_streams = [], secondary_streams.compare_streams

    def record_comparisons(tasks):
        compared_names.extend(task.candidate.path.name for task in tasks)
        return compare_streams(tasks)

    monkeypatch.setattr(secondary_streams, "compare_streams", record_comparisons)
    names = [f"20260314_14{minute}000.mp4" for minute in range(3)]
    for name, scene in zip(names, (0, 0, 1), strict=True):
        write_video(tmp_path, f"yard/{name}")
        write_video(tmp_path, f"yard_extra/{name}", scene=scene)
        discover_videos(db, tmp_path)
    results = discover_videos(db, tmp_path)
    assert [results[f"yard_extra/{name}"][1] for name in names] == [DUPLICATE, DUPLICATE, PENDING]
    assert compared_names == names


@pytest.mark.parametrize(("scene", "expected"), [(0, ("yard", DUPLICATE)), (1, ("yard_extra", PENDING))])
def test_file_skipped_by_name_is_compared_when_it_becomes_reachable(db, tmp_path, scene, expected):
    write_video(tmp_path, MAIN_PATH)
    write_video(tmp_path, CANDIDATE_PATH, scene=scene)
    discover_videos(db, tmp_path)
    catalog = Catalog(db)
    video = next(video for video in catalog.videos.values() if video.name == CANDIDATE_PATH)
    video.assignment = video.assignment._replace(camera="yard", inferred_camera="yard", is_secondary_stream=True)
    video.scan, video.scene = video.scan._replace(status=DUPLICATE), None
    save_videos(db, [video])
    metadata.ASSIGNMENT_HASH.save(db, "by version 1")
    metadata.STREAM_COMPARISONS.save(db, {})
    shutil.move(tmp_path / "cctv", tmp_path / "unmounted")
    update_assignments(db, SETTINGS, catalog, InProcessWorkers(1))
    mark_duplicates(db, catalog)
    assert video.scan.status == PENDING
    shutil.move(tmp_path / "unmounted", tmp_path / "cctv")
    assert discover_videos(db, tmp_path)[CANDIDATE_PATH] == expected

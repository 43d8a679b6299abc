"""Which samples are verified, and how verifications become incidents."""

import shutil

from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import (
    scan_archive,
)

import vadscan


def test_each_visit_is_verified(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4",
        50,
        synthetic_video.create_walker(10, 20, height_fraction=0.5),
        synthetic_video.create_walker(35, 45, height_fraction=0.5),
    )
    scan_archive(tmp_path)
    verifications = query_database(
        tmp_path / "out", "select start_s from spans join span_data using (id) where records = x''"
    )
    assert {start_s > 30 for (start_s,) in verifications} == {False, True}


def test_verifications_survive_deleted_footage_and_apply_to_new_prompts(scanned_archive):
    shutil.rmtree(scanned_archive / "archive")
    (scanned_archive / "out" / "prompts.toml").write_text(
        'normal = ["a street"]\n[abnormal]\nblaze = ["flames", "a big fire"]'
    )
    assert {
        incident.camera
        for incident in vadscan.rerank(out=scanned_archive / "out").standing_out
        if incident.kind == "blaze"
    } >= {
        "gate",
        "yard",
    }


def test_verifications_are_bounded_and_not_repeated(tmp_path):
    walkers = (synthetic_video.create_walker(start_s, start_s + 5) for start_s in range(20, 250, 15))
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 250, synthetic_video.create_fire(5, 8), *walkers, fps=5)
    count_sql = "select count(*) from span_data where records = x''"
    scan_archive(tmp_path)
    initial_rows = query_database(tmp_path / "out", count_sql)
    vadscan.rerank(out=tmp_path / "out")
    assert query_database(tmp_path / "out", count_sql) == initial_rows
    assert 2 <= initial_rows[0][0] <= 11


def test_samples_near_a_certain_alarm_are_not_verified(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 20, synthetic_video.create_fire(4, 10))
    (incident,) = scan_archive(tmp_path).standing_out
    offsets_s = query_database(
        tmp_path / "out", "select start_s from spans join span_data using (id) where records = x''"
    )
    assert incident.grade == "strong"
    assert sum(4 <= offset_s < 10 for (offset_s,) in offsets_s) == 1

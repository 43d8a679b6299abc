"""Search by text and by example with the real models."""

import cv2
import pytest
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.outputs import query_database

import vadscan

pytestmark = pytest.mark.usefixtures("in_process_workers")

FIRE_QUERY = "a fire with flames and smoke"


def test_search_returns_each_fire_once_in_descending_score_order(scanned_archive):
    hits = vadscan.search(FIRE_QUERY, out=scanned_archive / "out", top=5)
    assert sorted(hit.camera for hit in hits[:3]) == ["archive", "gate", "yard"]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert hits[2].score > hits[3].score + 0.02


def test_search_accepts_incident_rank_file_offset_or_image_as_example(scanned_archive, tmp_path):
    output_directory, image = scanned_archive / "out", synthetic_video.render_street(1).copy()
    synthetic_video.create_walker(1, 9)(image, 5)
    cv2.imwrite(str(tmp_path / "me@home.png"), image[..., ::-1])
    ((path,),) = query_database(
        output_directory, "select json_extract(details, '$.peak_path') from incidents where rank = 1"
    )
    assert vadscan.search(like=1, out=output_directory)[0].peak_path == path
    assert vadscan.search(like="yard/05.00.mp4@0:05", out=output_directory)[0].path.endswith("yard/05.00.mp4")
    assert vadscan.search(like=tmp_path / "me@home.png", out=output_directory)[0].path.endswith("yard/00.00.mp4")
    assert_one_line_error(invoke_cli("search", "--like", "99", "--out", output_directory), "no incident 99")
    assert_one_line_error(invoke_cli("search", "--out", output_directory), "either", status=2)


def test_search_warns_when_no_result_is_verified(scanned_archive):
    assert (
        "Nothing convincing" in invoke_cli("search", "a giraffe", "--top", 3, "--out", scanned_archive / "out").stderr
    )
    assert vadscan.search("a fire with flames and smoke", out=scanned_archive / "out", top=1)[0].grade == "match"

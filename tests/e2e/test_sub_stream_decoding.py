"""Extraction decodes a matching sub-stream in place of the main stream.

How many main stream frames are decoded depends on how the real models classify each crop.
"""

import pytest
from helpers import synthetic_video
from helpers.extraction_probes import query_visits
from helpers.outputs import query_database
from helpers.scans import scan_archive

pytestmark = pytest.mark.usefixtures("in_process_workers")

MAIN_STREAM_SIZE = (960, 540)  # (width, height) in pixels
SUB_STREAM_SIZE = (320, 180)  # (width, height) in pixels


def write_stream_file(root, stream, start_offset_s, duration_s, *, name_offset_s=None, size=SUB_STREAM_SIZE, **options):
    name = f"gate_{stream}_20260314_1200{start_offset_s if name_offset_s is None else name_offset_s:02}.mp4"
    actors = (
        synthetic_video.create_walker(8, 18, height_fraction=0.4),
        synthetic_video.create_speck(24.5, 26.5, size[1] // 50),
    )
    return synthetic_video.write_video(
        root / "archive" / name, duration_s, *actors, start_offset_s=start_offset_s, size=size, noise=1, **options
    )


@pytest.mark.parametrize(
    "sub_stream_files",
    [
        [(0, 15, 0), (15, 15, 15)],
        [(0, 7, 0), (7, 12, 7), (19, 11, 19)],
        [(-0.5, 31, 0)],
    ],
    ids=["cut alike", "cut elsewhere", "a second out"],
)
def test_sub_stream_is_decoded_instead_of_main_stream(tmp_path, packet_counts, sub_stream_files):
    for start_offset_s in (0, 15):
        write_stream_file(tmp_path, "main", start_offset_s, 15, size=MAIN_STREAM_SIZE)
    for start_offset_s, duration_s, name_offset_s in sub_stream_files:
        write_stream_file(tmp_path, "sub", start_offset_s, duration_s, name_offset_s=name_offset_s)
    summary = scan_archive(tmp_path, top=0)
    assert (len(summary.cameras), summary.sum_coverage("scanned_s")) == (1, pytest.approx(30))
    assert packet_counts["decoded", 540] < 120 < packet_counts["decoded", 180]
    assert query_visits(tmp_path)[0] == (
        "gate_main_20260314_120000.mp4",
        pytest.approx(8.3, abs=0.6),
        pytest.approx(17.7, abs=0.6),
    )
    assert query_database(
        tmp_path / "out",
        "select 1 from frame_scores where not idle and path like '%15.mp4' and offset_s between 9.5 and 11.5",
    )


@pytest.mark.parametrize("defect", ["another scene", "cut off", "too short"])
def test_mismatched_or_incomplete_sub_stream_falls_back_to_main_stream(stub_models, tmp_path, defect):
    write_stream_file(tmp_path, "main", 0, 20, size=MAIN_STREAM_SIZE)
    sub_stream_path = write_stream_file(
        tmp_path,
        "sub",
        0,
        6 if defect == "too short" else 20,
        scene=5 * (defect == "another scene"),
        options=synthetic_video.H264_OPTIONS,
    )
    if defect == "cut off":
        data = bytearray(sub_stream_path.read_bytes())
        data[len(data) // 4 : -6000] = bytes(len(data) - 6000 - len(data) // 4)
        sub_stream_path.write_bytes(data)
    scan_archive(tmp_path, top=0)
    assert ("gate_main_20260314_120000.mp4", pytest.approx(8.3, abs=0.6), pytest.approx(17.7, abs=0.6)) in query_visits(
        tmp_path
    )

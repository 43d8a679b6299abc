"""Encoded and remuxed segments contain every frame, in order."""

import pytest
from helpers.indexed_video import FRAME_COUNT, GOP_SIZE, Case, read_index, read_indices, write_indexed_video

from vadscan.archive import probe
from vadscan.core.file_segment import FileSegment
from vadscan.media import remuxer
from vadscan.media.demuxer import Demuxer
from vadscan.media.encoder import EncodingProfile, encode_segments

CASES = [
    *(
        Case(container, encoder)
        for container in ("avi", "h264", "mpegts", "vob", "matroska", "mp4")
        for encoder in ("h264", "h264 pyramid", "h264 open")
    ),
    *(
        Case(container, encoder)
        for container in ("hevc", "mpegts", "vob", "matroska", "mp4")
        for encoder in ("hevc", "hevc pyramid", "hevc open")
    ),
    *(Case("avi", encoder) for encoder in ("h264 b", "h264 interlaced", "mpeg4 b", "mpeg2 b", "mjpeg")),
    *(Case("asf", encoder) for encoder in ("h264 pyramid", "mpeg4 b")),
    *(Case(container, "mpeg2 b", 25) for container in ("mpeg2video", "vob", "mpegts")),
    Case("m4v", "mpeg4 b"),
    Case("avi", "mpeg4 b", variant="packed"),
    *(
        Case(container, "h264 pyramid", fps)
        for container in ("avi", "h264", "mpegts", "matroska", "mp4")
        for fps in (50, 60, 120)
    ),
    *(
        Case(container, encoder, variant="variable")
        for container in ("mpegts", "matroska", "mp4")
        for encoder in ("h264", "h264 pyramid")
    ),
    *(Case(container, "h264 pyramid", variant="stored order") for container in ("mpegts", "matroska", "mp4")),
    *(Case(container, "h264 open", variant="undeclared") for container in ("avi", "mpegts")),
    *(Case("matroska", encoder, variant="duplicate") for encoder in ("h264", "h264 pyramid", "mjpeg")),
]


def assert_exported(segments, expected, directory):
    encode_segments(segments, directory / "playable.mp4", EncodingProfile(1080), thread_count=1)
    assert read_indices(directory / "playable.mp4") == list(expected)
    original_path = directory / f"original.{remuxer.select_extension(segments[0])}"
    remuxer.remux_segments(segments, original_path, with_audio=True)
    indices = read_indices(original_path)
    assert indices == list(range(indices[0], indices[-1] + 1))
    assert expected[0] - GOP_SIZE <= indices[0] <= expected[0] <= expected[-1] <= indices[-1]


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(map(str, case)).strip())
def test_exports_contain_every_frame_in_order(tmp_path, monkeypatch, case):
    monkeypatch.setattr(probe, "SEGMENT_DURATION_S", 1 + 10 / case.fps)
    first_path, second_path = (write_indexed_video(tmp_path / str(index), case, index) for index in (0, FRAME_COUNT))
    (metadata,) = probe.probe_files((probe.ProbeTask(first_path, first_path.stat().st_size),))
    with Demuxer(first_path) as demuxer:
        list(demuxer.iter_packets())
        duration_s = demuxer.end_s

    def create_segment(path, start_index, end_index=None):
        start_s = case.get_tick(start_index) / case.fps
        end_s = duration_s if end_index is None else case.get_tick(end_index) / case.fps
        seek_point = next(
            (candidate for candidate in reversed(metadata.seek_points) if candidate.offset_s <= start_s), None
        )
        return FileSegment(path, start_s, end_s, seek_point, is_continuous=True)

    for start_index, end_index in ((11, 34), (24, 38), (35, 37)):
        assert_exported([create_segment(first_path, start_index, end_index)], range(start_index, end_index), tmp_path)
        assert read_index(remuxer.read_image(create_segment(first_path, start_index), 64)) == start_index
    assert_exported(
        [create_segment(first_path, 40), create_segment(second_path, 0)], range(40, 2 * FRAME_COUNT), tmp_path
    )

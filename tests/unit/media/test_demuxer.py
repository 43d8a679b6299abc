"""Unusual and damaged files: each gets the correct status, duration and frames."""

import http.server
import io
import struct
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import synthetic_video
from helpers.platforms import IS_WINDOWS

from vadscan.archive import probe, scenes
from vadscan.core.file_segment import FileSegment
from vadscan.media.demuxer import Demuxer
from vadscan.media.remuxer import read_image

WALKER = synthetic_video.create_walker(0, 6)

H265_ENCODING = {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"}}

REORDERED_ENCODING = {"options": {"preset": "veryfast", "bf": "3", "sc_threshold": "0"}}


def probe_file(path):
    return probe.probe_files((probe.ProbeTask(path, path.stat().st_size),))[0]


def write_video(path, seconds=6, **options):
    return synthetic_video.write_video(path, seconds, WALKER, **{"gop": 10, "noise": 3} | options)


def make_edited_factory(name, edit_bytes, **options):
    def create_file(directory):
        path = write_video(directory / name, **options)
        path.write_bytes(edit_bytes(path.read_bytes()))
        return path

    return create_file


def make_concatenated_factory(*parts):
    def create_file(directory):
        data = b"".join(write_video(directory / "part.ts", **options).read_bytes() for options in parts)
        (directory / "joined.ts").write_bytes(data)
        return directory / "joined.ts"

    return create_file


def wrap_in_dahua_container(h264_bytes):
    data = b""
    with av.open(io.BytesIO(h264_bytes)) as container:
        for index, packet in enumerate(demuxed for demuxed in container.demux() if demuxed.size):
            date = 26 << 26 | 3 << 22 | 14 << 17 | 14 << 12 | index // 10  # 2026-03-14 14:00
            extension = bytes([0x80, 0, 320 // 8, 180 // 8, 0x81, 0, 8, 10])
            size = 32 + len(extension) + packet.size
            frame_type = 0xFD if packet.is_keyframe else 0xFC
            data += b"DHAV" + struct.pack("<B3xIIIHBx", frame_type, index, size, date, 100 * index, len(extension))
            data += extension + bytes(packet) + b"dhav" + struct.pack("<I", size)
    return data


def zero_middle_bytes(data):
    return data[: len(data) // 2] + bytes(len(data) // 20) + data[len(data) // 2 + len(data) // 20 :]


def make_remuxed_factory(name, skip_s=0, **options):
    def create_file(directory):
        with (
            av.open(write_video(directory / "source.mp4")) as source,
            av.open(directory / name, "w", options=options) as output,
        ):
            stream = output.add_stream_from_template(source.streams.video[0])
            for packet in (demuxed for demuxed in source.demux() if demuxed.size):
                shift_ticks = round(skip_s / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts - shift_ticks, packet.dts - shift_ticks, stream
                output.mux(packet)
        return directory / name

    return create_file


def make_truncated_factory(create_file):
    def create_truncated_file(directory):
        path = create_file(directory)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        return path

    return create_truncated_file


def make_file_factory(name, **options):
    return lambda directory: write_video(directory / name, **options)


# case name: (file factory, (min, max) seconds covered, substring of the expected problem)
CASES = {
    "raw H.264": (make_file_factory("a.h264"), (6, 6), None),
    "raw H.265 with reordered frames": (make_file_factory("a.265", **H265_ENCODING), (6, 6), None),
    "HEVC": (make_file_factory("a.mp4", **H265_ENCODING), (6, 6), None),
    "Matroska with reordered frames": (make_file_factory("a.mkv", **REORDERED_ENCODING), (6, 6), None),
    "Motion JPEG": (make_file_factory("a.avi", codec="mjpeg", options={}), (6, 6), None),
    "sound as well": (make_file_factory("a.mp4", container="mov", sound="pcm_alaw"), (6, 6), None),
    "program stream named .mp4": (make_file_factory("a.mp4", container="vob"), (5.8, 6.1), None),
    "Hikvision header": (
        make_edited_factory("a.mp4", lambda data: b"IMKH" + bytes(36) + data, container="vob"),
        (5.8, 6.1),
        None,
    ),
    "Dahua": (
        make_edited_factory("14.00.00-14.00.06[R][0@0][0].dav", wrap_in_dahua_container, container="h264"),
        (5.8, 6.1),
        None,
    ),
    "a name like an address": (
        make_file_factory(f"{'' if IS_WINDOWS else 'rtsp:14:00:00'} #1 100%d.mp4"),
        (6, 6),
        None,
    ),
    "one keyframe": (make_file_factory("a.mp4", seconds=60, gop=9999), (60, 60), None),
    "variable rate": (
        make_file_factory("a.mp4", times=lambda index: index if index < 30 else 4 * index - 90),
        (14.6, 15.1),
        None,
    ),
    "a picture every five seconds": (
        make_file_factory("a.mkv", seconds=1, times=lambda index: 50 * index),
        (45, 50),
        None,
    ),
    "one frame": (make_file_factory("a.mp4", seconds=0.1), (0.1, 0.1), None),
    "late start": (make_file_factory("a.ts", first_pts=500_000), (6, 6), None),
    "jumps": (make_concatenated_factory({}, {"first_pts": 500_000}, {}), (18, 18), None),
    "size change": (make_concatenated_factory({}, {"first_pts": 60, "size": (480, 360)}), (12, 12), None),
    "edit list": (make_remuxed_factory("a.mp4", skip_s=2.5), (3.5, 3.5), None),
    "fragmented": (make_remuxed_factory("a.mp4", movflags="frag_keyframe+empty_moov"), (6, 6), None),
    "damaged middle": (make_edited_factory("a.mp4", zero_middle_bytes), (5, 6), "damaged at 0:0"),
    "damaged transport stream": (make_edited_factory("a.ts", zero_middle_bytes), (5, 6), "damaged at 0:0"),
    "cut-off MP4": (
        make_truncated_factory(make_remuxed_factory("a.mp4", movflags="faststart")),
        (2, 3.5),
        "cut off at",
    ),
    "cut-off Matroska": (make_truncated_factory(make_file_factory("a.mkv")), (2, 3.5), "cut off at"),
    "no index": (make_truncated_factory(make_file_factory("a.mp4")), (0, 0), "without its index"),
    "empty": (make_edited_factory("a.mp4", lambda _: b""), (0, 0), "empty"),
}


@pytest.mark.parametrize(("create_file", "duration_range_s", "problem"), CASES.values(), ids=CASES)
def test_extraction_reports_covered_duration_and_problem(
    tmp_path, extract_with_stub_models, create_file, duration_range_s, problem
):
    result = extract_with_stub_models(create_file(tmp_path))
    assert duration_range_s[0] - 0.01 <= result.covered_s <= duration_range_s[1] + 0.01
    assert problem in result.problem if problem else result.problem is None
    offsets_s = [
        offset_s for segment in result.features.get("views", ()) for offset_s in segment.features.samples["offset_s"]
    ]
    assert offsets_s == sorted(set(offsets_s))
    assert not duration_range_s[0] or offsets_s[-1] > duration_range_s[0] - 0.6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264", "a.mpg"])
def test_random_corruption_yields_features_or_a_problem(tmp_path, extract_with_stub_models, name):
    original_bytes, rng = (
        np.fromfile(write_video(tmp_path / name, 3, **REORDERED_ENCODING), np.uint8),
        np.random.default_rng(0),
    )
    for _ in range(12):
        data = original_bytes.copy()
        for start in (*rng.integers(len(data), size=6), rng.integers(600), len(data) - rng.integers(9, 900)):
            data[start : start + 8] = rng.integers(256, size=len(data[start : start + 8]))
        data.tofile(tmp_path / name)
        probe_result, result = probe_file(tmp_path / name), extract_with_stub_models(tmp_path / name)
        scenes.sample_first_frames(((tmp_path / name, 0),))
        assert not (probe_result.is_retryable or result.needs_retry)
        assert bool(result.features) == (result.covered_s > 0)
        assert result.features or result.problem


def test_timestamp_jump_is_a_discontinuity(tmp_path, extract_with_stub_models):
    result = extract_with_stub_models(make_concatenated_factory({}, {"first_pts": 660})(tmp_path))
    assert np.allclose([(segment.start_s, segment.end_s) for segment in result.features["views"]], [(0, 6), (6, 12)])
    assert np.allclose(result.discontinuities, [(6, 60)])


def test_probe_reads_dahua_wall_clock(tmp_path):
    probe_result = probe_file(make_edited_factory("a.dav", wrap_in_dahua_container, container="h264")(tmp_path))
    assert probe_result.wall_clock_timestamp == 1773496800


@pytest.mark.parametrize(
    ("prepare", "expected"),
    [
        (lambda stream: stream.set_display_rotation(90), np.rot90(synthetic_video.render_street())),
        (
            lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(1, 2)),
            synthetic_video.render_street(0, (160, 180)),
        ),
    ],
    ids=["rotation", "non-square pixels"],
)
def test_read_image_applies_rotation_and_pixel_aspect_ratio(tmp_path, prepare, expected):
    image = read_image(FileSegment(synthetic_video.write_video(tmp_path / "a.mp4", 1, prepare=prepare), 0, 1), 720)
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < 6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264", "a.mpg", "a.avi"])
def test_demuxing_resumes_exactly_at_each_seek_point(tmp_path, monkeypatch, name):
    monkeypatch.setattr(probe, "SEGMENT_DURATION_S", 3.0)
    path = write_video(tmp_path / name, 10, **REORDERED_ENCODING)
    probe_result = probe_file(path)

    def read_packets(seek_point):
        with Demuxer(path) as demuxer:
            return [
                (timed_packet.packet_index, round(timed_packet.offset_s, 2), timed_packet.packet.size)
                for timed_packet in demuxer.iter_packets(seek_point)
            ]

    assert len(probe_result.seek_points) >= 3
    assert all(
        read_packets(seek_point) == read_packets(None)[seek_point.packet_index :]
        for seek_point in probe_result.seek_points
    )


@pytest.mark.parametrize(
    "create_file",
    [
        make_file_factory("a.mp4", **REORDERED_ENCODING),
        make_file_factory("a.mkv", **H265_ENCODING),
        make_remuxed_factory("a.mp4", skip_s=1.5),
    ],
)
def test_index_seek_returns_same_image_as_sequential_read(tmp_path, create_file):
    path = create_file(tmp_path)
    for offset_s in (0.2, 2.0, 2.9, 3.7):
        seek_image, sequential_image = (
            read_image(FileSegment(path, offset_s, 9, None, is_continuous), 180) for is_continuous in (True, False)
        )
        assert np.array_equal(seek_image, sequential_image)


def test_playlist_opens_neither_file_nor_url(tmp_path, extract_with_stub_models):
    requested_paths = []

    class RecordingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

    referenced_path = write_video(tmp_path / "other.ts")
    with http.server.HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hls_template = "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{}\n#EXT-X-ENDLIST\n"
        playlists = [
            "ffconcat version 1.0\nfile other.ts\n",
            *map(hls_template.format, (referenced_path, f"http://127.0.0.1:{server.server_port}/a.ts")),
        ]
        for text in playlists:
            (tmp_path / "list.mp4").write_text(text)
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(tmp_path)
                assert extract_with_stub_models(tmp_path / "list.mp4").covered_s == 0
        server.shutdown()
    assert not requested_paths


@pytest.mark.parametrize("name", ["huge.mp4", "huge.h264", "huge.ts"])
def test_frame_above_pixel_limit_is_rejected(tmp_path, extract_with_stub_models, name):
    path = synthetic_video.write_video(tmp_path / name, 0.1, size=(8400, 4608))
    synthetic_video.render_street.cache_clear()
    assert "limit of 8192x4608" in extract_with_stub_models(path).problem

"""The frames, audio, colors and overlays of exported files."""

import hashlib
import json

import av
import numpy as np
import pytest
from av.video.reformatter import Colorspace
from helpers import synthetic_video
from helpers.indexed_video import (
    FRAME_COUNT,
    Case,
    read_indices,
    write_indexed_video,
)
from helpers.outputs import (
    read_playable_frames,
)

import vadscan


def test_timestamp_overlay_advances_in_playable_copy(scanned_archive):
    plain, timestamped = (
        vadscan.export("00.00.mp4@0-3", out=scanned_archive / "out", timestamp=has_timestamp)[0]
        for has_timestamp in (False, True)
    )
    first, same_second, next_second = (frame[-12:, :140] for frame in read_playable_frames(timestamped)[2:15:6])
    assert np.median(first) < 40 < np.median(read_playable_frames(plain)[2][-12:, :140])
    assert np.abs(first - same_second).max() < 90 < np.abs(first - next_second).max()
    assert (timestamped / "original.mkv").exists()


@pytest.mark.parametrize(("height", "colorspace"), [(720, Colorspace.ITU709), (360, Colorspace.ITU601)])
def test_playable_copy_preserves_displayed_colors_of_untagged_source(tmp_path, height, colorspace):
    red_effect = synthetic_video.create_effect(0, 9, lambda image: np.full_like(image, (200, 60, 30)))
    path = synthetic_video.write_video(tmp_path / "a" / "a.mp4", 1, red_effect, size=(height * 16 // 9, height))
    vadscan.scan(tmp_path / "a", out=tmp_path, top=0)
    with av.open(path) as source, av.open(vadscan.export("a.mp4@0-", out=tmp_path)[0] / "playable.mp4") as copy:
        original, playable = next(source.decode(video=0)), next(copy.decode(video=0))
    expected_rgb = original.to_ndarray(format="rgb24", src_colorspace=colorspace)[99, 99]
    assert playable.colorspace == 1
    assert playable.to_ndarray(format="rgb24", src_colorspace=Colorspace.ITU709)[99, 99].tolist() == pytest.approx(
        expected_rgb.tolist(), abs=4
    )


def test_export_range_includes_frames_past_declared_duration(tmp_path):
    (tmp_path / "archive").mkdir()
    write_indexed_video(
        tmp_path / "archive" / "gate_20260314_140000.mp4", Case("mp4", "h264 pyramid", variant="variable")
    )
    vadscan.scan(tmp_path / "archive", out=tmp_path / "out", top=0)
    directories = vadscan.export("gate_20260314_140000.mp4@0-", out=tmp_path / "out")
    directories += vadscan.export(out=tmp_path / "out", since="2026-03-14 14:00")
    exported = [read_indices(path / name) for path in directories for name in ("playable.mp4", "original.mkv")]
    assert exported == [list(range(FRAME_COUNT))] * 4


def decode_video(path):
    """Return the video frames as arrays, and the audio duration in seconds."""
    with av.open(path) as container:
        frames = list(container.decode())
    images = [frame.to_ndarray() for frame in frames if isinstance(frame, av.VideoFrame)]
    return images, sum(frame.samples / frame.sample_rate for frame in frames if isinstance(frame, av.AudioFrame))


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_time_range_across_files_is_exported_losslessly_with_audio(scanned_archive):
    time_range = {"since": "2026-03-14 23:59:17", "until": "2026-03-14 23:59:33"}
    (directory,) = vadscan.export(out=scanned_archive / "out", cameras=["gate"], **time_range)
    manifest = json.loads((directory / "manifest.json").read_text())
    assert [(source["start_s"], source["end_s"]) for source in manifest["sources"]] == [(7, 10), (0, 10), (0, 3)]
    assert manifest["sources"][0]["from"] == "2026-03-14T23:59:17+00:00"
    assert all(
        source["sha256"] == compute_sha256(scanned_archive / "archive" / source["path"])
        for source in manifest["sources"]
    )
    assert all(file["sha256"] == compute_sha256(directory / file["name"]) for file in manifest["files"])
    assert manifest["files"][0]["begins_early_s"] == 1
    source_images = [
        image
        for source in manifest["sources"]
        for image in decode_video(scanned_archive / "archive" / source["path"])[0]
    ]
    (original, original_audio_s), (playable, audio_s) = (
        decode_video(directory / "original.mkv"),
        decode_video(directory / "playable.mp4"),
    )
    assert np.array_equal(original, source_images[60:230])
    assert (len(playable), audio_s, original_audio_s) == (160, pytest.approx(16, abs=0.5), pytest.approx(17, abs=0.5))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"container": "mov", "sound": "pcm_alaw"}),
        ("a.mkv", {"options": {"preset": "veryfast", "bf": "3"}}),
        ("a.ts", {"first_pts": 90_000, "sound": "aac"}),
        ("a.h264", {}),
        ("a.mpg", {}),
        ("a.avi", {"codec": "mjpeg", "options": {}}),
        ("a.mp4", {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "log-level=none"}}),
    ],
)
def test_clip_and_export_are_written_for_each_video_format(tmp_path, name, options):
    synthetic_video.write_video(tmp_path / "archive" / name, 10, synthetic_video.create_fire(5, 6), **options)
    top_incident = vadscan.scan(tmp_path / "archive", out=tmp_path / "out", top=1).incidents[0]
    (directory,) = vadscan.export(1, out=tmp_path / "out")
    (clip,), (original,) = (tmp_path / "out" / "media").glob("*.mp4"), directory.glob("original.*")
    for path in (clip, original, directory / "playable.mp4"):
        images, audio_s = decode_video(path)
        with av.open(path) as container:
            fps = float(container.streams.video[0].guessed_rate) if path == clip else 10
        assert top_incident.duration_s - 0.2 <= len(images) / fps <= top_incident.duration_s + 2.5
        assert (audio_s > top_incident.duration_s - 0.5) == ("sound" in options)

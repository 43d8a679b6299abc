"""Idle skipping misses no event."""

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.extraction import concatenate_features

from vadscan.core.event_duration import EXHAUSTIVE_MIN_EVENT_DURATION, MinEventDuration
from vadscan.core.features import SampleFlag

X264_OPTIONS = {"preset": "veryfast", "sc_threshold": "0"}

X265_PARAMETERS = "log-level=none:pools=none:scenecut=0"

CONSTANT_BITRATE_OPTIONS = {"b": "400k", "minrate": "400k", "maxrate": "400k", "bufsize": "200k"}

ENCODINGS = {
    "H.264": {},
    "clean picture": {"noise": 0},
    "heavy noise": {"noise": 10},
    "constant rate": {"options": X264_OPTIONS | CONSTANT_BITRATE_OPTIONS | {"nal-hrd": "cbr", "bf": "0"}},
    "reordered frames": {"options": X264_OPTIONS | {"bf": "3"}},
    "open groups": {"options": X264_OPTIONS | {"bf": "3", "x264-params": "open-gop=1"}},
    "intra refresh": {"options": X264_OPTIONS | {"bf": "0", "intra-refresh": "1"}},
    "short groups": {"gop": 5},
    "odd groups": {"gop": 23},
    "long groups": {"gop": 70},
    "HEVC": {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": X265_PARAMETERS}},
    "MPEG-4": {"codec": "mpeg4", "options": CONSTANT_BITRATE_OPTIONS},
    "Motion JPEG": {"codec": "mjpeg", "options": {"qmax": "6"}},
    "VP9": {
        "codec": "libvpx-vp9",
        "options": {"deadline": "realtime", "cpu-used": "8", "b": "400k", "keyint_min": "20"},
    },
}

# Each event starts at a different phase of the GOP, long after the scene has become idle again.
EVENT_STARTS_S = [8.1, 16.5, 24.9, 33.1, 41.7]


def is_change_detected(features, start_s, end_s):
    offsets_s = features.samples["offset_s"]
    return (
        features.has_flag(SampleFlag.CHANGED)
        & ~features.has_flag(SampleFlag.IDLE)
        & (offsets_s >= start_s - 0.01)
        & (offsets_s < end_s)
    ).any()


@pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)
def test_one_second_small_object_is_detected_at_any_gop_phase(tmp_path, extract_with_stub_models, encoding):
    specks = [synthetic_video.create_speck(start_s, start_s + 1, pixels=3) for start_s in EVENT_STARTS_S]
    path = synthetic_video.write_video(
        tmp_path / "a.mkv", 46, synthetic_video.draw_clock, *specks, **{"noise": 3} | encoding
    )
    skipping_features, exhaustive_features = (
        concatenate_features(extract_with_stub_models(path, min_event_duration=MinEventDuration(1, 1))),
        concatenate_features(extract_with_stub_models(path, min_event_duration=EXHAUSTIVE_MIN_EVENT_DURATION)),
    )
    assert not exhaustive_features.has_flag(SampleFlag.IDLE).any()
    assert [
        is_change_detected(features, start_s, start_s + 1)
        for features in (exhaustive_features, skipping_features)
        for start_s in EVENT_STARTS_S
    ] == [True] * 10
    assert np.diff(skipping_features.samples["offset_s"]).max() < 1.01
    assert skipping_features.has_flag(SampleFlag.IDLE).mean() > 0.5


def create_post(start_s, gray_level):
    """Return an actor that draws a flat, static bar of a tenth of the image height: the cheapest large object."""

    def draw_post(image):
        image[len(image) // 2 :][: len(image) // 10, 100 : 100 + len(image) // 30] = gray_level
        return image

    return synthetic_video.create_effect(start_s, start_s + 1, draw_post)


@pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)
def test_default_detects_one_second_large_objects_and_two_second_small_objects(
    tmp_path, extract_with_stub_models, encoding
):
    """Most encodings have no noise here, so that their packets can be empty."""
    large_objects = [
        create_post(start_s, gray_level) for start_s, gray_level in zip(EVENT_STARTS_S[:3], (20, 80, 180), strict=True)
    ]
    specks = [synthetic_video.create_speck(start_s, start_s + 2, pixels=3) for start_s in EVENT_STARTS_S[3:]]
    features = concatenate_features(
        extract_with_stub_models(
            synthetic_video.write_video(tmp_path / "a.mkv", 46, *large_objects, *specks, **encoding)
        )
    )
    durations_s = (1, 1, 1, 2, 2)
    assert [
        is_change_detected(features, start_s, start_s + duration_s)
        for start_s, duration_s in zip(EVENT_STARTS_S, durations_s, strict=True)
    ] == [True] * 5


@pytest.mark.parametrize(("noise", "skipped_range"), [(0, (0.55, 0.9)), (3, (0.3, 0.5))])
def test_only_empty_packets_are_skipped_by_size(tmp_path, extract_with_stub_models, noise, skipped_range):
    path = synthetic_video.write_video(
        tmp_path / "a.mp4",
        36,
        create_post(30.7, 150),
        noise=noise,
        size=(1280, 720),
        fps=5,
        gop=10,
        options=X264_OPTIONS | {"bf": "0"},
    )
    features = concatenate_features(extract_with_stub_models(path))
    assert skipped_range[0] < features.has_flag(SampleFlag.SKIPPED).mean() <= skipped_range[1]
    assert is_change_detected(features, 30.7, 31.7)


def test_idle_camera_is_embedded_once_and_partly_skipped_across_files(tmp_path, extract_with_stub_models):
    paths = [
        synthetic_video.write_video(
            tmp_path / f"{start_s}.mp4",
            10,
            synthetic_video.draw_clock,
            start_offset_s=start_s,
            noise=3,
            size=(640, 360),
        )
        for start_s in (0, 10, 20)
    ]
    features = concatenate_features(*extract_with_stub_models(*paths))
    assert (~features.has_flag(SampleFlag.IDLE)).sum() == 1
    assert features.has_flag(SampleFlag.SKIPPED).mean() > 0.3
    assert not features.has_flag(SampleFlag.FROZEN).all()


@pytest.mark.parametrize("is_same_job", [True, False])
def test_event_spanning_two_files_is_detected(tmp_path, extract_with_stub_models, is_same_job):
    paths = [
        synthetic_video.write_video(
            tmp_path / f"{start_s}.mp4", 10, synthetic_video.create_speck(9.1, 10.1, 3), start_offset_s=start_s, noise=3
        )
        for start_s in (0, 10)
    ]
    first_features, second_features = map(
        concatenate_features, extract_with_stub_models(*paths) if is_same_job else map(extract_with_stub_models, paths)
    )
    assert is_change_detected(first_features, 9.1, 10) or is_change_detected(second_features, 0, 0.1)


def test_large_packets_prevent_skipping_of_a_short_event(tmp_path, extract_with_stub_models):
    features = concatenate_features(
        extract_with_stub_models(
            synthetic_video.write_video(
                tmp_path / "a.mp4", 14, synthetic_video.create_speck(11.1, 11.9, pixels=20), noise=1
            )
        )
    )
    assert is_change_detected(features, 11.1, 11.9)


def test_gradual_change_accumulates_until_detected(tmp_path, extract_with_stub_models):
    def darken_patch(image, time_s):
        image[120:150, 100:150] -= np.uint8(time_s)

    assert is_change_detected(
        concatenate_features(
            extract_with_stub_models(synthetic_video.write_video(tmp_path / "a.mp4", 30, darken_patch))
        ),
        5,
        30,
    )

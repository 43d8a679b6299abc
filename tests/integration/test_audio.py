"""Sudden noise detection, and audio in the report's clips."""

import av
import numpy as np
import pytest
from helpers import synthetic_video

import vadscan


def scan_incidents(root, **options):
    return [
        (incident.path, round(incident.peak_s), incident.reason)
        for incident in vadscan.scan(root / "a", out=root / "out", **options).standing_out
    ]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "pcm_s16le"), ("a.ts", "aac")])
def test_bang_in_static_scene_is_reported_and_its_clip_has_audio(tmp_path, name, codec):
    synthetic_video.write_video(tmp_path / "a" / name, 22, fps=5, sound=codec, burst_times_s=[17.2])
    assert scan_incidents(tmp_path) == [(name, 17, "sudden noise: a sudden noise, far louder than is usual here")]
    with av.open(next((tmp_path / "out" / "media").glob("*.mp4"))) as clip:
        assert max(np.abs(frame.to_ndarray()).max() for frame in clip.decode(audio=0)) > 0.3
    assert " muted " in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_audio_can_be_disabled_and_extracted_later_without_decoding_frames(tmp_path):
    synthetic_video.write_video(tmp_path / "a" / "a.mp4", 20, sound="aac", burst_times_s=[8])
    assert (scan_incidents(tmp_path, sound=False), scan_incidents(tmp_path)) == ([], [])
    summary = vadscan.scan(tmp_path / "a", out=tmp_path / "out", sound=True)
    assert (len(summary.standing_out), summary.new_s) == (1, 0)


def test_steady_loud_hum_is_not_reported(tmp_path):
    synthetic_video.write_video(tmp_path / "a" / "hum" / "a.mp4", 20, sound="aac")
    assert scan_incidents(tmp_path) == []


def test_series_of_bangs_is_one_incident_and_not_baseline(tmp_path):
    synthetic_video.write_video(
        tmp_path / "a" / "a.mp4", 120, fps=2, gop=4, sound="aac", burst_times_s=[50, 54, 58, 62, 66]
    )
    (incident,) = vadscan.scan(tmp_path / "a", out=tmp_path / "out").standing_out
    assert (incident.kind, incident.start_s <= 50.1, incident.end_s > 66) == ("sudden noise", True, True)

"""The video synopsis that `recap` writes."""

import av
import numpy as np
import pytest
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.scans import scan_archive

import vadscan

SHIRT_COLORS = [(200, 30, 30), (30, 160, 30), (30, 30, 200), (200, 200, 30), (200, 30, 200)]


def scan_five_walkers(root):
    walkers = [
        synthetic_video.create_walker(2 + 14 * index, 10 + 14 * index, height_fraction=0.5, color=color)
        for index, color in enumerate(SHIRT_COLORS)
    ]
    synthetic_video.write_video(root / "archive" / "porch_20260314_140000.mp4", 70, *walkers, fps=5, gop=10)
    scan_archive(root, top=0)


@pytest.fixture
def porch_output(shared_scans):
    return shared_scans.copy(scan_five_walkers) / "out"


def decode_frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24").astype(np.int16) for frame in container.decode(video=0)]


def test_recap_fits_all_visits_in_requested_length_with_some_concurrent(porch_output, tmp_path):
    recap = vadscan.recap(out=porch_output, length="12s", what="person", to=tmp_path / "day.mp4")
    images = decode_frames(recap.path)
    assert (recap.shown, recap.did_not_fit, len(images)) == (5, 0, 120)
    has_dominant_channel = [
        [
            (image[300:470, :, channel] > 2 * np.delete(image[300:470], channel, axis=2).max(axis=2) + 20).sum() > 300
            for channel in range(3)
        ]
        for image in images
    ]
    assert np.any(has_dominant_channel, axis=0).all()
    assert np.sum(has_dominant_channel, axis=1).max() >= 2


def test_recap_reports_count_of_visits_that_did_not_fit(porch_output, tmp_path):
    tokens = invoke_cli(
        "recap", "--length", "2s", "--what", "person", "--to", tmp_path / "day.mp4", "--out", porch_output
    ).stdout.split()
    assert (int(tokens[0]) + int(tokens[5]), int(tokens[5]) > 0) == (5, True)


def test_recap_without_readable_visit_retains_previous_file(scanned_archive, monkeypatch):
    monkeypatch.setattr("vadscan.commands.recap.extract_cutouts", lambda task: [])
    (scanned_archive / "day.mp4").write_bytes(b"previous")
    with pytest.raises(vadscan.VadscanError, match="cannot be read"):
        vadscan.recap(out=scanned_archive / "out", cameras=["yard"], to=scanned_archive / "day.mp4")
    assert (scanned_archive / "day.mp4").read_bytes() == b"previous"

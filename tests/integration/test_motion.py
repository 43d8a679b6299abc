"""Motion that is unusually fast for its camera."""

from helpers import synthetic_video
from helpers.scans import scan_archive

import vadscan


def test_runner_among_walkers_is_reported_as_unusually_fast(tmp_path):
    walkers = [
        synthetic_video.create_walker(start_s, start_s + 14, y=0.8 + 0.01 * (start_s % 11))
        for start_s in range(0, 120, 7)
    ]
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4", 120, *walkers, synthetic_video.create_walker(70, 74), size=(320, 180)
    )
    top_incident = vadscan.scan(tmp_path / "archive", out=tmp_path / "out").incidents[0]
    assert (top_incident.description, 70 < top_incident.peak_s < 74) == ("a person, unusually fast for this spot", True)
    assert top_incident.box[0] - 0.1 < (top_incident.peak_s - 70) / 4 < top_incident.box[2] + 0.1


def test_running_crowd_stands_out_but_single_runner_does_not(tmp_path):
    walkers = [
        synthetic_video.create_walker(start_s, start_s + 24, y=0.55 + 0.05 * (start_s % 9), height_fraction=0.25)
        for start_s in range(-20, 120, 4)
    ]
    crowd = [
        synthetic_video.create_walker(90 + index / 2, 94 + index / 2, y=0.55 + 0.05 * (index % 9), height_fraction=0.25)
        for index in range(16)
    ]
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4",
        120,
        *walkers,
        synthetic_video.create_walker(40, 44, height_fraction=0.25),
        *crowd,
        size=(320, 180),
    )
    assert [90 < incident.peak_s < 102 for incident in scan_archive(tmp_path).standing_out] == [True]

"""Synthetic visitors, and the zones that rules about them use."""

import shutil

import numpy as np
import pytest

import vadscan
from helpers import synthetic_video
from helpers.scans import scan_archive

SETTINGS = """
[cameras.door.zones]
left = [[0, 0.6], [0.45, 0.6], [0.45, 1], [0, 1]]
sky = [0, 0, 1, 0.3]
middle = [[0.6, 0.6], [0.6, 1]]
"""


def create_visitor(*waypoints, height_fraction=0.5, lying_from_s=np.inf):
    """Return an actor that draws a person walking between (time in seconds, x) `waypoints`."""
    times_s, x_positions = zip(*waypoints, strict=True)

    def draw_visitor(image, time_s):
        if times_s[0] <= time_s < times_s[-1]:
            x = np.interp(time_s, times_s, x_positions)
            synthetic_video.draw_person(image, x, 0.9, height_fraction, stride=40 * x, is_lying=time_s >= lying_from_s)

    return draw_visitor


def rerank_with_settings(root, text, **options):
    (root / "out" / "settings.toml").write_text(f"{text}\n{SETTINGS}")
    return vadscan.rerank(out=root / "out", **options)


def filter_incidents(summary, kind):
    return [incident for incident in summary.standing_out if incident.kind == kind]


def scan_week(root):
    """Motion-triggered clips: a person passes at 10:00 from Monday to Saturday, and waits on Friday at 03:10."""
    passing_video = synthetic_video.write_video(root / "passing.mp4", 10, create_visitor((2, -0.1), (8, 1.1)), noise=1)
    (root / "archive").mkdir()
    for day in range(9, 15):
        shutil.copy(passing_video, root / "archive" / f"door_202603{day:02}_100000.mp4")
    waiting_visitor = create_visitor((2, -0.1), (5, 0.3), (25, 0.3), (28, -0.1))
    synthetic_video.write_video(root / "archive" / "door_20260313_031000.mp4", 30, waiting_visitor, noise=1)
    (root / "out").mkdir()
    (root / "out" / "settings.toml").write_text("timezone = 'UTC'")
    scan_archive(root)


@pytest.fixture
def week_root(shared_scans):
    return shared_scans.copy(scan_week)

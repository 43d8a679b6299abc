from itertools import pairwise

import numpy as np
from helpers import synthetic_video
from helpers.scans import scan_archive

from vadscan.verification.zero_shot import ZeroShotClassifier


def stub_fight_margin(monkeypatch, margin):
    """Stub the classifier, because synthetic footage cannot produce a margin just above the threshold."""
    monkeypatch.setattr(
        ZeroShotClassifier,
        "compute_margins",
        lambda classifier, *_: np.where(np.unique(classifier.kind_indexes), -1, margin),
    )


def test_incidents_of_one_kind_do_not_overlap(tmp_path, monkeypatch):
    stub_fight_margin(monkeypatch, 1.3)
    walkers = [
        synthetic_video.create_walker(start_s, start_s + 40, y=0.6 + start_s / 200, height_fraction=0.25)
        for start_s in (0, 20, 40, 60)
    ]
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 100, *walkers, size=(320, 180))
    intervals_s = sorted((incident.start_s, incident.end_s) for incident in scan_archive(tmp_path).standing_out)
    assert sum(end_s - start_s for start_s, end_s in intervals_s) > 35
    assert all(end_s - 4 < start_s for (_, end_s), (start_s, _) in pairwise(intervals_s))

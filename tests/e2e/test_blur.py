"""A blurred export with the real object detector."""

import json

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.outputs import (
    read_playable_frames,
)

import vadscan

pytestmark = pytest.mark.usefixtures("stub_verification_model")


def test_blur_hides_bystanders_but_not_subject_and_omits_original(tmp_path):
    actors = (
        synthetic_video.create_walker(1, 11, y=0.98, height_fraction=0.45, color=(200, 20, 20)),
        synthetic_video.create_walker(-5, 9, y=0.42, height_fraction=0.35, color=(20, 220, 20)),
    )
    synthetic_video.write_video(tmp_path / "a" / "a.mp4", 12, *actors, size=(640, 360))
    vadscan.scan(tmp_path / "a", out=tmp_path, top=0)
    _, subject = sorted(vadscan.visits(out=tmp_path), key=lambda visit: visit.box[3])

    def count_edge_pixels(directory, channel):
        """Count, for each frame, the pixels on sharp edges of regions in which `channel` dominates."""
        dominance_maps = (
            frame[..., channel] - np.delete(frame, channel, axis=2).max(axis=2)
            for frame in read_playable_frames(directory)
        )
        return np.array([((dominance[:, 3:] > 120) & (dominance[:, :-3] < 30)).sum() for dominance in dominance_maps])

    plain, blurred = (
        vadscan.export(f"V{subject.id}", out=tmp_path, blur=is_blurred)[0] for is_blurred in (False, True)
    )
    assert (count_edge_pixels(plain, 1).max() > 50, count_edge_pixels(blurred, 1).max() < 25) == (True, True)
    assert np.median(count_edge_pixels(blurred, 0)) > 0.8 * np.median(count_edge_pixels(plain, 0)) > 30
    assert sorted(path.name for path in blurred.iterdir()) == ["manifest.json", "playable.mp4"]
    assert "a person should check" in json.loads((blurred / "manifest.json").read_text())["altered"][0]

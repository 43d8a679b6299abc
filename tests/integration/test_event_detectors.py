"""Tests of the event detector protocol, using the example in docs/architecture.md."""

import re

import numpy as np
import pytest
from helpers import synthetic_video
from helpers.outputs import read_page_data
from helpers.paths import DOCS_DIRECTORY

import vadscan
from vadscan.events import registry


@pytest.fixture
def example_root(tmp_path, monkeypatch):
    """An archive that turns black after 6 s, with the documented detector registered."""
    monkeypatch.setattr(registry, "DETECTORS", list(registry.DETECTORS))
    document = (DOCS_DIRECTORY / "architecture.md").read_text()
    exec(re.search(r"```python\n(.*?)```", document, re.DOTALL)[1], {})
    synthetic_video.write_video(
        tmp_path / "archive" / "gate_20260314_140000.mp4", 16, synthetic_video.create_effect(6, 16, np.zeros_like)
    )
    return tmp_path


def test_documented_detector_produces_an_incident_in_the_report(example_root):
    (incident,) = vadscan.scan(example_root / "archive", out=example_root).standing_out
    assert (incident.reason, incident.peak_s) == ("blackout: the image turns black", pytest.approx(6.5, abs=1))
    assert "blackout" in {card["entry"]["cause"] for card in read_page_data(example_root)["cards"]}


def test_detector_without_rules_is_skipped_by_the_novelty_method(example_root):
    summary = vadscan.scan(example_root / "archive", out=example_root, method="novelty")
    assert "blackout" not in {incident.kind for incident in summary.incidents}

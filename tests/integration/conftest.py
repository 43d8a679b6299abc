"""Integration tests scan in the test process, with stub models."""

import pytest
from helpers.stubs import forbid_real_models_and_subprocesses


@pytest.fixture(autouse=True)
def integration_environment(stub_models, monkeypatch, tmp_path_factory):
    with forbid_real_models_and_subprocesses(monkeypatch, tmp_path_factory.getbasetemp() / "empty-model-cache"):
        yield


@pytest.fixture(autouse=True)
def small_frames(monkeypatch):
    """Halve the default frame size, since stub models need little detail and encoding takes much of the time."""
    monkeypatch.setattr("helpers.synthetic_video.DEFAULT_SIZE", (160, 90))

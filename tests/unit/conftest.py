"""Unit tests mirror the package. They use no real model and no subprocess."""

import pytest
from helpers.stubs import forbid_real_models_and_subprocesses


@pytest.fixture(autouse=True)
def unit_environment(monkeypatch, tmp_path_factory):
    with forbid_real_models_and_subprocesses(monkeypatch, tmp_path_factory.getbasetemp() / "empty-model-cache"):
        yield

"""A scan on a machine whose GPU is absent, or whose driver crashes."""

import logging

import pytest
import torch
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.torch_models import MEAN_COLOR_MODEL

from vadscan.models import accelerator

CRASHING_DRIVER_SCRIPT = "import os, pkgutil; pkgutil.resolve_name = lambda name: os._exit(11)"


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_requesting_cuda_without_gpu_is_an_error(tmp_path, in_process_torch, in_process_workers):
    synthetic_video.write_video(tmp_path / "short" / "a.mp4", 6)
    result = invoke_cli("scan", tmp_path / "short", "--out", tmp_path / "out", "--device", "cuda")
    assert_one_line_error(result, "no cuda device")


def test_crash_in_gpu_driver_falls_back_to_cpu(monkeypatch, caplog):
    monkeypatch.setattr(accelerator, "may_have_gpu", lambda: True)
    monkeypatch.setenv("AT_STARTUP", CRASHING_DRIVER_SCRIPT)
    with caplog.at_level(logging.INFO, "vadscan"), accelerator.Accelerator("auto", [MEAN_COLOR_MODEL], 2) as selector:
        selector.get_device(remaining_s=1e6)
        selector._startup.exception(timeout=60)
        assert (selector.get_device().name, selector.get_device().client) == ("cpu", None)
    assert "Using the CPU: the GPU's inference process crashed" in caplog.text

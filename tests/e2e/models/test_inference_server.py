"""The inference server, with the CPU in the role of the GPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import AuthenticationError

import numpy as np
import pytest
import torch
from helpers.sample_images import render_images
from helpers.torch_models import MEAN_COLOR_MODEL

from vadscan.models import inference_server
from vadscan.models.batch_runner import BATCH_SIZES, BatchRunner
from vadscan.models.devices import CPU, DeviceError
from vadscan.models.registry import create_models


@pytest.fixture
def start_server(monkeypatch):
    monkeypatch.setattr(inference_server, "list_available_devices", lambda: ["cpu"])
    return lambda *models, min_images_per_s=0: inference_server.start_server("auto", models, min_images_per_s)


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("VADSCAN_CACHE", str(tmp_path))


def test_concurrent_clients_get_their_own_rows_from_fixed_batch_sizes(start_server, empty_cache, monkeypatch):
    batch_sizes, build_function = set(), BatchRunner._build_function
    monkeypatch.setattr(
        BatchRunner,
        "_build_function",
        lambda runner, inputs: batch_sizes.add(len(inputs)) or build_function(runner, inputs),
    )
    client, rng = start_server(MEAN_COLOR_MODEL).client, np.random.default_rng(0)
    batches = [
        rng.integers(256, size=(rng.integers(1, 50), rng.choice([4, 6]), 4, 3), dtype=np.uint8) for _ in range(200)
    ]
    with ThreadPoolExecutor(8) as executor:
        for images, actual in zip(
            batches, executor.map(client.run_model, [MEAN_COLOR_MODEL] * 200, batches), strict=True
        ):
            assert actual == pytest.approx(images.mean(axis=(1, 2)))
    assert batch_sizes == set(BATCH_SIZES)


def test_server_survives_a_failed_batch_and_a_wrong_key(start_server, empty_cache):
    client = start_server(MEAN_COLOR_MODEL).client
    with pytest.raises(DeviceError, match="out of memory"):
        client.run_model(MEAN_COLOR_MODEL, np.ones((1, 1, 1, 3), np.uint8))
    with pytest.raises(AuthenticationError):
        replace(client, auth_key=b"wrong").run_model(MEAN_COLOR_MODEL, np.ones((1, 2, 2, 3), np.uint8))
    assert client.run_model(MEAN_COLOR_MODEL, np.ones((1, 2, 2, 3), np.uint8)).tolist() == [[1, 1, 1]]


def test_wrong_results_are_refused_and_a_passed_check_is_cached(start_server, empty_cache, monkeypatch):
    def start_with_wrong_results():
        with monkeypatch.context() as patch:
            patch.setattr(BatchRunner, "run_batch", lambda runner, images: -np.ones((len(images), 3), np.float32))
            return start_server(MEAN_COLOR_MODEL)

    with pytest.raises(DeviceError, match="gives other results"):
        start_with_wrong_results()
    start_server(MEAN_COLOR_MODEL)
    assert start_with_wrong_results().client


def test_device_slower_than_the_workers_is_refused(start_server, empty_cache):
    with pytest.raises(DeviceError, match="embeds only"):
        start_server(MEAN_COLOR_MODEL, min_images_per_s=np.inf)


def test_device_that_torch_cannot_use_is_refused(empty_cache, monkeypatch):
    def raise_kernel_error():
        raise RuntimeError("no kernel image")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_lazy_init", raise_kernel_error)
    with pytest.raises(DeviceError, match="cannot use the cuda"):
        inference_server.start_server("cuda", [MEAN_COLOR_MODEL], 0)


def test_float16_encoder_matches_int8_encoder(start_server, monkeypatch):
    monkeypatch.setattr(inference_server, "_measure_throughput", lambda *_: 1)
    encoder, wide_images = create_models(None, None).encoder, render_images()[:2, :160]
    served, converted = map(encoder.load_image_encoder, (start_server(encoder.gpu_model), CPU))
    assert (served.precision, served.input_size, served.patch_size) == ("float16", 224, 32)
    assert (served.embed_images(wide_images) * converted.embed_images(wide_images)).sum(axis=1).min() > 0.97

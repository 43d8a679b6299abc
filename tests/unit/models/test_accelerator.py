"""When the GPU is started and used. A stub stands for the inference server's process."""

import logging
from concurrent.futures import Future

import pytest
from helpers.stub_workers import InProcessWorkers

from vadscan.models import accelerator
from vadscan.models.accelerator import Accelerator, ClusterAccelerator
from vadscan.models.devices import CPU, Device, DeviceError, GpuModel, InferenceClient
from vadscan.models.spec import ModelSpec
from vadscan.utils.errors import ModelUnavailableError

MODELS = [GpuModel(ModelSpec("a", "a"), "a:load")]
GPU = Device("cuda", InferenceClient("", b"", {}), free_bytes=32)


@pytest.fixture
def startups(monkeypatch):
    """The futures of the servers that have been started. A test completes them."""
    futures = []
    monkeypatch.setattr(accelerator, "may_have_gpu", lambda: True)
    monkeypatch.setattr(accelerator, "LocalWorkers", InProcessWorkers)
    monkeypatch.setattr(InProcessWorkers, "start_task", lambda *_: futures.append(Future()) or futures[-1])
    return futures


@pytest.mark.parametrize(
    ("requested_device", "worker_count", "remaining_s", "is_started"),
    [
        ("auto", 16, 29, False),
        ("auto", 16, 30, True),
        ("auto", 2, 60, False),
        ("auto", 2, 75, True),
        ("cpu", 2, 1e6, False),
    ],
)
def test_server_starts_only_if_the_remaining_work_repays_it(
    startups, requested_device, worker_count, remaining_s, is_started
):
    device = Accelerator(requested_device, MODELS, worker_count).get_device(remaining_s)
    assert (len(startups), device.allows_hardware_decoding, device.name) == (is_started, is_started, "cpu")


def test_tasks_use_the_cpu_until_the_server_is_ready(startups):
    selector = Accelerator("auto", MODELS, 4)
    assert [selector.get_device(1e6).client for _ in range(2)] == [None, None]
    (startup,) = startups
    startup.set_result((GPU,))
    assert selector.get_device() == Device("cuda", GPU.client, 8, allows_hardware_decoding=True, is_optional=True)


def test_hardware_decoding_needs_no_gpu_for_torch(startups, monkeypatch):
    monkeypatch.setattr(accelerator, "may_have_gpu", lambda: False)
    assert Accelerator("auto", MODELS, 4).get_device(1e6).allows_hardware_decoding
    assert not startups


def test_unusable_gpu_is_reported_once_and_not_started_again(startups, caplog):
    selector = Accelerator("auto", MODELS, 4)
    selector.get_device(1e6)
    startups[0].set_exception(DeviceError("too old"))
    with caplog.at_level(logging.INFO, "vadscan"):
        assert [selector.get_device(1e6).name for _ in range(2)] == ["cpu", "cpu"]
    assert (caplog.messages, len(startups)) == (["Using the CPU: too old."], 1)


def test_requested_gpu_starts_at_once_and_its_failure_is_an_error(startups):
    selector = Accelerator("cuda", MODELS, 4)
    startups[0].set_exception(DeviceError("too old"))
    with pytest.raises(DeviceError, match="too old"):
        selector.get_device()


def test_server_starts_again_online_if_the_fetched_weights_are_gone(startups):
    (marker := MODELS[0].spec.fetched_marker).parent.mkdir(parents=True)
    marker.touch()
    selector = Accelerator("auto", MODELS, 4)
    selector.get_device(1e6)
    for index in range(2):
        startups[index].set_exception(ModelUnavailableError("absent"))
        assert selector.get_device().name == "cpu"
    assert (len(startups), marker.exists()) == (2, False)


def test_cluster_workers_select_their_own_device(startups):
    assert ClusterAccelerator("cpu", MODELS, 4).get_device().resolve() is CPU
    device = ClusterAccelerator("auto", MODELS, 4).get_device(1e6)
    assert not startups
    device.resolve()
    assert len(startups) == 1

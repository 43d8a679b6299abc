"""The policy for using a GPU and hardware decoding, and the lifetime of the inference server."""

import functools
import logging
import platform
import shutil
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace

from vadscan.models.devices import CPU, Device, DeviceError, GpuModel
from vadscan.models.isolation import call_by_name
from vadscan.utils.errors import ModelUnavailableError, VadscanError
from vadscan.workers.pool import OFFLINE_ENVIRONMENT, SINGLE_THREAD_ENVIRONMENT, LocalWorkers

AUTO = "auto"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AcceleratorConfig:
    """Origin: rounded from timings of per-worker models on one 16-core Xeon with an H200; not of this server."""

    startup_s: float = 15.0  # CPU time to import torch and load the models
    max_startup_fraction: float = 0.1  # by judgment: of the remaining CPU time, which a useless GPU may cost
    cpu_images_per_s: float = 25.0  # of one worker, with the default model


CONFIG = AcceleratorConfig()


def may_have_gpu() -> bool:
    """Return whether a GPU driver is present. This avoids querying torch, which takes seconds."""
    return bool(shutil.which("nvidia-smi")) or (platform.system(), platform.machine()) == ("Darwin", "arm64")


class Accelerator(ExitStack):
    """Selects each task's device.

    A device that is requested by name starts at once, and tasks wait for it. With AUTO, the inference server starts
    only if enough work remains to repay that, and tasks use the CPU until it is ready.
    """

    def __init__(self, requested_device: str, models: Sequence[GpuModel], worker_count: int) -> None:
        super().__init__()
        self._requested_device, self._models, self._worker_count = requested_device, tuple(models), worker_count
        self._device, self._startup = CPU, Future[object]()
        self._server: LocalWorkers | None = None
        if self.is_required:
            self._start()

    @property
    def is_required(self) -> bool:
        return self._requested_device not in (AUTO, CPU.name)

    def get_device(self, remaining_s: float = 0.0) -> Device:
        """Return the device for the next task. `remaining_s` is the expected wall time of the tasks not yet started."""
        min_remaining_s = CONFIG.startup_s * max(2, 1 / (CONFIG.max_startup_fraction * self._worker_count))
        if self._requested_device == AUTO and self._device is CPU and remaining_s >= min_remaining_s:
            self._start()
        while self._server and not self._device.client and (self.is_required or self._startup.done()):
            self._finish_startup(self._server)
        return self._device

    def _start(self) -> None:
        self._device = Device(allows_hardware_decoding=True)
        if self._models and (self.is_required or may_have_gpu()):
            self._is_offline = all(model.spec.fetched_marker.exists() for model in self._models)
            environment = SINGLE_THREAD_ENVIRONMENT | (OFFLINE_ENVIRONMENT if self._is_offline else {})
            self._server = self.enter_context(LocalWorkers(1, environment))
            min_images_per_s = 0.0 if self.is_required else CONFIG.cpu_images_per_s * self._worker_count
            self._startup = self._server.start_task(
                functools.partial(call_by_name, "vadscan.models.inference_server:start_server"),
                (self._requested_device, self._models, min_images_per_s),
            )

    def _finish_startup(self, server: LocalWorkers) -> None:
        try:
            if (result := server.get_task_result(self._startup)) is None:
                raise DeviceError("the GPU's inference process crashed while it started")
            self._device = replace(
                result[0],
                free_bytes=result[0].free_bytes / self._worker_count,
                allows_hardware_decoding=True,
                is_optional=not self.is_required,
            )
        except VadscanError as error:
            server.stop_workers()
            self._server = None
            if isinstance(error, ModelUnavailableError) and self._is_offline:  # The hub's cache has been emptied.
                for model in self._models:
                    model.spec.fetched_marker.unlink(missing_ok=True)
                self._start()
            elif self.is_required:
                raise
            else:
                log.info("Using the CPU: %s.", error.args[0])


@dataclass(frozen=True)
class ClusterDevice(Device):
    """A device that each cluster worker selects for itself. `name` is the value of --device."""

    models: tuple[GpuModel, ...] = ()

    def resolve(self) -> Device:
        return _get_process_accelerator(self.name, self.models).get_device(float("inf"))


@functools.cache
def _get_process_accelerator(requested_device: str, models: tuple[GpuModel, ...]) -> Accelerator:
    return Accelerator(requested_device, models, worker_count=1)


class ClusterAccelerator(Accelerator):
    def _start(self) -> None:
        pass

    def get_device(self, remaining_s: float = 0.0) -> Device:
        return ClusterDevice(self._requested_device, models=self._models)

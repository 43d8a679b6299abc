"""The process that runs every model on the GPU for all workers. It batches requests that arrive together."""

import os
import pkgutil
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from typing import NamedTuple

import numpy as np
import psutil
import torch

from vadscan.models.batch_runner import BATCH_SIZES, BatchRunner
from vadscan.models.calibration import MIN_MEAN_COSINE, generate_calibration_images
from vadscan.models.devices import Device, DeviceError, GpuModel, InferenceClient
from vadscan.utils.errors import summarize_error
from vadscan.utils.files import write_text
from vadscan.utils.formatting import hash_values

MAX_PENDING_CONNECTION_COUNT = 128


class _Request(NamedTuple):
    model: GpuModel
    images: np.ndarray
    connection: Connection


def list_available_devices() -> list[str]:
    return [name for name, backend in (("cuda", torch.cuda), ("mps", torch.backends.mps)) if backend.is_available()]


def start_server(requested_device: str, models: Sequence[GpuModel], min_images_per_s: float) -> Device:
    """Load and check `models`, and serve them from background threads until this process ends.

    Raise DeviceError if no GPU is usable, or if it runs the first model slower than `min_images_per_s`.
    """
    if not (device := next((name for name in list_available_devices() if requested_device in (name, "auto")), None)):
        raise DeviceError(
            f"torch finds no {'GPU' if requested_device == 'auto' else f'{requested_device} device'} on this machine"
        )
    runners, metadata = {}, {}
    for model in models:
        module, metadata[model] = pkgutil.resolve_name(model.loader_name)(model.spec.name)
        write_text(model.spec.fetched_marker, "")
        size, frame_count = metadata[model]["input_size"], metadata[model].get("frame_count", 1)
        images = generate_calibration_images(BATCH_SIZES[0], size, seed=1, frame_count=frame_count)
        try:
            runners[model] = _build_checked_runner(model, module, device, images)
            if model == models[0] and (images_per_s := _measure_throughput(runners[model], images)) < min_images_per_s:
                raise DeviceError(f"the {device} device embeds only {images_per_s:.0f} images a second")
        except (RuntimeError, AssertionError) as error:  # torch asserts that it was built for CUDA.
            raise DeviceError(f"torch cannot use the {device} device ({summarize_error(error)})") from error
    auth_key, requests = os.urandom(32), queue.SimpleQueue[_Request]()
    listener = Listener(backlog=MAX_PENDING_CONNECTION_COUNT, authkey=auth_key)
    threading.Thread(target=_accept_connections, args=[listener, requests], daemon=True).start()
    threading.Thread(target=_serve_requests, args=[runners, requests], daemon=True).start()
    free_bytes = torch.cuda.mem_get_info()[0] if device == "cuda" else psutil.virtual_memory().available
    return Device(device, InferenceClient(str(listener.address), auth_key, metadata), free_bytes)


def _build_checked_runner(model: GpuModel, module: torch.nn.Module, device: str, images: np.ndarray) -> BatchRunner:
    """Move `module` to `device`. Its outputs are compared with the CPU's once for each GPU and torch version.

    torch also reports GPUs as available that it cannot use, and half precision may overflow.
    """
    gpu_name = torch.cuda.get_device_name() if device == "cuda" else device
    marker = model.spec.cache_directory / f"checked-{hash_values(gpu_name, str(torch.__version__))}"
    if marker.exists():
        return BatchRunner(module, device)
    with torch.no_grad():
        expected = module(torch.from_numpy(images)).flatten(1)
    runner = BatchRunner(module, device)
    actual = torch.from_numpy(runner.run_batch(images)).flatten(1)
    if not torch.cosine_similarity(actual, expected).mean() >= MIN_MEAN_COSINE:
        raise DeviceError(f"the {device} device gives other results than the CPU")
    write_text(marker, "")
    return runner


def _measure_throughput(runner: BatchRunner, images: np.ndarray) -> float:
    batch = np.resize(images, (BATCH_SIZES[1], *images.shape[1:]))
    runner.run_batch(batch)  # The first run of a shape is slow.
    start_time = time.perf_counter()
    runner.run_batch(batch)
    return len(batch) / (time.perf_counter() - start_time)


def _accept_connections(listener: Listener, requests: queue.SimpleQueue[_Request]) -> None:
    def receive_requests(connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                model, images = connection.recv()
                requests.put(_Request(model, images, connection))

    while True:
        with suppress(AuthenticationError, EOFError, ConnectionError):
            threading.Thread(target=receive_requests, args=[listener.accept()], daemon=True).start()


def _serve_requests(runners: Mapping[GpuModel, BatchRunner], requests: queue.SimpleQueue[_Request]) -> None:
    while True:
        groups = defaultdict(list)
        for request in (requests.get(), *(requests.get() for _ in range(requests.qsize()))):
            groups[request.model, request.images.shape[1:]].append(request)
        for (model, _), group in groups.items():
            replies: Sequence[np.ndarray | DeviceError]
            try:
                outputs = runners[model].run_batch(np.concatenate([request.images for request in group]))
                replies = np.split(outputs, np.cumsum([len(request.images) for request in group[:-1]], dtype=int))
            except Exception as error:  # Every client must get a reply.
                replies = [DeviceError(f"the GPU failed ({summarize_error(error)}): use --device cpu")] * len(group)
            for request, reply in zip(group, replies, strict=True):
                with suppress(OSError):  # The worker may have died.
                    request.connection.send(reply)

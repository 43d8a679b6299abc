"""The device on which a task runs its models, and the client of the inference server."""

import functools
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Connection
from typing import Any, NamedTuple

import numpy as np

from vadscan.models.spec import ModelSpec
from vadscan.utils.errors import VadscanError


class DeviceError(VadscanError):
    """The GPU or its inference server failed."""


class GpuModel(NamedTuple):
    """A model that the inference server can run."""

    spec: ModelSpec
    # "module:function". It takes the model's name, and returns a torch module for uint8 RGB batches, and its metadata.
    loader_name: str


@dataclass(frozen=True, eq=False)
class InferenceClient:
    address: str
    auth_key: bytes = field(repr=False)
    metadata: Mapping[GpuModel, dict[str, Any]]  # of each model that the server has loaded

    def run_model(self, model: GpuModel, images: np.ndarray) -> np.ndarray:
        """Return the output of `model` for `images`, shape (batch, height, width, 3), or raise DeviceError."""
        try:
            connection = _connect(self.address, self.auth_key, threading.get_ident())
            connection.send((model, images))
            outputs = connection.recv()
        except (OSError, EOFError) as error:
            raise DeviceError("the GPU's inference process ended: scan again, or use --device cpu") from error
        if isinstance(outputs, DeviceError):
            raise outputs
        return outputs


@functools.lru_cache(64)
def _connect(address: str, auth_key: bytes, _thread_id: int) -> Connection:
    return Client(address, authkey=auth_key)


@dataclass(frozen=True)
class Device:
    name: str = "cpu"  # as torch names it
    client: InferenceClient | None = None  # set if the models run in the inference server
    free_bytes: float = 0.0  # of GPU memory for each worker, after the server has loaded its models
    allows_hardware_decoding: bool = False
    is_optional: bool = False  # whether a task falls back to the CPU after a DeviceError

    def resolve(self) -> Device:
        """Return the device to use in this process. A subclass defers that choice to a cluster's worker."""
        return self


CPU = Device()

"""Task execution on Dask workers that mount the same storage as the client."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from vadscan.utils.errors import VadscanError
from vadscan.workers.pool import WorkerFailure, Workers

CONNECT_TIMEOUT_S = 10  # for connecting to the scheduler
WORKER_TIMEOUT_S = 120  # for waiting while the cluster has no worker
TASKS_PER_THREAD = 2  # tasks in flight per worker thread


def _probe_worker(get_version: Callable[[], object], paths: list[str]) -> tuple[object, list[str]]:
    """Return the worker's version, and the `paths` that do not exist on it."""
    return get_version(), [path for path in paths if not Path(path).exists()]


class ClusterWorkers(Workers):
    def __init__(self, address: str, shared_paths: list[Path], get_version: Callable[[], object]) -> None:
        """Connect to `address`. Each worker must have `shared_paths`, and the same `get_version()` as this process."""
        super().__init__()
        self._get_version = get_version
        try:
            import distributed
        except ImportError:
            raise VadscanError(
                "--cluster needs its extra: in the vadscan source directory, run pip install '.[cluster]'"
            ) from None
        self._killed_worker_error = distributed.KilledWorker
        try:
            self._client = self.enter_context(
                distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
            )
        except (OSError, ValueError, TypeError) as error:
            raise VadscanError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._executor = self._client.get_executor(pure=False)
        self._shared_paths, self._validated_workers = [str(path) for path in shared_paths], set[str]()

    def get_capacity(self) -> int:
        """Return the capacity of the current workers, which can change. Dask reassigns a lost worker's tasks."""
        for _ in range(WORKER_TIMEOUT_S):
            try:
                thread_counts = self._client.nthreads()
            except Exception as error:  # Dask raises a bare Exception once it has lost its scheduler.
                raise VadscanError(f"lost the Dask scheduler ({error}); scan again to carry on") from None
            if thread_counts:
                self._validate_workers(set(thread_counts) - self._validated_workers)
                return TASKS_PER_THREAD * sum(thread_counts.values())
            time.sleep(1)
        raise VadscanError(
            f"the cluster has had no worker for {WORKER_TIMEOUT_S} s; start one and scan again to carry on"
        )

    def _validate_workers(self, workers: set[str]) -> None:
        results = (
            self._client.run(
                _probe_worker, self._get_version, self._shared_paths, workers=list(workers), on_error="return"
            )
            if workers
            else {}
        )
        for worker, result in results.items():
            if isinstance(result, OSError):
                continue  # The worker has disconnected.
            if isinstance(result, Exception) or result[0] != self._get_version():
                raise VadscanError(f"worker {worker} does not have this version of vadscan installed")
            if result[1]:
                raise VadscanError(f"worker {worker} cannot see {result[1][0]}: mount it there under the same path")
        self._validated_workers |= workers

    def _submit_task(self, function: Callable, task: Any) -> Future:
        return self._executor.submit(function, task)

    def _get_failure(self, future: Future) -> WorkerFailure | None:
        return (
            WorkerFailure.CRASH
            if future.cancelled() or isinstance(future.exception(), self._killed_worker_error)
            else None
        )

"""Task execution in worker processes, so that a crash or a hang affects only one file."""

import itertools
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any

from vadscan.utils.errors import OUT_OF_MEMORY_HINT, InternalError, VadscanError, wrap_error
from vadscan.workers.processes import exit_with_parent, get_available_bytes

MAX_ATTEMPT_COUNT = 2  # per task, since a worker may die for reasons unrelated to its task
CRASH_MESSAGE = "it crashed or hung the decoder"
POLL_INTERVAL_S = 1.0  # timeout of each wait for finished tasks
WORKER_BYTES = 900_000_000  # memory per worker: the models, and a job of 4K footage
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
NO_TELEMETRY_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_VERBOSITY": "error"}
# By default, loky treats a loaded model as a memory leak and restarts the worker, and prints a traceback on a crash.
POOL_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9", "PYTHONFAULTHANDLER": os.environ.get("PYTHONFAULTHANDLER", "")}
OFFLINE_ENVIRONMENT = {"HF_HUB_OFFLINE": "1"}


class WorkerFailure(Enum):
    CRASH = "crash"
    KILL = "kill"  # SIGKILL, which the operating system sends when memory runs out


class Workers(ExitStack):
    """Base class of local and cluster workers. It bounds the number of tasks in flight, and retries crashed tasks."""

    def get_capacity(self) -> int:
        """Return the maximum number of tasks in flight."""
        raise NotImplementedError

    def _submit_task(self, function: Callable, task: Any) -> Future:
        raise NotImplementedError

    def _get_failure(self, future: Future) -> WorkerFailure | None:
        """Return how the worker of `future` died, or None if it did not. Called once for each finished task."""
        raise NotImplementedError

    def map[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        split: Callable[[Task], list[Task]] = lambda task: [task],
    ) -> Iterator[tuple[Task, Result | None]]:
        """Yield (task, result) in order of completion. `tasks` is consumed one task ahead of the workers.

        A task that crashes repeatedly is divided with `split`. If it cannot be divided, its result is None.
        """
        new_tasks = ((task, 1) for task in tasks)
        pending = deque(itertools.islice(new_tasks, 1))
        running: dict[Future, tuple[Task, int]] = {}
        finished: list[tuple[Task, Result | None]] = []
        while pending or running or finished:
            capacity = self.get_capacity()
            while pending and len(running) < capacity:
                running[self._submit_task(function, pending[0][0])] = pending[0]
                pending.popleft()
                if not pending:
                    pending.extend(itertools.islice(new_tasks, 1))
            yield from finished  # after submitting, so that no worker idles while the caller stores these
            finished = []
            for future in wait(running, POLL_INTERVAL_S, FIRST_COMPLETED).done:
                task, attempt = running.pop(future)
                if not (failure := self._get_failure(future)):
                    finished.append((task, _get_result(future)))
                # The worker count was reduced, which leaves more memory for the retry.
                elif failure is WorkerFailure.KILL and capacity > 1:
                    pending.appendleft((task, attempt))
                elif attempt < MAX_ATTEMPT_COUNT:
                    pending.appendleft((task, attempt + 1))
                elif failure is WorkerFailure.KILL:
                    raise VadscanError(
                        f"the system killed a worker, most likely for lack of memory: {OUT_OF_MEMORY_HINT}"
                    )
                elif (subtasks := split(task)) != [task]:
                    pending.extendleft((subtask, MAX_ATTEMPT_COUNT) for subtask in reversed(subtasks))
                else:
                    finished.append((task, None))

    def runs_without_crash[Task](self, function: Callable[[Task], object], task: Task) -> bool:
        """Return whether `function(task)` returns a result other than None.

        This distinguishes a file that crashes the decoder from a worker that crashes on any input.
        """
        ((_, result),) = self.map(function, [task])
        return result is not None


def _get_result(future: Future) -> Any:
    try:
        return future.result()
    except Exception as error:
        raise wrap_error(error)  # noqa: B904 (it attaches the cause)


class LocalWorkers(Workers):
    """Local worker processes, started lazily. Each has a separate pool, since a crash fails every task in a pool."""

    def __init__(
        self, jobs: int | None, environment: Mapping[str, str] = SINGLE_THREAD_ENVIRONMENT | OFFLINE_ENVIRONMENT
    ) -> None:
        import loky

        super().__init__()
        self._worker_count, self._is_count_explicit = jobs or loky.cpu_count(), bool(jobs)
        self._loky, self._environment = loky, {**NO_TELEMETRY_ENVIRONMENT, **POOL_ENVIRONMENT, **environment}
        self._idle_pools: list[Any] = []
        self._busy_pools: dict[Future, Any] = {}
        self.limit_worker_count(get_available_bytes() // WORKER_BYTES)
        self.callback(self.stop_workers)

    def limit_worker_count(self, max_count: int) -> None:
        """Limit the worker count to `max_count` (at least 1), unless `jobs` was set explicitly."""
        if not self._is_count_explicit:
            self._worker_count = max(1, min(self._worker_count, max_count))

    def get_capacity(self) -> int:
        return self._worker_count

    def start_task(self, function: Callable, task: Any) -> Future:
        """Start `function(task)` without waiting or retrying. Pass the future to `get_task_result`."""
        return self._submit_task(function, task)

    def get_task_result(self, future: Future) -> Any:
        """Wait for the result of `start_task`, which is None if its worker died."""
        return None if self._get_failure(future) else _get_result(future)

    def stop_workers(self) -> None:
        for pool in (*self._idle_pools, *self._busy_pools.values()):
            _shut_down_pool(pool)
        self._idle_pools, self._busy_pools = [], {}

    def _submit_task(self, function: Callable, task: Any) -> Future:
        if not self._idle_pools:
            # A daemon, such as a Dask worker, may not have children. These exit with their parent regardless.
            if multiprocessing.current_process().daemon:
                multiprocessing.current_process().daemon = False
            self._idle_pools.append(
                self._loky.ProcessPoolExecutor(
                    1, initializer=_initialize_worker, initargs=[os.getpid()], env=self._environment
                )
            )
        pool = self._idle_pools.pop()
        try:
            future = pool.submit(function, task)
        except self._loky.BrokenProcessPool:  # The worker was killed while idle.
            return self._submit_task(function, task)
        self._busy_pools[future] = pool
        return future

    def _get_failure(self, future: Future) -> WorkerFailure | None:
        pool, error = self._busy_pools.pop(future), future.exception()
        if not isinstance(error, self._loky.BrokenProcessPool):
            self._idle_pools.append(pool)
            return None
        _shut_down_pool(pool)
        if not isinstance(error, self._loky.process_executor.TerminatedWorkerError):
            raise wrap_error(RuntimeError(str(error.__cause__).strip('"\n').rpartition("\n")[2])) from error
        if "SIGKILL" not in str(error):
            return WorkerFailure.CRASH
        self._worker_count = max(1, self._worker_count - 1)
        return WorkerFailure.KILL


def _shut_down_pool(pool: Any) -> None:
    """Kill the workers of `pool` and join its queue feeder thread.

    That thread frees loky's semaphores. If the program exits before it does, loky warns of a leak.
    """
    feeder_thread = getattr(pool._call_queue, "_thread", None)
    pool.shutdown(kill_workers=True)
    if feeder_thread:
        feeder_thread.join(POLL_INTERVAL_S)


def _initialize_worker(parent_pid: int) -> None:
    exit_with_parent(parent_pid)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Discard what libraries print: standard output is for results.


_retained_workers = ContextVar[dict[frozenset, LocalWorkers] | None]("retained_workers", default=None)


@contextmanager
def reuse_subprocess() -> Iterator[None]:
    """Let consecutive calls of `run_in_subprocess` share a process, and so its imports, until the context ends."""
    retained = dict[frozenset, LocalWorkers]()
    try:
        with _retained_workers.set(retained):
            yield
    finally:
        for workers in retained.values():
            workers.close()


def run_in_subprocess[Task, Result](
    function: Callable[[Task], Result], task: Task, environment: Mapping[str, str]
) -> Result:
    """Return `function(task)` from a new process, whose memory is then released. The result must not be None.

    Within `reuse_subprocess`, the previous process is reused if `environment` includes all of that one's variables.
    """
    if (retained := _retained_workers.get()) is None:
        with reuse_subprocess():
            return run_in_subprocess(function, task, environment)
    variables = frozenset(environment.items())
    if not any(previous <= variables for previous in retained):
        while retained:
            retained.popitem()[1].close()
        retained[variables] = LocalWorkers(1, environment)
    (workers,) = retained.values()
    ((_, result),) = workers.map(function, [task])
    if result is None:
        raise InternalError("a worker process crashed twice")
    return result

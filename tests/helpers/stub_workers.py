"""Workers that run in the test process."""

from concurrent.futures import Future

from vadscan.workers.pool import WorkerFailure, Workers


class InProcessWorkers(Workers):
    """Runs tasks in the test process, which makes scans fast. `should_crash` selects tasks that simulate a crash."""

    should_crash = staticmethod(lambda function, task: False)

    def __init__(self, jobs, environment=None):
        super().__init__()

    def limit_worker_count(self, max_count):
        pass

    def start_task(self, function, task):
        future = Future()
        try:
            future.set_result(function(task))
        except Exception as error:
            future.set_exception(error)
        return future

    def get_task_result(self, future):
        return future.result()

    def stop_workers(self):
        pass

    def get_capacity(self):
        return 1

    def _submit_task(self, function, task):
        future = Future()
        future.crashed = self.should_crash(function, task)
        future.set_result(None if future.crashed else function(task))
        return future

    def _get_failure(self, future):
        return WorkerFailure.CRASH if future.crashed else None


def make_crash_predicate(is_crashing_segment):
    """Return an `InProcessWorkers.should_crash` that simulates a decoder crash where `is_crashing_segment` is true."""

    def should_crash(function, task):
        segments = {"extract_features": getattr(task, "segments", ()), "check_decoding": [task]}.get(
            function.__name__, ()
        )
        return any(map(is_crashing_segment, segments))

    return staticmethod(should_crash)

import pytest

from vadscan.workers.pool import WORKER_BYTES, LocalWorkers


@pytest.mark.parametrize(
    ("worker_capacity", "jobs", "expected"), [(0.5, None, 1), (3.5, None, 3), (99, None, 8), (0.5, 4, 4)]
)
def test_default_worker_count_fits_available_memory(monkeypatch, worker_capacity, jobs, expected):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setattr("vadscan.workers.pool.get_available_bytes", lambda: int(worker_capacity * WORKER_BYTES))
    assert LocalWorkers(jobs).get_capacity() == expected

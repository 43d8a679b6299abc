"""Recovery from killed processes and a full disk."""

import signal
import subprocess
import time

import psutil
import pytest
from helpers import synthetic_video
from helpers.command_line import CLI_COMMAND, run_cli
from helpers.outputs import query_database, read_public_views
from helpers.platforms import IS_WINDOWS, posix_only
from helpers.scans import scan_archive

import vadscan
from vadscan.storage.schema import SCHEMA_VERSION

pytestmark = pytest.mark.usefixtures("stub_models_in_every_process")


def scan_long_file(root):
    actors = [synthetic_video.create_walker(start_s, start_s + 8) for start_s in (10, 296, 650)] + [
        synthetic_video.create_fire(595, 603)
    ]
    synthetic_video.write_video(root / "archive" / "a.mp4", 700, *actors, fps=2, gop=4, size=(192, 108))
    scan_archive(root)


@pytest.fixture
def long_archive(shared_scans):
    """One file of three segments, and the output of an uninterrupted scan of it. Tests must not modify them."""
    return shared_scans.get(scan_long_file)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_scan(archive, output_directory, *options):
    """Start a scan in a subprocess, and return the process once it has stored its first segment."""
    # A shell makes its background jobs, such as a test run, ignore Ctrl-C.
    restore_sigint = None if IS_WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    command = [*CLI_COMMAND, "scan", archive, "--out", output_directory, *options]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint)
    wait_until(
        lambda: (
            (output_directory / "vadscan.db").exists()
            and query_database(output_directory, "pragma user_version") == [(SCHEMA_VERSION,)]
        )
    )
    wait_until(lambda: query_database(output_directory, "select 1 from spans"))
    return process


def test_incident_continues_across_segments_of_long_file(long_archive):
    segment_count_query = """select count(*) from spans join extractions e on e.id = extraction_id
        join channels c on c.id = channel_id where name = 'views'"""
    assert query_database(long_archive / "out", segment_count_query) == [(3,)]
    assert query_database(long_archive / "out", "select duration_s from files") == [(pytest.approx(700),)]
    assert query_database(long_archive / "out", "select start_s < 596 and end_s > 602 from clips where rank = 1") == [
        (1,)
    ]


@pytest.mark.parametrize("interruption", ["kill", pytest.param("Ctrl-C", marks=posix_only)])
def test_interrupted_scan_resumes_within_file(long_archive, tmp_path, interruption):
    process = start_scan(long_archive / "archive", tmp_path, "--jobs", "1")
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill() if interruption == "kill" else process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert 0 < vadscan.scan(long_archive / "archive", out=tmp_path).new_s < 450
    assert read_public_views(tmp_path) == read_public_views(long_archive / "out")


def test_job_of_killed_worker_is_retried(long_archive, tmp_path):
    process = start_scan(long_archive / "archive", tmp_path, "--jobs", "1")
    max(psutil.Process(process.pid).children(), key=lambda child: child.memory_info().rss).kill()
    process.communicate()
    assert process.returncode == 0
    assert read_public_views(tmp_path) == read_public_views(long_archive / "out")


def test_cluster_scan_that_loses_a_worker_matches_local_scan(long_archive, tmp_path):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        command = [CLI_COMMAND[0], "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        options = ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=60)
            scan_process = subprocess.Popen(
                [*CLI_COMMAND, "scan", long_archive / "archive", "--out", tmp_path, "--cluster", command[3]]
            )
            wait_until(lambda: all(any("extract" in key for key in keys) for keys in client.processing().values()))
            workers[0].kill()
            assert scan_process.wait(120) == 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert read_public_views(tmp_path) == read_public_views(long_archive / "out")


@posix_only
def test_full_disk_preserves_database_and_previous_report(scanned_archive):
    import resource

    previous_views, previous_report = (
        read_public_views(scanned_archive / "out"),
        (scanned_archive / "out" / "report.html").read_bytes(),
    )
    synthetic_video.write_video(
        scanned_archive / "archive" / "new.mp4", 30, synthetic_video.create_walker(0, 30), scene=5
    )
    size = (scanned_archive / "out" / "vadscan.db").stat().st_size
    result = run_cli(
        *("scan", scanned_archive / "archive", "--out", scanned_archive / "out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert (result.returncode, "Traceback" in result.stderr, "vadscan.db: " in result.stderr) == (1, False, True)
    assert query_database(scanned_archive / "out", "pragma integrity_check") == [("ok",)]
    assert (read_public_views(scanned_archive / "out"), (scanned_archive / "out" / "report.html").read_bytes()) == (
        previous_views,
        previous_report,
    )
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").new_s == pytest.approx(30)

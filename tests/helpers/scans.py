"""Scans that are made once per run and then copied. A scan's root directory holds `archive` and `out`."""

import functools
import json
import os
import shutil

import pytest
from filelock import FileLock

import vadscan
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.platforms import IS_WINDOWS
from helpers.stubs import install_in_process_workers, list_installed_encoders
from vadscan.utils.formatting import hash_values

GATE_DIRECTORY = "recordings/2026-03-14/23/gate"
YARD_DIRECTORY = "recordings/2026-03-15/07/yard"
SPECIAL_CHARACTERS_FILE_NAME = f"{'&lt;b&gt;' if IS_WINDOWS else '<img src=x onerror=alert(1)>'} '#1' 100% =x.mp4"


def scan_archive(root, **options):
    return vadscan.scan(root / "archive", out=root / "out", **options)


class SharedScans:
    """A cache of root directories, which all xdist workers share.

    The first test that needs one calls `build(root)`, with in-process workers. Stub models and real models have
    separate entries.
    """

    def __init__(self, cache_directory, copy_directory):
        self._cache_directory, self._copy_directory = cache_directory, copy_directory

    def get(self, build):
        """Return the shared root directory, which the caller must not modify."""
        key = hash_values(build.__module__, list_installed_encoders(), synthetic_video.DEFAULT_SIZE)
        root = self._cache_directory / f"{build.__name__}-{key}"
        with FileLock(root.with_suffix(".lock")):
            if not root.with_suffix(".complete").exists():
                shutil.rmtree(root, ignore_errors=True)
                root.mkdir()
                with pytest.MonkeyPatch.context() as patch:
                    install_in_process_workers(patch)
                    build(root)
                root.with_suffix(".complete").touch()
        return root

    def copy(self, build):
        """Copy the root directory into the test's `tmp_path`, and return that."""
        source, root = self.get(build), self._copy_directory
        shutil.copytree(source, root, dirs_exist_ok=True)
        old_path, new_path = (json.dumps(str(path))[1:-1] for path in (source, root))
        query_database(root / "out", "update meta set value = replace(value, ?, ?)", old_path, new_path)
        return root


@pytest.fixture
def shared_scans(tmp_path_factory, tmp_path):
    base_directory = tmp_path_factory.getbasetemp()
    run_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    return SharedScans(run_directory, tmp_path)


def scan_three_cameras(root):
    """Scan two cameras in Frigate's layout and one undated file, each with a fire. That at the gate spans two files."""
    archive, write_video = root / "archive", functools.partial(synthetic_video.write_video, size=(320, 180))
    create_fire, create_walker = synthetic_video.create_fire, synthetic_video.create_walker
    actors = (synthetic_video.draw_clock, create_walker(2, 9), create_fire(18, 23), create_walker(31, 38))
    for start_s in range(0, 40, 10):
        path = archive / GATE_DIRECTORY / f"59.{start_s + 10}.mp4"
        write_video(path, 10, *actors, start_offset_s=start_s, noise=2, sound="aac")
    write_video(archive / YARD_DIRECTORY / "00.00.mp4", 10, create_walker(1, 9), scene=1, noise=2)
    write_video(archive / YARD_DIRECTORY / "05.00.mp4", 10, create_fire(4, 7, x=0.3), scene=1, noise=2)
    encoding = {"codec": "mpeg4", "options": {"b": "600k"}}
    write_video(archive / SPECIAL_CHARACTERS_FILE_NAME, 10, create_fire(3, 6), scene=2, noise=2, **encoding)
    scan_archive(root)


@pytest.fixture
def scanned_archive(shared_scans):
    """A copy of `scan_three_cameras`, made with stub models if those are installed."""
    return shared_scans.copy(scan_three_cameras)

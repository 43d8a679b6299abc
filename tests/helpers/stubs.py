"""The only code that knows how vadscan obtains its models and workers, and how to replace them."""

import logging
import multiprocessing.process
import os
import subprocess
from contextlib import contextmanager

import pytest

from helpers.paths import TESTS_DIRECTORY
from helpers.stub_models import StubDetector, StubEncoder, StubVerificationEncoder
from helpers.stub_workers import InProcessWorkers
from vadscan.models import registry

REAL_MODEL_TYPES = (*registry.ENCODERS, *registry.OBJECT_DETECTORS)
SUBPROCESS_STUB_SCRIPT = """
from helpers.stub_models import StubDetector, StubEncoder
from vadscan.models import registry
registry.ENCODERS, registry.OBJECT_DETECTORS = [StubEncoder], [StubDetector]
"""
WORKER_MODULES = (
    "vadscan.pipeline",
    "vadscan.scan_context",
    *(f"vadscan.commands.{name}" for name in ("plan", "recap", "search", "search_verification", "stored_results")),
)


def install_stub_models(monkeypatch, encoder_type=StubEncoder, detector_type=StubDetector):
    monkeypatch.setattr(registry, "ENCODERS", [encoder_type])
    monkeypatch.setattr(registry, "OBJECT_DETECTORS", [detector_type])


def install_in_process_workers(monkeypatch):
    for module_name in WORKER_MODULES:
        monkeypatch.setattr(f"{module_name}.LocalWorkers", InProcessWorkers)


def list_installed_encoders():
    return [encoder_type.__name__ for encoder_type in registry.ENCODERS]


@contextmanager
def forbid_real_models_and_subprocesses(monkeypatch, cache_directory):
    """Fail the test if it creates a real model or starts a process, even in another thread.

    The model cache is replaced by the empty `cache_directory`, so that code that bypasses the registry has to convert
    its model, which needs a subprocess.
    """
    violations = []

    def forbid(owner, name, description):
        def fail_test(*args, **kwargs):
            violations.append(f"{description} is allowed only in tests/e2e")
            pytest.fail(violations[-1])

        monkeypatch.setattr(owner, name, fail_test, raising=False)

    monkeypatch.setenv("VADSCAN_CACHE", str(cache_directory))
    for model_type in REAL_MODEL_TYPES:
        forbid(model_type, "__init__", f"the real model {model_type.__name__}")
    forbid(subprocess.Popen, "_execute_child", "a subprocess")
    forbid(multiprocessing.process.BaseProcess, "start", "a worker process")
    for name in ("fork", "posix_spawn", "system"):
        forbid(os, name, f"os.{name}")
    yield
    assert not violations


@pytest.fixture
def in_process_workers(monkeypatch):
    """Run worker tasks in the test process, where each model is loaded only once."""
    install_in_process_workers(monkeypatch)


@pytest.fixture
def stub_models(monkeypatch, in_process_workers):
    """Stub models, which need in-process workers, since a worker process would load the real ones."""
    install_stub_models(monkeypatch)


@pytest.fixture
def stub_models_in_every_process(monkeypatch):
    """Stub models for tests of the command line and of worker processes. See startup/sitecustomize.py."""
    install_stub_models(monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(TESTS_DIRECTORY), prepend=os.pathsep)
    monkeypatch.setenv("AT_STARTUP", SUBPROCESS_STUB_SCRIPT)


@pytest.fixture
def stub_verification_model(monkeypatch, in_process_workers):
    """The real encoder and detector for extraction, and a stub for the much slower encoder of verification."""
    monkeypatch.setattr(registry, "ENCODERS", [StubVerificationEncoder, *registry.ENCODERS])


@pytest.fixture
def in_process_torch(monkeypatch):
    """Convert models and check GPUs in the test process, which saves importing torch again for each of them."""

    def run_in_process(function, task, environment):
        try:
            return function(task)
        finally:
            logging.disable(logging.NOTSET)  # `function` disables logging, since it expects its own process.

    monkeypatch.setattr("vadscan.models.isolation.run_in_subprocess", run_in_process)
    monkeypatch.setattr("vadscan.models.accelerator.LocalWorkers", InProcessWorkers)
    yield
    logging.disable(logging.NOTSET)

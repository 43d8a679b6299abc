import importlib

import pytest
from helpers.paths import TESTS_DIRECTORY

BENCHMARK_NAMES = sorted(path.stem for path in TESTS_DIRECTORY.with_name("benchmarks").glob("*.py"))


@pytest.mark.parametrize("name", BENCHMARK_NAMES)
def test_benchmark_imports_only_names_that_exist(name):
    assert importlib.import_module(name).__doc__

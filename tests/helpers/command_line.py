"""Running the command line, in a subprocess or in the test process."""

import logging
import os
import subprocess
import sys
from unittest.mock import patch

from click.testing import CliRunner

from vadscan.cli import main

CLI_COMMAND = [sys.executable, "-m", "vadscan"]


def run_cli(*arguments, env=None, **options):
    """Run the command line in a subprocess, with the additional environment variables `env`."""
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=600, **options)


def invoke_cli(*arguments, env=None, check=False):
    """Run the command line in this process, and return the same type as `run_cli`."""
    logger = logging.getLogger("vadscan")
    with patch.multiple(logger, handlers=[], level=logging.INFO, propagate=False):  # `main` overwrites these.
        logger.setLevel(logging.INFO)  # This clears the levels that the child loggers have cached.
        result = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
    logger.setLevel(logger.level)
    process = subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)
    if check:
        process.check_returncode()
    return process


def assert_one_line_error(result, *expected_substrings, status=1):
    lines = [
        line
        for line in result.stderr.splitlines()
        if line.strip()
        and not line.startswith(("Using ", "Fetching ", "Embedding ", "  step ", "Listing", "Scanning ", "objc["))
    ]
    assert result.returncode == status, result.stderr
    assert len(lines) == 1, result.stderr
    assert all(substring in lines[0] for substring in expected_substrings), lines[0]

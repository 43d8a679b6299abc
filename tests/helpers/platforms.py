"""Markers for tests that need a certain operating system."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"

posix_only = pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX signals, limits, links or file names")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits or file names")

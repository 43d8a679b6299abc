"""The directories that tests read."""

from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
STARTUP_DIRECTORY = TESTS_DIRECTORY / "helpers" / "startup"
PROJECT_ROOT = TESTS_DIRECTORY.parent
DOCS_DIRECTORY = PROJECT_ROOT / "docs"
SHARED_DIRECTORY = PROJECT_ROOT.parent / "shared"  # optional real footage and models

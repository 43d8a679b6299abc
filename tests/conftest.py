import os

import pytest
from helpers.paths import STARTUP_DIRECTORY
from hypothesis import settings

# A module comes after those that it imports, so that pytest is the first to import it and can rewrite its assertions.
PLUGIN_MODULES = ("command_line", "stubs", "scans", "browser", "extraction", "extraction_probes", "visit_scenes")
pytest_plugins = [f"helpers.{name}" for name in PLUGIN_MODULES]

# Each xdist worker has one core. These must be set before NumPy and torch are imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("PYTHONPATH", str(STARTUP_DIRECTORY), prepend=os.pathsep)
        for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
            patch.delenv(name, raising=False)
        yield

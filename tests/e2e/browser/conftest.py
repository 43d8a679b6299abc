"""The report page does not depend on the models, so its tests scan in the test process, with stub models."""

import pytest


@pytest.fixture(autouse=True)
def browser_environment(stub_models):
    pass

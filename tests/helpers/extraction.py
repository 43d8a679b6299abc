"""Feature extraction without a scan, to test the stages before the models."""

import pytest

from helpers.stub_models import DownsamplingEncoder
from helpers.stubs import install_stub_models
from vadscan.core.features import Features
from vadscan.extraction.jobs import ExtractionConfig, Job, JobSegment
from vadscan.extraction.worker import extract_features
from vadscan.models.registry import create_models
from vadscan.models.spec import DEFAULT_MODEL, ModelSpec

DEFAULT_MODEL_SPEC = ModelSpec.from_name(DEFAULT_MODEL)


@pytest.fixture
def extract_with_stub_models(monkeypatch):
    """A function that extracts files as one job, and returns the result, or a list of them for several files."""
    install_stub_models(monkeypatch, DownsamplingEncoder)

    def extract_files(*paths, zones=(), **config_options):
        segments = tuple(JobSegment(index, path, 0) for index, path in enumerate(paths))
        results = extract_features(Job(segments, zones, ExtractionConfig(create_models(None, None), **config_options)))
        return results if len(paths) > 1 else results[0]

    return extract_files


def concatenate_features(*results):
    return Features.from_parts([segment.features for result in results for segment in result.features["views"]])

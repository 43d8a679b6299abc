"""Tests of the public functions' typed keywords."""

import inspect
from typing import Unpack, get_origin, get_type_hints

import pytest

import vadscan
from vadscan.config import keywords, options


@pytest.mark.parametrize("name", [name for name in vars(options) if name.endswith("Options")])
def test_keywords_match_option_fields(name):
    keyword_type = getattr(keywords, name.replace("Options", "Keywords"))
    assert get_type_hints(keyword_type) == get_type_hints(getattr(options, name))
    assert not keyword_type.__required_keys__


@pytest.mark.parametrize("name", [name for name in vadscan.__all__ if name.islower()])
def test_public_function_declares_its_keywords(name):
    for parameter in inspect.signature(getattr(vadscan, name)).parameters.values():
        assert parameter.annotation is not parameter.empty
        assert parameter.kind is not parameter.VAR_KEYWORD or get_origin(parameter.annotation) is Unpack

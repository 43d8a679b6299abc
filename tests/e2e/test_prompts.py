"""Checks of prompt sets with the real text encoder."""

from helpers.command_line import invoke_cli
from helpers.extraction import DEFAULT_MODEL_SPEC

import vadscan
from vadscan.models.text_encoder import embed_texts
from vadscan.prompts import builtin

LOCATIONS = [
    *("campus", "street", "grocery store", "factory", "house", "parking lot", "road", "park", "beach", "mountain"),
    *("building", "school", "subway", "airport", "general", "walkway"),
    *("shop", "office", "warehouse", "driveway", "station", "care home"),
]


def test_builtin_prompt_sets_have_no_warnings(tmp_path):
    embed_texts(
        DEFAULT_MODEL_SPEC, [text for location in LOCATIONS for text in builtin.load_prompt_set(location).texts]
    )  # Fill the cache with a single call.
    warnings_by_location = {
        name: vadscan.check_prompts(vadscan.write_prompts(name, out=tmp_path).path) for name in LOCATIONS
    }
    assert {name: warnings for name, warnings in warnings_by_location.items() if warnings} == {}
    assert all(location in invoke_cli("prompts", "--list").stdout for location in ("grocery store", "walkway"))


def test_check_reports_truncated_prompt(tmp_path):
    (tmp_path / "a.toml").write_text(f'normal = ["an empty pier"]\n[abnormal]\nfire = ["{"a big fire and " * 30}"]')
    assert "too long" in invoke_cli("prompts", "--check", tmp_path / "a.toml").stdout

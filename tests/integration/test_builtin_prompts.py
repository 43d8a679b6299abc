"""The `prompts` command without an LLM."""

import pytest
from helpers.command_line import assert_one_line_error, invoke_cli

import vadscan
from vadscan.prompts import builtin
from vadscan.prompts.prompt_set import read_prompt_set


@pytest.mark.parametrize(
    ("location", "expected_prompt"),
    [
        ("Shop", "a customer paying at a till"),
        ("office", "a person typing at a desk"),
        ("warehouse", "a forklift carrying a pallet"),
        ("home", "an empty living room"),
        ("driveway", "a car parked in a driveway"),
        ("station", "passengers waiting on a platform"),
        ("care-home", "an elderly person asleep in a bed"),
    ],
)
def test_common_locations_have_matching_builtin_prompts(tmp_path, location, expected_prompt):
    assert expected_prompt in vadscan.write_prompts(location, out=tmp_path).prompts.normal


def test_without_llm_builtin_prompts_are_written_and_reported_by_scan(scanned_archive):
    assert "no LLM is set up" in invoke_cli("prompts", "--location", "Sub-Way", "--out", scanned_archive / "out").stdout
    assert (
        "the list in prompts.toml (subway)"
        in invoke_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out").stdout
    )
    assert read_prompt_set(scanned_archive / "out" / "prompts.toml") == builtin.load_prompt_set("subway")


def test_unknown_location_or_rules_without_llm_give_actionable_error(tmp_path):
    assert_one_line_error(
        invoke_cli("prompts", "--location", "tram stop", "--out", tmp_path), "subway", "OPENAI_API_KEY"
    )
    assert_one_line_error(
        invoke_cli("prompts", "--location", "park", "--rules", "no dogs", "--out", tmp_path), "need an LLM"
    )


def test_edited_prompts_file_is_backed_up_before_overwrite(tmp_path):
    for text in ("first edit", "second edit"):
        (tmp_path / "prompts.toml").write_text(text)
        assert vadscan.write_prompts("park", out=tmp_path).earlier.read_text() == text
    assert (tmp_path / "prompts-earlier-1.toml").read_text() == "first edit"

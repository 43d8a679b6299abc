import pytest

from vadscan.prompts.selection import PromptSelection


@pytest.mark.parametrize(("location", "prompts"), [("default", None), (None, "none")])
@pytest.mark.parametrize(
    "previous", [{"location": "subway"}, {"prompts": "/deleted.toml", "cached_contents": {"a": 1}}]
)
def test_the_prompt_selection_can_be_reset(tmp_path, previous, location, prompts):
    selection = PromptSelection("paper", **previous).apply_options(tmp_path, "default", location, prompts)
    assert selection == PromptSelection().apply_options(tmp_path, None, None, None)
    assert selection.load_prompts(tmp_path)[1] == "the built-in list 'general'"

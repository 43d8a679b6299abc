import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vadscan
from vadscan.prompts.prompt_set import PromptSet, read_prompt_set


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_prompts_file_is_read_with_windows_encodings_and_line_endings(tmp_path, encoding):
    text = 'Normal = [" a café ", ""]\r\n\r\n[Abnormal]\rfire =\u00a0"a fire"\r\n'
    (tmp_path / "a.toml").write_bytes(text.encode(encoding))
    assert read_prompt_set(tmp_path / "a.toml") == PromptSet(normal=["a café"], abnormal={"fire": ["a fire"]})


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ('normal = [\n"a"\n"b"]', "line 3"),
        ('normal = ["a"]\n[abnormal]\nfire = ["b", 3]', "abnormal.fire.2"),
        ('normal = ["a"]\nnromal = []\n[abnormal]\nfire = ["b"]', "nromal: unknown key"),
        ('normal = []\n[abnormal]\nfire = ["b"]', "normal: at least one"),
    ],
)
def test_prompts_file_error_names_line_or_key(tmp_path, text, message_pattern):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(vadscan.VadscanError, match=message_pattern):
        read_prompt_set(tmp_path / "a.toml")


@given(st.text(max_size=30))
def test_arbitrary_text_round_trips_through_toml(text):
    prompts = PromptSet(normal=[f"a {text}"], abnormal={"kind": [f"{text} b"]})
    assert PromptSet(**tomllib.loads(prompts.to_toml(text))) == prompts

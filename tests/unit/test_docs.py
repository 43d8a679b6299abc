"""The documentation matches the command line, the public API and the settings."""

import inspect
import re

import click
import pytest
from helpers.paths import DOCS_DIRECTORY, PROJECT_ROOT

import vadscan
from vadscan.cli import main
from vadscan.config.settings import load_settings
from vadscan.core.video import CameraAssignment, VideoRecord


def read_docs_page(name):
    return (DOCS_DIRECTORY / name).read_text("utf-8")


@pytest.mark.parametrize("command", main.commands.values(), ids=main.commands)
def test_every_command_and_option_is_documented(command):
    text = read_docs_page("commands.md")
    shared_section, *sections = re.split(r"^## `vadscan ", text, flags=re.MULTILINE)
    (command_section,) = (section for section in sections if re.match(rf"{command.name}\b", section))
    options = {
        name
        for parameter in command.params
        if isinstance(parameter, click.Option)
        for name in (*parameter.opts, *parameter.secondary_opts)
    }
    assert options - set(re.findall(r"--[a-z-]+", shared_section + command_section)) == set()


def test_every_documented_option_exists():
    known_options = {
        name
        for command in main.commands.values()
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
    }
    assert set(re.findall(r"(?<!#)--[a-z][a-z-]+", read_docs_page("commands.md"))) - known_options == {"--help"}


def test_documented_functions_match_public_api():
    functions = {name for name in vadscan.__all__ if inspect.isfunction(getattr(vadscan, name))}
    assert set(re.findall(r"^\| `(\w+)\(", read_docs_page("python.md"), re.MULTILINE)) == functions


def test_documented_example_settings_load(tmp_path):
    (tmp_path / "settings.toml").write_text(re.search("```toml(.*?)```", read_docs_page("settings.md"), re.S)[1])
    assert (
        load_settings(tmp_path)
        .get_camera_settings(VideoRecord(1, "a.mp4", assignment=CameraAssignment(inferred_camera="CH01")))
        .name
        == "Back gate"
    )


def test_ci_runs_test_command_from_readme():
    (command,) = (
        line for line in (PROJECT_ROOT / "README.md").read_text("utf-8").splitlines() if line.endswith("bin/pytest")
    )
    assert command in (PROJECT_ROOT / ".ci" / "run").read_text("utf-8")

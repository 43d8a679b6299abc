"""Load the file extensions and naming conventions of recorders from recorders.toml."""

import functools
import re
import tomllib
from importlib import resources
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from vadscan.config.settings import PathPattern

SpaceSeparatedSet = Annotated[frozenset[str], BeforeValidator(str.split)]


class SecondaryStreamRule(BaseModel):
    pattern: re.Pattern[str]
    originals: list[str]


class RecorderConfig(BaseModel):
    video_endings: SpaceSeparatedSet
    clutter_endings: SpaceSeparatedSet
    picture_endings: SpaceSeparatedSet
    packed_endings: SpaceSeparatedSet
    unfinished_endings: SpaceSeparatedSet
    clutter_folders: frozenset[str]
    proprietary: dict[str, str]
    storage_folders: re.Pattern[str]
    plain_words: re.Pattern[str]
    copies: list[SecondaryStreamRule]
    layouts: list[PathPattern]


@functools.cache
def load_recorder_config() -> RecorderConfig:
    return RecorderConfig(
        **tomllib.loads(resources.files("vadscan.archive").joinpath("recorders.toml").read_text("utf-8"))
    )


def get_extension(name: str) -> str:
    """Return the lowercase extension of the path `name`, without the dot."""
    return name.rpartition("/")[2].rpartition(".")[2].lower() if "." in name else ""

"""A set of normal and abnormal prompts, and its TOML file format."""

from pathlib import Path
from typing import Annotated

import numpy as np
import tomlkit
from pydantic import BeforeValidator, Field, model_validator

from vadscan.utils.files import UserFileModel, read_toml
from vadscan.utils.formatting import CONTROL_CHARACTERS

MAX_PROMPT_COUNT = 1000  # Prompts per set.
MAX_PROMPT_LENGTH = 1000  # Characters per prompt.
NORMAL_KIND = "normal"
FILE_HEADER = """\
# What vadscan looks for. Edit it, then run `vadscan report` to rank again; that does not read the footage anew.
# Write short, concrete descriptions of what one picture shows: "a person lying on the floor", not "an emergency".
# Keep each in straight double quotes, with a comma after it. `vadscan prompts --check FILE` gives advice.
"""


def collapse_whitespace(text: str) -> str:
    return " ".join(CONTROL_CHARACTERS.sub(" ", text).split())


def _normalize_texts(texts: object) -> object:
    if isinstance(texts, str):
        texts = [texts]
    if not isinstance(texts, list):
        return texts
    return [collapse_whitespace(text) if isinstance(text, str) else text for text in texts if str(text).strip()]


PromptTexts = Annotated[list[Annotated[str, Field(max_length=MAX_PROMPT_LENGTH)]], BeforeValidator(_normalize_texts)]


class PromptSet(UserFileModel):
    location: str = "own list"
    normal: PromptTexts
    abnormal: dict[str, PromptTexts]

    @model_validator(mode="after")
    def _validate_prompts(self) -> PromptSet:
        if not self.normal or not any(self.abnormal.values()):
            raise ValueError(f"{'abnormal' if self.normal else 'normal'}: at least one description is needed")
        if any(kind.strip().lower() in (NORMAL_KIND, "") for kind in self.abnormal):
            raise ValueError("abnormal: 'normal = [...]' must stand above the line [abnormal], and kinds need names")
        if len(self.texts) > MAX_PROMPT_COUNT:
            raise ValueError(f"{len(self.texts):,} descriptions are more than the limit of {MAX_PROMPT_COUNT:,}")
        return self

    @property
    def texts(self) -> list[str]:
        return [*self.normal, *(text for group in self.abnormal.values() for text in group)]

    @property
    def kinds(self) -> list[str]:
        """The kind of each of `texts`."""
        return [NORMAL_KIND] * len(self.normal) + [kind for kind, group in self.abnormal.items() for _ in group]

    @property
    def is_abnormal(self) -> np.ndarray:
        return np.arange(len(self.texts)) >= len(self.normal)

    def to_toml(self, origin: str) -> str:
        def build_array(texts: list[str]) -> tomlkit.items.Array:
            return tomlkit.item(texts).multiline(True)

        document = tomlkit.parse(f"{FILE_HEADER}# {collapse_whitespace(origin)}\n\n")
        document.add("location", collapse_whitespace(self.location)).add(tomlkit.nl())
        document.add(tomlkit.comment("Everyday sights. Add whatever raises false alarms here."))
        document.add(NORMAL_KIND, build_array(self.normal)).add(tomlkit.nl())
        document.add(tomlkit.comment("What deserves a look, by kind of event. The report uses the kinds' names."))
        document.add(
            "abnormal", {collapse_whitespace(kind): build_array(group) for kind, group in self.abnormal.items()}
        )
        return document.as_string()


def read_prompt_set(path: Path) -> PromptSet:
    return read_toml(path, PromptSet)

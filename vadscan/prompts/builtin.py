"""The built-in prompt sets in prompts/. A set can extend another, so that shared prompts are defined once."""

import difflib
import functools
import re
import tomllib
from importlib import resources
from typing import Any

from vadscan.prompts.prompt_set import PromptSet
from vadscan.utils.errors import VadscanError

GENERAL_LOCATION = "general"
PROMPTS_DIRECTORY = resources.files("vadscan_prompts")


def _normalize_location(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


@functools.cache
def _load_tables() -> dict[str, dict[str, Any]]:
    files = sorted(
        (file for file in PROMPTS_DIRECTORY.iterdir() if file.name.endswith(".toml")), key=lambda file: file.name
    )
    return {table["location"]: table for table in (tomllib.loads(file.read_text("utf-8")) for file in files)}


def list_locations() -> list[str]:
    return list(_load_tables())


def find_location(location: str) -> str | None:
    """Return the canonical name for `location` or its alias, ignoring case, spaces and punctuation, or None."""
    for name, table in _load_tables().items():
        if _normalize_location(location) in map(_normalize_location, [name, *table.get("also_called", ())]):
            return name
    return None


def suggest_locations(location: str) -> list[str]:
    """Return up to three sets whose name, alias or `suits` entry resembles `location`, and the general set."""
    words = re.findall(r"\w+", location.casefold())
    similarities = {}
    for name, table in _load_tables().items():
        names = [name, *table.get("also_called", ()), *table.get("suits", ())]
        pairs = (
            (_normalize_location(query), _normalize_location(candidate))
            for query in (location, *words)
            for candidate in names
        )
        similarities[name] = max(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)
    matches = sorted(
        (name for name in similarities if similarities[name] >= 0.75), key=lambda name: -similarities[name]
    )
    return list(dict.fromkeys([*matches[:3], GENERAL_LOCATION]))


def load_prompt_set(location: str) -> PromptSet:
    name = find_location(location)
    if name is None:
        raise VadscanError(
            f"there is no built-in list for {location!r}; nearest: {', '.join(suggest_locations(location))}. "
            "For a list of its own, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server, "
            "and run vadscan prompts --location"
        )
    table = _load_tables()[name]
    base = load_prompt_set(table["extends"]) if "extends" in table else None
    normal = [*(base.normal if base else ()), *table.get("normal", ())]
    abnormal = dict(base.abnormal) if base else {}
    for kind, group in table.get("abnormal", {}).items():
        abnormal[kind] = [*abnormal.get(kind, ()), *group]
    retained = [text for text in normal if text not in table.get("not_normal", ())]
    return PromptSet(location=name, normal=retained, abnormal=abnormal)

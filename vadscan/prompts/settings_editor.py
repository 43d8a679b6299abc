"""Add rules and zones to the settings file, preserving the user's comments and formatting."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit
import tomlkit.items
from pydantic import ValidationError

from vadscan.config.settings import SETTINGS_FILE, Rule, Settings
from vadscan.core.video import VideoRecord
from vadscan.prompts.prompt_set import collapse_whitespace
from vadscan.utils.errors import VadscanError
from vadscan.utils.files import format_validation_error, read_toml_text, write_text
from vadscan.utils.formatting import normalize_name

RESPONSE_TO_SETTINGS_KEYS = {
    "name": "name",
    "what": "what",
    "days": "days",
    "hours": "hours",
    "longer_than": "longer_than",
    "place": "zone",
}


def _read_document(output_directory: Path) -> tomlkit.TOMLDocument:
    return tomlkit.parse(
        read_toml_text(output_directory / SETTINGS_FILE) if (output_directory / SETTINGS_FILE).exists() else ""
    )


def _find_key(table: Iterable[str], *names: str) -> str:
    """Return the key of `table` that matches the earliest of `names` after normalization, or else `names[0]`."""
    return next((key for name in names for key in table if normalize_name(key) == normalize_name(name)), names[0])


class ZoneExistsError(VadscanError):
    """A zone with the same name and different points exists."""


def add_zone(
    output_directory: Path,
    cameras: list[VideoRecord],
    name: str,
    points: list[tuple[float, float]],
    rule: dict[str, str] | None,
    *,
    replace_zone: bool = False,
) -> None:
    """Add the zone `name`, and optionally a `rule` for it. `cameras` has one video per camera.

    Either every change is saved or none. An existing rule is never replaced.
    """
    if not (name := collapse_whitespace(name)):
        raise VadscanError("give the area or line a name")
    rule = {key: text for key, value in (rule or {}).items() if (text := collapse_whitespace(value))}
    if rule and "name" not in rule:
        raise VadscanError("give the rule a name, or empty its other fields")
    document = _read_document(output_directory)
    previous_settings = Settings.model_validate(document.unwrap())
    for video in cameras:
        if (existing_points := previous_settings.get_camera_settings(video).get_zone(name)) == tuple(points):
            continue
        if existing_points and not replace_zone:
            raise ZoneExistsError(
                f"this camera already has a zone called {name!r}. Choose another name, or replace it for all its rules"
            )
        table: Any = document
        for names in (["cameras"], [video.assignment.inferred_camera, *video.assignment.camera_aliases], ["zones"]):
            if (key := _find_key(table, *names)) not in table:
                is_inline = isinstance(table, tomlkit.items.InlineTable)
                table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table=names != ["zones"])
            table = table[key]
        table[_find_key(table, name)] = [list(point) for point in points]
    if rule:
        rule |= {"camera": cameras[0].camera, "crosses" if len(points) == 2 else "zone": name}
        names = [camera_name for video in cameras for camera_name in video.assignment.camera_names]
        same_name_rules = [
            existing_rule
            for existing_rule in previous_settings.rules
            if normalize_name(existing_rule.name) == normalize_name(rule["name"])
            and existing_rule.applies_to_camera(*names)
        ]
        if not same_name_rules:
            document.setdefault(_find_key(document, "rules"), tomlkit.aot()).append(rule)
        elif Rule.model_validate(rule) not in same_name_rules:
            raise VadscanError(
                f"this camera already has a rule called {rule['name']!r}: choose another name, or edit {SETTINGS_FILE}"
            )
    Settings.model_validate(tomlkit.parse(text := document.as_string()).unwrap())
    write_text(output_directory / SETTINGS_FILE, text)


def add_rules(output_directory: Path, suggested_rules: list[dict[str, Any]]) -> tuple[list[str], list[str]]:
    """Return a description of each added rule, and of each rejected rule with the reason."""
    document, added, rejected = _read_document(output_directory), [], []
    key = _find_key(document, "rules")
    for suggestion in suggested_rules:
        rule = {
            settings_key: text
            for response_key, settings_key in RESPONSE_TO_SETTINGS_KEYS.items()
            if (text := collapse_whitespace(str(suggestion.get(response_key) or ""))[:200])
        }
        current_settings = Settings.model_validate(document.unwrap())
        description = ", ".join(f"{name} = {text}" for name, text in rule.items())
        try:
            Settings.model_validate(document.unwrap() | {key: [*document.unwrap().get(key, ()), rule]})
        except ValidationError as error:
            rejected.append(f"{description} ({format_validation_error(error).partition(': ')[2]})")
            continue
        if rule["name"].casefold() in (existing_rule.name.casefold() for existing_rule in current_settings.rules):
            rejected.append(f"{description} (there is a rule of that name)")
        else:
            document.setdefault(key, tomlkit.aot()).append(rule)
            added.append(description)
    if added:
        write_text(output_directory / SETTINGS_FILE, document.as_string())
    return added, rejected

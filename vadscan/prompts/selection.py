"""Select the prompt set and scoring method for a scan or a report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from vadscan.config.methods import METHODS
from vadscan.config.options import is_reset
from vadscan.prompts import builtin
from vadscan.prompts.prompt_set import PromptSet, read_prompt_set
from vadscan.storage import metadata
from vadscan.utils.errors import UsageError
from vadscan.utils.formatting import hash_values
from vadscan.utils.output_layout import PROMPTS_FILE

# The key of each field of PromptSelection in the stored JSON. Changing a value needs a migration.
STORED_KEYS = {
    "method": "method",
    "location": "location",
    "prompts": "prompts",
    "default_file_hash": "own_list",
    "cached_contents": "last_read",
}


@dataclass(frozen=True)
class PromptSelection:
    """The user's prompt options, and the state of the output directory's prompts file when they were given."""

    method: str = "default"
    location: str | None = None
    prompts: str | None = None
    default_file_hash: str | None = None  # Hash of the output directory's prompts file.
    cached_contents: dict[str, Any] | None = None  # Last contents of the file `prompts`, used if that file is missing.

    def apply_options(
        self, output_directory: Path, method: str | None, location: str | None, prompts: Path | str | None
    ) -> PromptSelection:
        """Return the selection that results from the given options.

        Previous values persist until they are overridden or reset, or the prompts file in `output_directory` changes.
        """
        is_selection_reset = is_reset(location) or is_reset(prompts)
        location, prompts = None if is_reset(location) else location, None if is_reset(prompts) else prompts
        if location and prompts:
            raise UsageError("give --location or --prompts, not both")
        default_path = output_directory / PROMPTS_FILE
        default_file_hash = hash_values(default_path.exists() and default_path.read_bytes())
        method = PromptSelection.method if is_reset(method) else method or self.method
        if not (
            is_selection_reset
            or location
            or prompts
            or (default_file_hash != self.default_file_hash and default_path.exists())
        ):
            location, prompts = self.location, self.prompts
            if prompts and self.cached_contents and not Path(prompts).exists():
                return PromptSelection(method, None, prompts, default_file_hash, self.cached_contents)
        if not prompts:
            return PromptSelection(method, location, None, default_file_hash)
        return PromptSelection(
            method, None, str(Path(prompts).resolve()), default_file_hash, read_prompt_set(Path(prompts)).model_dump()
        )

    def load_prompts(self, output_directory: Path) -> tuple[PromptSet | None, str]:
        """Return the prompt set (None for the novelty method) and its display name."""
        method = METHODS[self.method]
        if not method.uses_prompts:
            return None, "no descriptions"
        path = Path(self.prompts) if self.prompts else output_directory / PROMPTS_FILE
        if self.prompts or (not self.location and path.exists()):
            file_prompts = PromptSet(**self.cached_contents) if self.cached_contents else read_prompt_set(path)
            return file_prompts, f"the list in {path.name} ({file_prompts.location})"
        name = self.location or builtin.GENERAL_LOCATION
        builtin_prompts = builtin.load_prompt_set(
            method.prompt_set_overrides.get(builtin.find_location(name) or "", name)
        )
        return builtin_prompts, f"the built-in list '{builtin_prompts.location}'"


def load_selection(db: Database) -> PromptSelection:
    stored = metadata.PROMPT_SELECTION.load(db)
    return PromptSelection(**{name: stored[key] for name, key in STORED_KEYS.items() if key in stored})


def save_selection(db: Database, selection: PromptSelection) -> None:
    metadata.PROMPT_SELECTION.save(db, {key: getattr(selection, name) for name, key in STORED_KEYS.items()})

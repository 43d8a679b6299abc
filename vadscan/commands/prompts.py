"""The `prompts` command: write a prompt set to the output directory for the next scan, or check one."""

import itertools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from vadscan.config.options import LLM_TIMEOUT_S
from vadscan.config.settings import load_settings
from vadscan.models.registry import get_encoder
from vadscan.models.spec import DEFAULT_MODEL, ModelSpec
from vadscan.prompts import builtin
from vadscan.prompts.filtering import PromptWarning, filter_prompts, remove_prompts
from vadscan.prompts.prompt_set import PromptSet, collapse_whitespace, read_prompt_set
from vadscan.prompts.settings_editor import add_rules
from vadscan.utils.errors import UsageError, VadscanError
from vadscan.utils.files import write_text
from vadscan.utils.output_layout import DEFAULT_OUTPUT_DIRECTORY, PROMPTS_FILE

MAX_LOCATION_CHARACTERS = 300
MAX_RULES_CHARACTERS = 4000


@dataclass(frozen=True)
class WritePromptsResult:
    path: Path
    prompts: PromptSet
    origin: str
    dropped: list[PromptWarning]
    earlier: Path | None  # backup of the prompt file that was replaced
    rules: list[str]  # added to the settings
    rules_left_out: list[str]


def write_prompts(
    location: str,
    *,
    rules: str | None = None,
    model: str | None = None,
    timeout: float = LLM_TIMEOUT_S,
    out: Path | str = DEFAULT_OUTPUT_DIRECTORY,
) -> WritePromptsResult:
    """Write a prompt set for `location` to the directory `out`.

    It comes from the LLM that OPENAI_API_KEY or OPENAI_BASE_URL configures, or is the built-in set if neither is set.
    """
    location, dropped, suggested_rules = collapse_whitespace(location), {}, list[dict]()
    if not 0 < len(location) <= MAX_LOCATION_CHARACTERS or len(rules or "") > MAX_RULES_CHARACTERS:
        raise UsageError(
            f"--location takes 1 to {MAX_LOCATION_CHARACTERS} characters, and --rules {MAX_RULES_CHARACTERS}"
        )
    if any(os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL")):
        from vadscan.prompts.llm import LlmClient

        if rules:
            load_settings(Path(out))  # Report invalid settings before the slow LLM request.
        llm = LlmClient(model, timeout)
        suggested_prompts, suggested_rules = llm.generate_prompts(location, rules and collapse_whitespace(rules))
        dropped = filter_prompts(suggested_prompts, get_encoder(ModelSpec.from_name(DEFAULT_MODEL)))
        prompts = remove_prompts(suggested_prompts, dropped)
        origin = f"Written by the model {llm.model}."
    elif rules or model:
        raise VadscanError(
            "--rules and --model need an LLM: set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server. "
            "Or leave them out, and add your rules to the built-in list by editing it"
        )
    else:
        prompts = builtin.load_prompt_set(location)
        origin = f"This is the built-in list '{prompts.location}', since no LLM is set up."
    path, text = Path(out) / PROMPTS_FILE, prompts.to_toml(origin)
    try:
        backup_path = _create_backup(path) if path.exists() and path.read_text("utf-8", "replace") != text else None
        write_text(path, text)
        added_rules, rejected_rules = add_rules(Path(out), suggested_rules) if rules else ([], [])
    except OSError as error:
        raise VadscanError(f"cannot write {path}: {error.strerror}") from None
    return WritePromptsResult(path, prompts, origin, list(dropped.values()), backup_path, added_rules, rejected_rules)


def _create_backup(path: Path) -> Path:
    """Copy `path` to the first unused numbered name, and return that path."""
    candidates = (path.with_stem(f"{path.stem}-earlier-{index}") for index in itertools.count(1))
    return Path(shutil.copy(path, next(candidate for candidate in candidates if not candidate.exists())))


def check_prompts(path: Path | str) -> list[PromptWarning]:
    """Return warnings about the prompt set at `path`, without modifying the file."""
    return list(filter_prompts(read_prompt_set(Path(path)), get_encoder(ModelSpec.from_name(DEFAULT_MODEL))).values())

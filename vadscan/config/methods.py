"""The scoring methods and their properties. `scoring/methods.py` holds their algorithms."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ScoringMethod:
    uses_prompts: bool = True
    uses_verification: bool = False
    detects_events: bool = False  # Events from the user's rules and opening hours are detected by every method.
    is_incremental: bool = True  # False if new footage changes the scores of earlier partitions
    prompt_set_overrides: Mapping[str, str] = field(default_factory=dict)  # replacements for built-in prompt sets


METHODS = {
    "default": ScoringMethod(uses_verification=True, detects_events=True),
    "paper": ScoringMethod(is_incremental=False, prompt_set_overrides={"general": "paper", "walkway": "paper walkway"}),
    "novelty": ScoringMethod(uses_prompts=False),
}
METHOD_NAMES = tuple(METHODS)

"""The JSON schema of the LLM's response, and the parser for that response."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from vadscan.core.visit import OBJECT_EVENT_KINDS, VISIT_KINDS
from vadscan.prompts.prompt_set import NORMAL_KIND, PromptSet, collapse_whitespace
from vadscan.utils.errors import VadscanError
from vadscan.utils.files import format_validation_error

# A response is truncated to these limits.
MAX_NORMAL_PROMPT_COUNT = 60
MAX_KIND_COUNT = 16  # Groups of abnormal prompts.
MAX_PROMPTS_PER_KIND = 8
MAX_PROMPT_LENGTH = 200  # Characters.
MAX_RULE_COUNT = 12
REASONING_END_PATTERN = re.compile(r"(?i)</think(?:ing)?>")


def _limit_items(min_count: int, max_count: int) -> FieldInfo:
    """Return a field whose length is limited in the JSON schema only, since many servers do not enforce that."""
    return Field(json_schema_extra={"minItems": min_count, "maxItems": max_count})


Text = Annotated[str, Field(json_schema_extra={"maxLength": 90})]


class _SchemaModel(BaseModel):
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})


class PromptGroup(_SchemaModel):
    kind: Text
    descriptions: Annotated[list[Text], _limit_items(2, 5)]


class SuggestedRule(_SchemaModel):
    name: Text
    what: Annotated[str, Field(json_schema_extra={"enum": [*VISIT_KINDS[:-1], *OBJECT_EVENT_KINDS]})]
    days: Text
    hours: Text
    longer_than: Text
    place: Text


class PromptsResponse(_SchemaModel):
    normal: Annotated[list[Text], _limit_items(8, 40)]
    abnormal: Annotated[list[PromptGroup], _limit_items(3, 10)]


class PromptsAndRulesResponse(PromptsResponse):
    rules: Annotated[list[SuggestedRule], _limit_items(0, MAX_RULE_COUNT)]


class _ParsedResponse(PromptsResponse):
    rules: list[dict[str, Any]] | None = None  # Each is validated later, so that an invalid one loses only itself.


class InvalidResponseError(VadscanError):
    """The model's response is not in the requested format. A retry may succeed."""


def _extract_json(content: str) -> str:
    """Return the JSON object in `content`, without reasoning, code fences or surrounding prose."""
    text = REASONING_END_PATTERN.split(content)[-1]
    text = next((block for block in text.split("```")[1::2] if "{" in block), text)
    return text[text.find("{") : text.rfind("}") + 1]


def parse_response(content: str, location: str) -> tuple[PromptSet, list[dict[str, Any]]]:
    """Return the prompt set in `content`, and the model's rules, which are not yet validated."""
    if not content.strip():
        raise InvalidResponseError("the reply is empty")

    def truncate_texts(texts: list[str], max_count: int) -> list[str]:
        return [text[:MAX_PROMPT_LENGTH] for text in texts[:max_count]]

    try:
        response = _ParsedResponse.model_validate_json(_extract_json(content))
        abnormal = dict[str, list[str]]()
        for group in response.abnormal[:MAX_KIND_COUNT]:
            kind = collapse_whitespace(group.kind).lower()[:40].strip() or "other"
            if kind != NORMAL_KIND:
                abnormal.setdefault(kind, []).extend(truncate_texts(group.descriptions, MAX_PROMPTS_PER_KIND))
        prompts = PromptSet(
            location=location, normal=truncate_texts(response.normal, MAX_NORMAL_PROMPT_COUNT), abnormal=abnormal
        )
        return prompts, (response.rules or [])[:MAX_RULE_COUNT]
    except ValidationError as error:
        raise InvalidResponseError(
            f"the reply is not valid JSON of the right form ({format_validation_error(error)})"
        ) from None

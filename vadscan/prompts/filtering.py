"""Automatic filtering of a prompt set, a step that the first paper performs manually."""

import re
from dataclasses import dataclass

import numpy as np

from vadscan.models.base import Encoder
from vadscan.prompts.prompt_set import PromptSet
from vadscan.utils.errors import VadscanError

# Cosine similarities of CLIP text embeddings. Unrelated short sentences already reach about 0.8.
NEAR_DUPLICATE_SIMILARITY = 0.97  # A prompt this similar to a retained one is a duplicate.
CONFUSABLE_SIMILARITY = 0.95  # A normal prompt this similar to an abnormal one is rejected.
VAGUE_WORD_PATTERN = re.compile(
    r"(?i)\b(suspicious(ly)?|unusual|abnormal|anomal\w+|strange(ly)?|unauthori[sz]ed|illegal(ly)?|inappropriate|"
    r"improper|behaviou?rs?|activit(y|ies)|trespass\w*|loiter\w*|misconduct|wrongdoing|something|situations?)\b"
)


@dataclass(frozen=True)
class PromptWarning:
    description: str
    kind: str
    reason: str


def filter_prompts(prompts: PromptSet, encoder: Encoder) -> dict[int, PromptWarning]:
    """Return a warning for each prompt that should be removed, by its index in `prompts.texts`."""
    texts, kinds, is_abnormal = prompts.texts, prompts.kinds, prompts.is_abnormal
    encoded_texts = encoder.embed_texts(texts)
    similarities = encoded_texts.embeddings @ encoded_texts.embeddings.T
    normalized_words = [re.findall(r"\w+", re.sub(r"(?i)\b(an?|the)\b", "", text).casefold()) for text in texts]
    retained_indexes: list[int] = []

    def find_rejection_reason(index: int) -> str | None:
        if len(re.findall(r"[^\W\d]+", texts[index])) < 2:
            return "too short to describe an image"
        if encoded_texts.is_truncated[index]:
            return "too long: the model reads only its beginning"
        if vague_match := VAGUE_WORD_PATTERN.search(texts[index]):
            return f'vague: an image does not show "{vague_match[0]}"'
        for other_index in sorted(retained_indexes, key=lambda other_index: -similarities[index, other_index]):
            has_same_words = normalized_words[index] == normalized_words[other_index]
            if is_abnormal[index] != is_abnormal[other_index] and (
                has_same_words or similarities[index, other_index] >= CONFUSABLE_SIMILARITY
            ):
                return f'the model can hardly tell it from the abnormal "{texts[other_index]}"'
            if has_same_words or similarities[index, other_index] >= NEAR_DUPLICATE_SIMILARITY:
                return f'{"repeats" if has_same_words else "nearly repeats"} "{texts[other_index]}"'
        return None

    warnings = {}
    for index in np.argsort(~is_abnormal, kind="stable").tolist():  # Abnormal prompts go first, and so win conflicts.
        if reason := find_rejection_reason(index):
            warnings[index] = PromptWarning(texts[index], kinds[index], reason)
        else:
            retained_indexes.append(index)
    return dict(sorted(warnings.items()))


def remove_prompts(prompts: PromptSet, rejected: dict[int, PromptWarning]) -> PromptSet:
    """Return `prompts` without those whose index in `prompts.texts` is in `rejected`."""
    groups: dict[str, list[str]] = {}
    for index, (text, kind) in enumerate(zip(prompts.texts, prompts.kinds, strict=True)):
        if index not in rejected:
            groups.setdefault(kind, []).append(text)
    normal = groups.pop(prompts.kinds[0], [])
    if not normal or not groups:
        empty_group = "abnormal" if normal else "normal"
        raise VadscanError(
            f"every {empty_group} description in the reply was vague or repeated: try a more capable --model"
        )
    return PromptSet(location=prompts.location, normal=normal, abnormal=groups)

"""Separate the file name tokens that identify a camera from event counters and event types."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

from vadscan.archive.file_groups import MAX_CAMERAS_PER_DIRECTORY, ArchiveFile, FileGroups
from vadscan.archive.recorders import load_recorder_config
from vadscan.archive.scenes import SAME_SCENE_THRESHOLD, SceneIndex, compute_max_similarity
from vadscan.utils.formatting import normalize_name

SEPARATORS = "-_.,~@ "
NUMBER_PATTERN = re.compile(r"(?i)#?\d+|(?=.*\d)[\da-f]{6,}|(?=(.*\d){2})\w{12,}")  # a number or an id
CAMERA_TOKEN_PATTERN = re.compile(r"(?i)cam(era)?|ch(an(nel)?)?|ipc")


class Token(NamedTuple):
    text: str
    separator: str  # the separator that follows the token
    is_name: bool


def split_tokens(prefix: str) -> list[Token]:
    """Split `prefix` into tokens. Spaces do not separate: "Door 1" is a name, but "door_1" may be event 1."""
    tokens: list[Token] = []
    for text, separator in re.findall(r"([^-_.]+?)(\s*[-_.]+\s*|$)", prefix):
        is_number = NUMBER_PATTERN.fullmatch(text) and not (tokens and CAMERA_TOKEN_PATTERN.fullmatch(tokens[-1].text))
        tokens.append(Token(text, separator, not (is_number or load_recorder_config().plain_words.fullmatch(text))))
    return tokens


def get_name_tokens(file: ArchiveFile) -> tuple[str, ...]:
    """Return the normalized tokens of the file name's prefix that are neither numbers nor generic words."""
    if file.parsed_path.has_explicit_camera:
        return (normalize_name(file.parsed_path.prefix),)
    return tuple(normalize_name(token.text) for token in split_tokens(file.parsed_path.prefix) if token.is_name)


def group_by_label(files: Iterable[ArchiveFile], scene_index: SceneIndex) -> Iterator[tuple[str, list[ArchiveFile]]]:
    """Yield (label, files) for each camera among the `files` of one directory. A label may be empty."""
    groups = defaultdict(list)
    for file in files:
        groups[get_name_tokens(file), file.parsed_path.has_explicit_camera].append(file)
    for (_, has_explicit_camera), group in groups.items():
        if has_explicit_camera:
            yield group[0].parsed_path.prefix, group
        else:
            yield from _LabelSplitter(group, scene_index).split_files(group, 0, ())


class _LabelSplitter:
    """Splits files whose names differ only in numbers, generic words and the suffix after the timestamp.

    It tests each ambiguous token index in order, and the suffix last.
    """

    def __init__(self, files: list[ArchiveFile], scene_index: SceneIndex) -> None:
        self._scene_index = scene_index
        self._tokens = {prefix: split_tokens(prefix) for prefix in {file.parsed_path.prefix for file in files}}
        self._ambiguous_tokens = {
            prefix: [token.text for token in tokens if not token.is_name] for prefix, tokens in self._tokens.items()
        }
        self._suffix_index = max(map(len, self._ambiguous_tokens.values()))
        self._has_name = any(token.is_name for token in self._tokens[files[0].parsed_path.prefix])

    def _get_token_text(self, file: ArchiveFile, index: int) -> str:
        """Return the ambiguous token at `index` of the name of `file`, or the suffix for the last index."""
        if index < self._suffix_index:
            return "".join(self._ambiguous_tokens[file.parsed_path.prefix][index : index + 1])
        suffix_tokens = (
            token
            for token in split_tokens(file.parsed_path.suffix)
            if token.is_name or re.fullmatch(r"\d\d?", token.text)
        )
        return "".join(token.text + token.separator for token in suffix_tokens).strip(SEPARATORS)

    def split_files(
        self, files: list[ArchiveFile], index: int, label_indexes: tuple[int, ...]
    ) -> Iterator[tuple[str, list[ArchiveFile]]]:
        """Yield (label, files), splitting recursively from token `index`. `label_indexes` are in the label so far."""
        if index > self._suffix_index:
            yield self._build_label(files[0], label_indexes), files
            return
        files_by_text = defaultdict(list)
        for file in files:
            files_by_text[self._get_token_text(file, index)].append(file)
        is_suffix = index == self._suffix_index
        if self._is_camera_token(files_by_text, is_suffix):
            for group in files_by_text.values():
                yield from self.split_files(group, index + 1, (*label_indexes, index))
        else:
            text = next(iter(files_by_text))
            is_part_of_name = (
                self._has_name and len(files_by_text) == 1 and (len(text) <= 2 or not text.isdigit() or len(files) > 1)
            )
            yield from self.split_files(
                files, index + 1, (*label_indexes, index) if is_part_of_name and not is_suffix else label_indexes
            )

    def _is_camera_token(self, files_by_text: dict[str, list[ArchiveFile]], is_suffix: bool) -> bool:
        """Return whether the groups in `files_by_text` are distinct cameras, judged by their times and scenes."""
        if not 2 <= len(files_by_text) <= MAX_CAMERAS_PER_DIRECTORY or any(
            map(load_recorder_config().plain_words.fullmatch, files_by_text)
        ):
            return False
        file_groups = FileGroups(list(files_by_text.values()), self._scene_index)
        for index_a, index_b in combinations(range(len(files_by_text)), 2):
            is_same_scene = (
                compute_max_similarity(file_groups.sampled_scenes[index_a], file_groups.sampled_scenes[index_b])
                >= SAME_SCENE_THRESHOLD
            )
            if (index_a, index_b) in file_groups.overlapping_pairs:
                if is_same_scene and is_suffix:  # Simultaneous files of the same scene are copies.
                    return False
            elif is_same_scene or (
                (index_a, index_b) in file_groups.consecutive_pairs and not file_groups.overlapping_pairs
            ):
                return False
        is_recurring = min(map(len, file_groups.groups)) > 1
        return bool(file_groups.overlapping_pairs) or all(
            file_groups.sampled_scenes[index] and (is_recurring or file_groups.has_daylight_scene(index))
            for index in range(len(files_by_text))
        )

    def _build_label(self, file: ArchiveFile, label_indexes: tuple[int, ...]) -> str:
        indexes = iter(range(self._suffix_index))
        label_tokens = (
            token for token in self._tokens[file.parsed_path.prefix] if token.is_name or next(indexes) in label_indexes
        )
        prefix = "".join(token.text + token.separator for token in label_tokens).strip(SEPARATORS)
        return (
            f"{prefix} {self._get_token_text(file, self._suffix_index) * (self._suffix_index in label_indexes)}".strip()
        )

"""Approximate recording times of files, and the overlap and adjacency relations used to infer cameras."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from itertools import pairwise

from vadscan.archive.path_parser import ParsedPath
from vadscan.archive.path_timestamps import MINUTE_PRECISION
from vadscan.archive.scenes import Scene, SceneIndex
from vadscan.core.timeline import MAX_CONTIGUOUS_GAP_S
from vadscan.core.video import VideoRecord

MAX_CAMERAS_PER_DIRECTORY = 64  # max camera count that can be distinguished within one directory


@dataclass(eq=False)
class ArchiveFile:
    video: VideoRecord
    parsed_path: ParsedPath
    is_secondary_stream: bool = False  # If True, `parsed_path` is that of the main-stream equivalent.

    @cached_property
    def approximate_start(self) -> float | None:
        """The start in seconds, comparable only between neighbors: time zone and date order are unresolved."""
        if (time := self.parsed_path.time) and time.precision >= MINUTE_PRECISION:
            start = next(iter(time.starts.values()))
            start = start if start.tzinfo else start.replace(tzinfo=UTC)
            return start.timestamp() - self.video.media.expected_duration_s * self.parsed_path.is_end_time
        return self.video.media.wall_clock_timestamp


def iter_overlapping_pairs(files: Iterable[ArchiveFile]) -> Iterator[tuple[ArchiveFile, ArchiveFile]]:
    """Yield the (earlier, later) pairs that overlap by more than half of the shorter file's duration."""
    active: list[tuple[float, ArchiveFile]] = []
    timed_files = (
        (file.approximate_start, file)
        for file in files
        if file.approximate_start is not None and not file.is_secondary_stream
    )
    for start, file in sorted(timed_files, key=lambda pair: pair[0]):
        active = [entry for entry in active[-MAX_CAMERAS_PER_DIRECTORY:] if entry[0] > start]
        duration_s = file.video.media.expected_duration_s
        for end, other in active:
            if min(end - start, duration_s) > min(duration_s, other.video.media.expected_duration_s) / 2:
                yield other, file
        active.append((start + duration_s, file))


def iter_consecutive_pairs(files: Iterable[ArchiveFile]) -> Iterator[tuple[ArchiveFile, ArchiveFile]]:
    """Yield the (previous, next) pairs in which one file starts as the other ends.

    Files without a start time are compared by mtime.
    """
    ends_by_bucket, untimed_files = dict[int, list[tuple[float, ArchiveFile]]](), []
    for file in sorted(files, key=lambda file: (file.approximate_start or 0, file.video.file.mtime_ns)):
        if file.approximate_start is None:
            untimed_files.append(file)
            continue
        candidates = (
            entry
            for step in (-1, 0, 1)
            for entry in ends_by_bucket.get(int(file.approximate_start // MAX_CONTIGUOUS_GAP_S) + step, ())
        )
        for end, previous in candidates:
            if (
                abs(end - file.approximate_start) <= MAX_CONTIGUOUS_GAP_S
                and previous.approximate_start != file.approximate_start
            ):
                yield previous, file
        end = file.approximate_start + file.video.media.expected_duration_s
        ends_by_bucket.setdefault(int(end // MAX_CONTIGUOUS_GAP_S), []).append((end, file))
    for previous, file in pairwise(untimed_files):
        mtime_step_s, duration_s = (
            (file.video.file.mtime_ns - previous.video.file.mtime_ns) / 1e9,
            file.video.media.expected_duration_s,
        )
        if abs(mtime_step_s - duration_s) <= min(MAX_CONTIGUOUS_GAP_S, duration_s / 10):
            yield previous, file


@dataclass(frozen=True)
class FileGroups:
    """Candidate cameras as groups of files, with their pairwise time relations and sampled scenes."""

    groups: list[list[ArchiveFile]]
    scene_index: SceneIndex

    @cached_property
    def _group_indexes(self) -> dict[ArchiveFile, int]:
        return {file: index for index, group in enumerate(self.groups) for file in group}

    def _to_index_pairs(self, file_pairs: Iterable[tuple[ArchiveFile, ArchiveFile]]) -> set[tuple[int, int]]:
        """Map `file_pairs` to the symmetric set of index pairs of distinct groups."""
        index_pairs = {(self._group_indexes[file_a], self._group_indexes[file_b]) for file_a, file_b in file_pairs}
        return {
            pair
            for index_a, index_b in index_pairs
            for pair in ((index_a, index_b), (index_b, index_a))
            if index_a != index_b
        }

    @cached_property
    def overlapping_pairs(self) -> set[tuple[int, int]]:
        return self._to_index_pairs(iter_overlapping_pairs(self._group_indexes))

    @cached_property
    def consecutive_pairs(self) -> set[tuple[int, int]]:
        return self._to_index_pairs(iter_consecutive_pairs(self._group_indexes))

    @cached_property
    def sampled_scenes(self) -> list[list[Scene]]:
        return [self.scene_index.sample_scenes([file.video for file in group]) for group in self.groups]

    def has_daylight_scene(self, index: int) -> bool:
        return any(scene.is_daylight for scene in self.sampled_scenes[index])

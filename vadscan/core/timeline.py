"""One camera's stored segments on a single time axis, so that later stages can ignore file boundaries."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from vadscan.core.clock import TIME_TOLERANCE_S
from vadscan.core.feature_set import StoredSegment
from vadscan.core.features import Features
from vadscan.core.scope import Scope
from vadscan.core.video import VideoRecord, VideoSegment
from vadscan.utils.formatting import get_natural_sort_key

MAX_CONTIGUOUS_GAP_S = 2.5  # Segments this close are contiguous: file names have a resolution of one second.
MIN_TIMELINE_GAP_S = 30.0  # shortest gap on the timeline between non-contiguous segments
MAX_TIMELINE_GAP_S = 1000.0  # longest such gap; also used when the real gap is unknown
BLOCK_SAMPLE_COUNT = 4096  # iter_blocks yields a block once it has this many samples.
MIN_SUBSAMPLE_SEGMENT_COUNT = 256  # A subsample draws from at least this many active segments, if available.
MIN_SAMPLES_PER_SEGMENT = 32  # minimum number of active samples drawn from each, if available

SegmentsByVideo = dict[int, list[StoredSegment]]  # keyed by video id
FeatureLoader = Callable[[int], Features]  # takes the id of a StoredSegment


@dataclass(frozen=True)
class FeatureBlock:
    """Features, with each sample's time on its timeline."""

    features: Features
    times_s: np.ndarray


class Timeline:
    """A time axis that advances with the footage and has a gap wherever the recording is interrupted."""

    def __init__(
        self, videos: Iterable[VideoRecord], segments_by_video: SegmentsByVideo, load_features: FeatureLoader
    ) -> None:
        self._load_features = load_features
        pairs = [(video, segment) for video in videos for segment in segments_by_video.get(video.id, ())]
        pairs.sort(
            key=lambda pair: (
                pair[0].camera,
                pair[0].start.timestamp is None,
                pair[0].start.timestamp or 0,
                pair[0].name,
            )
        )
        self.videos = [video for video, _ in pairs]
        self.stored_segments = [segment for _, segment in pairs]
        lengths_s = np.array([segment.length_s for segment in self.stored_segments])
        gaps_s = [_compute_timeline_gap_s(*previous, *following) for previous, following in pairwise(pairs)]
        self.starts_s = np.concatenate([[0.0], np.cumsum(lengths_s[:-1] + gaps_s)])[: len(pairs)]
        self.ends_s = self.starts_s + lengths_s
        self.active_count = sum(segment.active_count for segment in self.stored_segments)
        self.sample_count = sum(segment.sample_count for segment in self.stored_segments)

    @property
    def has_activity(self) -> bool:
        """Whether any sample is active besides the first of each segment, which always counts as changed."""
        return self.active_count > len(self.stored_segments)

    @classmethod
    def build_per_camera(
        cls, videos: Iterable[VideoRecord], segments_by_video: SegmentsByVideo, load_features: FeatureLoader
    ) -> dict[str, Timeline]:
        videos_by_camera = defaultdict(list)
        for video in videos:
            if video.id in segments_by_video:
                videos_by_camera[video.camera].append(video)
        return {
            camera: cls(videos_by_camera[camera], segments_by_video, load_features)
            for camera in sorted(videos_by_camera, key=get_natural_sort_key)
        }

    def load_block(self, index: int) -> FeatureBlock:
        features = self._load_features(self.stored_segments[index].id)
        return FeatureBlock(features, features.samples["offset_s"] + self.get_time_shift_s(index))

    def iter_blocks(self, indexes: range | None = None) -> Iterator[FeatureBlock]:
        """Yield the segments at `indexes` (default: all) in order, in blocks of bounded size."""
        blocks, sample_count, indexes = [], 0, indexes or range(len(self.stored_segments))
        for index in indexes:
            blocks.append(self.load_block(index))
            sample_count += self.stored_segments[index].sample_count
            if sample_count >= BLOCK_SAMPLE_COUNT or index == indexes[-1]:
                yield _concatenate_blocks(blocks)
                blocks, sample_count = [], 0

    def load_subsample(self, target_count: int) -> FeatureBlock:
        """Load about `target_count` active samples and their neighbors, from across the timeline.

        The selection is deterministic: the same footage gives the same samples.
        """
        segment_indexes = [index for index, segment in enumerate(self.stored_segments) if segment.active_count] or [0]
        if self.active_count > target_count:
            max_segment_count = max(
                MIN_SUBSAMPLE_SEGMENT_COUNT, target_count * len(segment_indexes) // self.active_count
            )
            segment_indexes = sorted(sorted(segment_indexes, key=self._hash_segment)[:max_segment_count])
        fraction = target_count / max(1, sum(self.stored_segments[index].active_count for index in segment_indexes))
        blocks = []
        for index in segment_indexes:
            block = self.load_block(index)
            active_indexes = np.flatnonzero(block.features.get_active_mask())
            count = min(len(active_indexes), max(MIN_SAMPLES_PER_SEGMENT, round(fraction * len(active_indexes))))
            start = self._hash_segment(index) % (len(active_indexes) - count + 1)
            is_selected = np.zeros(len(block.times_s), bool)
            for neighbor_offset in range(-2, 4):
                is_selected[
                    np.clip(active_indexes[start : start + count] + neighbor_offset, 0, len(is_selected) - 1)
                ] = True
            is_selected[0] |= not count
            blocks.append(
                block
                if is_selected.all()
                else FeatureBlock(block.features.select_samples(is_selected), block.times_s[is_selected])
            )
        return _concatenate_blocks(blocks)

    def _hash_segment(self, index: int) -> int:
        video = self.videos[index]
        return zlib.crc32(
            f"{video.file.fingerprint} {video.start.timestamp} {self.stored_segments[index].start_s}".encode()
        )

    def load_window(self, time_s: float, radius_s: float) -> FeatureBlock:
        """Load the samples within `radius_s` of `time_s`, or the nearest sample if there are none."""
        first_index, last_index = (
            self.find_segment_index(boundary_s)
            for boundary_s in self.clamp_to_contiguous(time_s - radius_s, time_s + radius_s, time_s)
        )
        block = _concatenate_blocks([self.load_block(index) for index in range(first_index, last_index + 1)])
        distances_s = np.abs(block.times_s - time_s)
        is_selected = distances_s <= max(radius_s, distances_s.min())
        return FeatureBlock(block.features.select_samples(is_selected), block.times_s[is_selected])

    def get_time_shift_s(self, index: int) -> float:
        """Return the timeline time minus the file offset for the segment at `index`."""
        return float(self.starts_s[index]) - self.stored_segments[index].start_s

    def find_segment_index(self, time_s: float) -> int:
        return max(0, int(np.searchsorted(self.starts_s, time_s + 1e-6)) - 1)

    def to_video_offset(self, time_s: float) -> tuple[VideoRecord, float]:
        index = self.find_segment_index(time_s)
        return self.videos[index], float(time_s - self.get_time_shift_s(index))

    @cached_property
    def _segment_indexes_by_video(self) -> dict[int, list[int]]:
        indexes = defaultdict(list)
        for index, segment in enumerate(self.stored_segments):
            indexes[segment.video_id].append(index)
        return indexes

    def to_timeline_time(self, video_id: int, offset_s: float) -> float | None:
        for index in reversed(self._segment_indexes_by_video.get(video_id, ())):
            if self.stored_segments[index].start_s - TIME_TOLERANCE_S <= offset_s <= self.stored_segments[index].end_s:
                return max(offset_s, self.stored_segments[index].start_s) + self.get_time_shift_s(index)
        return None

    def split_by_segment(self, times_s: np.ndarray) -> Iterator[tuple[VideoRecord, slice, np.ndarray]]:
        """Yield the video, the slice of `times_s` and the file offsets for each segment that contains any of them.

        `times_s` must be sorted.
        """
        boundaries = np.searchsorted(times_s, np.append(self.starts_s - 2 * TIME_TOLERANCE_S, np.inf))
        for index in np.flatnonzero(np.diff(boundaries)).tolist():
            rows = slice(int(boundaries[index]), int(boundaries[index + 1]))
            yield self.videos[index], rows, times_s[rows] - self.get_time_shift_s(index)

    def get_scope_mask(self, scope: Scope, times_s: np.ndarray) -> np.ndarray:
        """Return a mask of the sorted `times_s` that are in `scope`."""
        is_in_scope = np.full(len(times_s), scope.has_camera(self.videos[0]))
        for video, rows, offsets_s in self.split_by_segment(times_s) if scope.needs_clock and is_in_scope.any() else ():
            is_in_scope[rows] = scope.contains_offsets(video, offsets_s)
        return is_in_scope

    def to_timestamps(self, times_s: np.ndarray) -> np.ndarray:
        """Convert the sorted `times_s` to timestamps, or to NaN where the video has no clock."""
        timestamps = np.full(len(times_s), np.nan)
        for video, rows, offsets_s in self.split_by_segment(times_s):
            timestamps[rows] = clock.to_timestamps(offsets_s) if (clock := video.clock) else np.nan
        return timestamps

    def compute_undated_layout(self) -> tuple[dict[int, float], float]:
        """Concatenate the videos without a start time. Return each one's start by video id, and the total length."""
        starts_s, length_s = dict[int, float](), 0.0
        for video, segment in zip(self.videos, self.stored_segments, strict=True):
            if video.start.timestamp is None:
                length_s = starts_s.setdefault(video.id, length_s) + segment.end_s
        return starts_s, length_s

    def clamp_to_contiguous(self, start_s: float, end_s: float, anchor_s: float) -> tuple[float, float]:
        """Clamp [`start_s`, `end_s`] to the contiguous footage that contains `anchor_s`."""
        first_index = last_index = self.find_segment_index(anchor_s)
        while (
            first_index
            and self.starts_s[first_index] > start_s
            and self.starts_s[first_index] - self.ends_s[first_index - 1] < TIME_TOLERANCE_S
        ):
            first_index -= 1
        while last_index + 1 < len(self.stored_segments) and self.ends_s[last_index] < end_s:
            if self.starts_s[last_index + 1] - self.ends_s[last_index] > TIME_TOLERANCE_S:
                break
            last_index += 1
        return max(start_s, float(self.starts_s[first_index])), min(end_s, float(self.ends_s[last_index]))

    def to_video_segments(self, start_s: float, end_s: float) -> list[VideoSegment]:
        """Return the video segments that make up the contiguous interval from `start_s` to `end_s`."""
        segments: list[VideoSegment] = []
        for index in range(
            self.find_segment_index(start_s), self.find_segment_index(max(start_s, end_s - TIME_TOLERANCE_S)) + 1
        ):
            stored_segment, time_shift_s = self.stored_segments[index], self.get_time_shift_s(index)
            start_offset_s = max(stored_segment.start_s, start_s - time_shift_s)
            end_offset_s = min(stored_segment.end_s, end_s - time_shift_s)
            if segments and segments[-1].video_id == stored_segment.video_id:
                start_offset_s = segments.pop().start_s
            segments.append(VideoSegment(stored_segment.video_id, round(start_offset_s, 3), round(end_offset_s, 3)))
        return segments


def resolve_segments(timeline: Timeline | None, segment: VideoSegment, peak_s: float) -> tuple[VideoSegment, ...]:
    """Split `segment`, whose offsets may extend past the ends of its file, into one segment for each video.

    The result is limited to the footage that is contiguous with `peak_s`.
    """
    end_s = max(segment.end_s, peak_s + 10 * TIME_TOLERANCE_S)
    if timeline is None or (time_s := timeline.to_timeline_time(segment.video_id, peak_s)) is None:
        return (VideoSegment(segment.video_id, max(0.0, segment.start_s), end_s),)
    return tuple(
        timeline.to_video_segments(
            *timeline.clamp_to_contiguous(segment.start_s - peak_s + time_s, end_s - peak_s + time_s, time_s)
        )
    )


def _concatenate_blocks(blocks: list[FeatureBlock]) -> FeatureBlock:
    if len(blocks) == 1:
        return blocks[0]
    return FeatureBlock(
        Features.from_parts([block.features for block in blocks]), np.concatenate([block.times_s for block in blocks])
    )


def _compute_timeline_gap_s(
    video: VideoRecord, segment: StoredSegment, next_video: VideoRecord, next_segment: StoredSegment
) -> float:
    if next_video is video:
        if any(
            segment.end_s - TIME_TOLERANCE_S <= discontinuity.offset_s <= next_segment.start_s + TIME_TOLERANCE_S
            for discontinuity in video.media.discontinuities
        ):
            return MIN_TIMELINE_GAP_S
        gap_s = next_segment.start_s - segment.end_s
    elif (clock := video.clock) and (next_clock := next_video.clock) and video.camera == next_video.camera:
        gap_s = next_clock.to_timestamp(next_segment.start_s) - clock.to_timestamp(segment.end_s, is_end=True)
    else:
        return MAX_TIMELINE_GAP_S
    return 0.0 if abs(gap_s) <= MAX_CONTIGUOUS_GAP_S else min(max(MIN_TIMELINE_GAP_S, abs(gap_s)), MAX_TIMELINE_GAP_S)

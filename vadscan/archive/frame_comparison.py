"""Compare a file's frames with the simultaneous frames of its presumed main stream. Runs in a worker."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from vadscan.archive.scenes import SAME_SCENE_THRESHOLD, compute_descriptor
from vadscan.core.file_segment import FileSegment
from vadscan.media.demuxer import Demuxer
from vadscan.media.frames import Decoder, Frame
from vadscan.media.remuxer import iter_frames_at, iter_segment_packets
from vadscan.utils.errors import UnreadableVideoError
from vadscan.vision import frame_difference
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog, send_heartbeat

NEIGHBORHOOD_KERNEL = np.ones((3, 3), np.uint8)  # the spatial tolerance of the pixel comparison
MOTION_KERNEL = np.ones((5, 5), np.uint8)  # dilates motion masks


@dataclass(frozen=True)
class FrameComparisonConfig:
    """Origin: set by judgment."""

    comparison_size: tuple[int, int] = (160, 90)  # (width, height) in pixels
    gray_tolerance: int = 20  # max difference of equal pixels, in gray levels
    max_mismatch_fraction: float = 0.002  # max fraction of differing pixels in matching frames
    max_lag_s: float = 2.0  # max lag between the streams, in seconds; file names have a resolution of one second
    lag_step_s: float = 0.04  # step of the lag search, in seconds
    sample_period_s: float = 60.0  # seconds of overlap per periodic sample
    max_periodic_sample_count: int = 4  # per candidate file
    max_motion_interval_s: float = 0.2  # max seconds between the two frames of a motion mask


CONFIG = FrameComparisonConfig()


class Comparison(StrEnum):
    """The result of a comparison. The values are stored in the database."""

    MATCH = "match"
    SAME_SCENE = "same scene"  # with different content
    OTHER_SCENE = "other scene"
    INCONCLUSIVE = "inconclusive"  # blank or unreadable frames


class MainSample(NamedTuple):
    offset_s: float  # in the candidate file
    image: np.ndarray
    motion_mask: np.ndarray


class Overlap(NamedTuple):
    """A main-stream segment, and the linear map between its offsets and the candidate's."""

    segment: FileSegment
    start_s: float  # the candidate's offset at which `segment` starts
    rate: float  # seconds of `segment` per second of the candidate

    @property
    def end_s(self) -> float:
        return self.to_candidate_offset(self.segment.end_s)

    def to_candidate_offset(self, offset_s: float) -> float:
        return self.start_s + (offset_s - self.segment.start_s) / self.rate


class ComparisonTask(NamedTuple):
    candidate: FileSegment
    frame_duration_s: float
    overlaps: tuple[Overlap, ...]


def compare_streams(tasks: tuple[ComparisonTask, ...]) -> list[Comparison]:
    cv2.setNumThreads(1)
    with run_watchdog(WATCHDOG_TIMEOUT_S):
        return [_compare_stream(task) for task in tasks]


def _compare_stream(task: ComparisonTask) -> Comparison:
    results = set()
    try:
        for overlap, offset_s in _select_samples(task):
            send_heartbeat()
            results.add(_compare_sample(task, overlap, offset_s))
    except UnreadableVideoError:
        return Comparison.INCONCLUSIVE
    results.discard(Comparison.INCONCLUSIVE)
    return Comparison.SAME_SCENE if len(results) > 1 else next(iter(results), Comparison.INCONCLUSIVE)


def _select_samples(task: ComparisonTask) -> Iterator[tuple[Overlap, float]]:
    """Yield distinct (overlap, main-stream offset) samples: evenly spaced, and at the candidate's largest change."""
    start_s = max(0.0, min(overlap.start_s for overlap in task.overlaps))
    end_s = min(task.candidate.end_s, max(overlap.end_s for overlap in task.overlaps))
    with Demuxer.from_segment(task.candidate) as demuxer:
        packets = (timed_packet for timed_packet in demuxer.iter_packets() if start_s <= timed_packet.offset_s < end_s)
        packet_ranks = (
            (not timed_packet.packet.is_keyframe, timed_packet.packet.size, timed_packet.offset_s)
            for timed_packet in packets
        )
        *_, peak_change_s = max(packet_ranks, default=(start_s,))
    sample_count = min(CONFIG.max_periodic_sample_count, 1 + int((end_s - start_s) / CONFIG.sample_period_s))
    samples = set()
    periodic_targets = [
        (target_s, math.inf) for target_s in np.linspace(start_s, end_s, sample_count + 2)[1:-1].tolist()
    ]
    for target_s, max_distance_s in (*periodic_targets, (min(peak_change_s + 0.2, end_s), 0.4)):
        overlap = min(task.overlaps, key=lambda overlap: max(overlap.start_s - target_s, target_s - overlap.end_s))
        offset_s = overlap.segment.start_s + (target_s - overlap.start_s) * overlap.rate
        if (sample := (overlap, _snap_to_keyframe(overlap, offset_s, max_distance_s))) not in samples:
            samples.add(sample)
            yield sample


def _snap_to_keyframe(overlap: Overlap, offset_s: float, max_distance_s: float) -> float:
    """Return the preceding keyframe's offset if it is within `max_distance_s`, otherwise `offset_s`.

    A keyframe is the cheapest frame to decode. The result lies within both files.
    """
    earliest_s = overlap.segment.start_s + max(0.0, -overlap.start_s) * overlap.rate
    offset_s = min(max(earliest_s, offset_s), overlap.segment.end_s)
    with Demuxer.from_segment(overlap.segment) as demuxer:
        keyframe = next(
            iter_segment_packets(demuxer, replace(overlap.segment, start_s=offset_s, end_s=offset_s + 0.1)), None
        )
    return (
        keyframe.offset_s if keyframe and keyframe.offset_s >= max(earliest_s, offset_s - max_distance_s) else offset_s
    )


def _compare_sample(task: ComparisonTask, overlap: Overlap, offset_s: float) -> Comparison:
    sample = _decode_sample(task, overlap, offset_s)
    fraction, image = _align_samples(task, [sample], 0.0)
    if fraction > CONFIG.max_mismatch_fraction:
        # One frame could match at a lag that merely avoids an event. Its neighbors must match at the same lag.
        offsets_s = (
            _snap_to_keyframe(overlap, offset_s + step_s + 0.2, 1.0) for step_s in (-CONFIG.max_lag_s, CONFIG.max_lag_s)
        )
        neighbors = [_decode_sample(task, overlap, neighbor_offset_s) for neighbor_offset_s in offsets_s]
        fraction, image = _align_samples(task, [sample, *neighbors], CONFIG.max_lag_s)
    descriptors = [
        descriptor for descriptor in map(compute_descriptor, (sample.image, image)) if descriptor is not None
    ]
    is_same_scene = len(descriptors) == 2 and descriptors[0] @ descriptors[1] >= SAME_SCENE_THRESHOLD
    if fraction <= CONFIG.max_mismatch_fraction or not descriptors:
        return Comparison.MATCH if is_same_scene else Comparison.INCONCLUSIVE
    return Comparison.SAME_SCENE if is_same_scene else Comparison.OTHER_SCENE


def _downscale_frame(frame: Frame) -> np.ndarray:
    """Return a grayscale image of `comparison_size`. The aspect ratio is ignored, since a sub-stream's may differ."""
    return cv2.resize(
        frame.to_gray(frame_difference.ANALYSIS_PIXEL_COUNT), CONFIG.comparison_size, interpolation=cv2.INTER_AREA
    )


def _decode_sample(task: ComparisonTask, overlap: Overlap, offset_s: float) -> MainSample:
    offsets_s = [offset_s, offset_s + min(task.frame_duration_s * overlap.rate, CONFIG.max_motion_interval_s)]
    frame, next_frame = iter_frames_at(overlap.segment, offsets_s, fast=True)
    image = _downscale_frame(frame)
    motion_mask = _compute_motion_mask(image, _downscale_frame(next_frame))
    return MainSample(overlap.to_candidate_offset(frame.offset_s), image, motion_mask)


def _align_samples(task: ComparisonTask, samples: list[MainSample], max_lag_s: float) -> tuple[float, np.ndarray]:
    """Return the worst mismatch fraction at the best common lag, and the candidate's image for the first sample."""
    radius_s, times_s = max_lag_s + 1.5 * task.frame_duration_s, np.array([sample.offset_s for sample in samples])
    window = replace(task.candidate, start_s=max(0.0, times_s.min() - radius_s), end_s=times_s.max() + radius_s)
    with Demuxer.from_segment(window) as demuxer:
        frames = Decoder(demuxer, fast=True).iter_frames(iter_segment_packets(demuxer, window))
        images_by_offset = {
            frame.offset_s: _downscale_frame(frame) for frame in frames if frame.offset_s >= window.start_s
        }
    if not images_by_offset:
        raise UnreadableVideoError(f"no frame could be decoded at {window.start_s} s")
    offsets_s, images = np.array(list(images_by_offset)), list(images_by_offset.values())

    @functools.cache
    def measure_pair(sample_index: int, index: int) -> float:
        """Return the mismatch fraction, ignoring motion in both streams: their frames are not simultaneous."""
        sample, image = samples[sample_index], images[index]
        motion_masks = [_compute_motion_mask(image, other) for other in images[max(0, index - 1) : index + 2]]
        return _measure_mismatch(sample.image, image, sample.motion_mask & np.any(motion_masks, axis=0))

    alignments = []
    for lag_s in np.arange(-max_lag_s, max_lag_s + CONFIG.lag_step_s / 2, CONFIG.lag_step_s):
        indexes = np.abs(np.subtract.outer(times_s + lag_s, offsets_s)).argmin(axis=1).tolist()
        is_inside = (times_s + lag_s >= -CONFIG.lag_step_s) & (times_s + lag_s <= task.candidate.end_s)
        if fractions := [measure_pair(*pair) for pair in compress(enumerate(indexes), is_inside)]:
            alignments.append((max(fractions), abs(lag_s), indexes[0]))
    fraction, _, index = min(alignments, default=(1.0, 0.0, 0))
    return fraction, images[index]


def _compute_motion_mask(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return cv2.dilate(cv2.absdiff(before, after), MOTION_KERNEL) > CONFIG.gray_tolerance


def _measure_mismatch(first: np.ndarray, second: np.ndarray, ignored_mask: np.ndarray) -> float:
    """Return the fraction of pixels that lie outside the range of their neighborhood in the other image."""
    is_mismatch = np.zeros(first.shape, bool)
    for image, other in ((first, second), (second, first)):
        excess = np.maximum(
            cv2.subtract(cv2.erode(other, NEIGHBORHOOD_KERNEL), image),
            cv2.subtract(image, cv2.dilate(other, NEIGHBORHOOD_KERNEL)),
        )
        is_mismatch |= excess > CONFIG.gray_tolerance
    margin = len(first) // 8  # Each stream has its own text overlay in the top and bottom margins.
    return float((is_mismatch & ~ignored_mask)[margin:-margin].mean())

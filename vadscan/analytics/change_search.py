"""Search for the times at which a region changed: stored tracks suggest probe times, and bisection refines them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sqlite_utils import Database

from vadscan.analytics.region_of_interest import RegionOfInterest
from vadscan.archive.catalog import Catalog
from vadscan.core import interval_sets
from vadscan.core.feature_set import TRACK_FEATURES
from vadscan.core.geometry import Box
from vadscan.core.timeline import Timeline
from vadscan.core.tracks import MotionState
from vadscan.core.video import VideoSegment
from vadscan.core.visit import OBJECT_EVENT_KINDS, Visit
from vadscan.media.checksums import check_unchanged
from vadscan.media.remuxer import decode_jpeg, read_image
from vadscan.storage.extractions import list_segments
from vadscan.storage.features import load_tracks
from vadscan.utils.errors import VadscanError

# Timeline times of the last unoccluded frame before a change, and of the first one after it.
ChangeInterval = tuple[float, float]


@dataclass(frozen=True)
class ChangeSearchConfig:
    """Origin: set by judgment."""

    frame_height_px: int = 720  # height at which frames are decoded
    probe_interval_s: float = 7200.0  # visible footage between evenly spaced probes
    max_probe_count: int = 100  # limit on evenly spaced probes
    max_decoded_frame_count: int = 1500  # the search fails after bisecting through more frames than this
    precision_s: float = 1.0  # bisection stops at intervals of this length
    occlusion_padding_s: float = 1.0  # added before and after each occlusion
    stationary_delay_s: float = 8.0  # how long before a stationary track point the region is probed
    max_onset_frame_count: int = 30  # limit on frames sampled to estimate a change's onset
    onset_difference_fraction: float = 0.6  # the onset is where less than this fraction of the full difference remains


CONFIG = ChangeSearchConfig()


def _intersects_box(boxes: np.ndarray, box: Box) -> np.ndarray:
    """Return a mask of shape (n,) of the `boxes`, of shape (n, 4), that intersect `box`."""
    return np.logical_and.reduce((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2]), axis=1)


def find_occlusion_intervals(visit: Visit, start_s: float, box: Box) -> list[tuple[float, float]]:
    """Return the timeline intervals in which `visit`, which starts at `start_s`, occludes `box`.

    A parked vehicle and a left or removed object are part of the region's content, not occlusions.
    """
    if visit.kind in OBJECT_EVENT_KINDS:
        return []
    times_s = start_s + visit.points["offset_s"]
    is_occluding = np.zeros(len(visit.points), bool)
    is_occluding[visit.get_unparked_indexes()] = _intersects_box(visit.points["box"][visit.get_unparked_indexes()], box)
    end_times_s = np.where(is_occluding & np.roll(is_occluding, -1), np.append(times_s[1:], times_s[-1]), times_s)
    return list(
        zip(
            times_s[is_occluding] - CONFIG.occlusion_padding_s,
            end_times_s[is_occluding] + CONFIG.occlusion_padding_s,
            strict=True,
        )
    )


class ChangeSearch:
    def __init__(
        self,
        db: Database,
        catalog: Catalog,
        timeline: Timeline,
        region: RegionOfInterest,
        visible_intervals: interval_sets.Intervals,
    ) -> None:
        """`visible_intervals` is the readable footage in which no known visit occludes `region`."""
        self._db, self._catalog, self._timeline = db, catalog, timeline
        self._region, self._visible_intervals = region, visible_intervals
        self._cumulative_visible_s = np.cumulative_sum(np.diff(visible_intervals).ravel(), include_initial=True)
        self._get_patch = functools.cache(lambda time_s: region.extract_patch(self.read_frame(time_s)))

    def read_frame(self, time_s: float) -> np.ndarray:
        video, offset_s = self._timeline.to_video_offset(time_s)
        segment = self._catalog.get_file_segment(VideoSegment(video.id, offset_s, offset_s + 1))
        check_unchanged(segment.path, segment.content)
        return read_image(segment, CONFIG.frame_height_px)

    def _to_timeline_time(self, visible_s: float) -> float:
        """Convert a position in the concatenated visible intervals, along which the search runs, to timeline time."""
        index = min(
            int(np.searchsorted(self._cumulative_visible_s, visible_s, "right")) - 1, len(self._visible_intervals) - 1
        )
        return round(
            float(
                min(
                    self._visible_intervals[index, 0] + visible_s - self._cumulative_visible_s[index],
                    self._visible_intervals[index, 1],
                )
            ),
            2,
        )

    def find_changes(self, min_duration_s: float) -> list[ChangeInterval]:
        """Return the change intervals in time order, merging those less than `min_duration_s` apart."""
        total_s = float(self._cumulative_visible_s[-1])
        uniform_probes_s = np.linspace(
            0, total_s, min(CONFIG.max_probe_count, 2 + int(total_s // CONFIG.probe_interval_s))
        )
        candidate_probes_s = interval_sets.compute_overlap_lengths(
            self._visible_intervals, [(-1.0, time_s) for time_s in self._iter_candidate_times()]
        )
        probes_s = np.unique(np.concatenate([uniform_probes_s, candidate_probes_s]).round()).clip(0, total_s).tolist()
        intervals: list[ChangeInterval] = []
        for start_s, end_s in (interval for pair in pairwise(probes_s) for interval in self._bisect_interval(*pair)):
            # The state between two changes that are this close was transient.
            should_merge = intervals and start_s - intervals[-1][1] < min_duration_s
            intervals.append((intervals.pop()[0] if should_merge else start_s, end_s))
        return [interval for interval in intervals if self._is_confirmed_change(interval)]

    def _is_confirmed_change(self, interval: ChangeInterval) -> bool:
        """Return whether the difference across `interval` is local to the region, rather than global.

        An object that extends beyond the box alters the context as an illumination change would. It does not alter the
        context's own surroundings, so the test is repeated on the context box.
        """
        patches, context_region = list(map(self._get_patch, interval)), RegionOfInterest(self._region.context_box)
        return self._region.has_changed(*patches) or (
            self._region.is_different(*patches)
            and context_region.has_changed(
                *(context_region.extract_patch(self.read_frame(time_s)) for time_s in interval)
            )
        )

    def _bisect_interval(self, start_s: float, end_s: float) -> Iterator[ChangeInterval]:
        if self._get_patch.cache_info().currsize > CONFIG.max_decoded_frame_count:
            raise VadscanError("this region changes too often to tell when: give a smaller --box, or a shorter time")
        interval = self._to_timeline_time(start_s), self._to_timeline_time(end_s)
        if not self._region.is_different(*map(self._get_patch, interval)):
            return  # Gradual illumination changes stop here, since neither half differs enough.
        if end_s - start_s <= CONFIG.precision_s:
            yield interval
        else:
            yield from self._bisect_interval(start_s, middle_s := (start_s + end_s) / 2)
            yield from self._bisect_interval(middle_s, end_s)

    def estimate_onset_s(self, interval: ChangeInterval) -> float | None:
        """Return the first timeline time in `interval` at which the region mostly matches its new state, or None.

        This can precede the interval's end, since a person may stay beside an object after leaving it.
        """
        before, after = map(self._get_patch, interval)
        threshold = self._region.compute_changed_fractions(before, after)[0] * CONFIG.onset_difference_fraction
        times_s = (
            np.linspace(*interval, min(CONFIG.max_onset_frame_count, 2 + int(interval[1] - interval[0])))[1:-1]
            .round(2)
            .tolist()
        )
        return next(
            (
                time_s
                for time_s in times_s
                if self._region.compute_changed_fractions(self._get_patch(time_s), after)[0] < threshold
            ),
            None,
        )

    def _iter_candidate_times(self) -> Iterator[float]:
        """Yield candidate change times.

        They surround each stationary track point in the region, and each change of the region between stored scene
        thumbnails.
        """
        segments_by_video, previous_scene = list_segments(self._db, TRACK_FEATURES), None
        for video_id in dict.fromkeys(video.id for video in self._timeline.videos):
            for segment in segments_by_video.get(video_id, ()):
                start_s = self._timeline.to_timeline_time(video_id, segment.start_s)
                if start_s is None or not (
                    self._visible_intervals[0, 0] - 1 <= start_s + segment.length_s
                    and start_s <= self._visible_intervals[-1, 1]
                ):
                    continue
                points = (tracks := load_tracks(self._db, segment.id)).points
                is_in_region = _intersects_box(points["box"], self._region.box)
                is_stationary = points["state"] >= MotionState.STATIONARY
                stationary_points = points[is_stationary & is_in_region]
                for time_s in (stationary_points["offset_s"] + start_s - segment.start_s).tolist():
                    yield from (time_s - CONFIG.stationary_delay_s, time_s + CONFIG.precision_s)
                if tracks.last_scene_jpeg:
                    current_scene = (
                        start_s + segment.length_s,
                        self._region.extract_patch(decode_jpeg(tracks.last_scene_jpeg)),
                    )
                    if previous_scene and self._region.is_different(previous_scene[1], current_scene[1]):
                        yield from (previous_scene[0], current_scene[0])
                    previous_scene = current_scene

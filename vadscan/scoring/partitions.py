"""Partitions of about one day of a camera's footage. They bound memory use, and new footage invalidates few of them."""

from dataclasses import dataclass
from itertools import pairwise

from vadscan.core.clock import DAY_S, TIME_TOLERANCE_S
from vadscan.core.feature_set import StoredSegment
from vadscan.core.timeline import Timeline
from vadscan.core.video import VideoRecord

MAX_SAMPLE_COUNT = 400_000  # A partition ends once it has this many samples.
MAX_BOUNDARY_DELAY_S = 3600.0  # how long after midnight a boundary may be deferred while activity continues


@dataclass(frozen=True, eq=False)
class Partition:
    timeline: Timeline  # of the whole camera
    segment_indexes: range  # into `timeline.stored_segments`

    @property
    def segments(self) -> list[StoredSegment]:
        return self.timeline.stored_segments[self.segment_indexes.start : self.segment_indexes.stop]

    @property
    def videos(self) -> list[VideoRecord]:
        """The video of each segment."""
        return self.timeline.videos[self.segment_indexes.start : self.segment_indexes.stop]

    @property
    def start_s(self) -> float:
        return float(self.timeline.starts_s[self.segment_indexes[0]])

    def contains_time(self, time_s: float) -> bool:
        return self.timeline.find_segment_index(time_s) in self.segment_indexes

    def find_nearby_boundaries(self, start_s: float, end_s: float, radius_s: float) -> list[int]:
        """Return this partition's boundaries within `radius_s` of an interval, each as the next segment's index."""
        timeline, indexes = self.timeline, self.segment_indexes
        boundary_times_s = {indexes.start: self.start_s, indexes.stop: timeline.ends_s[indexes[-1]]}
        return [
            boundary
            for boundary, time_s in boundary_times_s.items()
            if start_s - radius_s <= time_s <= end_s + radius_s
        ]


def split_into_partitions(timeline: Timeline) -> list[Partition]:
    """Split `timeline` at the first gap or idle segment after each midnight UTC, so that few incidents are split."""
    start_indexes, day, sample_count = [0], None, 0
    has_gap_after = (timeline.starts_s[1:] - timeline.ends_s[:-1] > TIME_TOLERANCE_S).tolist()
    for index, (video, segment) in enumerate(zip(timeline.videos, timeline.stored_segments, strict=True)):
        segment_day, time_of_day_s = divmod(
            (video.start.timestamp or 0.0) + video.start.timelapse_factor * segment.start_s, DAY_S
        )
        segment_day *= video.start.timestamp is not None
        is_day_boundary = (
            index
            and segment_day != day
            and (has_gap_after[index - 1] or segment.active_count <= 1 or time_of_day_s >= MAX_BOUNDARY_DELAY_S)
        )
        if is_day_boundary or sample_count >= MAX_SAMPLE_COUNT:
            start_indexes.append(index)
        if start_indexes[-1] == index:
            day, sample_count = segment_day, 0
        sample_count += segment.sample_count
    return [Partition(timeline, range(*bounds)) for bounds in pairwise([*start_indexes, len(timeline.stored_segments)])]

"""Writing of a partition's scores to the table behind the public `frame_scores` view."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from sqlite_utils import Database

from vadscan.core.clock import TIME_TOLERANCE_S
from vadscan.core.run_lengths import find_runs
from vadscan.core.video import VideoSegment
from vadscan.scoring.partition_scores import SCORE_TOLERANCE, PartitionScores
from vadscan.scoring.partitions import Partition
from vadscan.storage.results import update_scores


def write_frame_scores(db: Database, partition_scores: PartitionScores) -> None:
    partition = partition_scores.partition
    is_idle = partition_scores.is_idle
    sample_counts = [segment.sample_count for segment in partition_scores.partition.segments]
    offsets_s = partition_scores.series.times_s - np.repeat(
        list(map(partition.timeline.get_time_shift_s, partition.segment_indexes)), sample_counts
    )
    is_repeat = np.append(
        False, (np.abs(np.diff(partition_scores.scores)) < SCORE_TOLERANCE) & is_idle[1:] & is_idle[:-1]
    )
    segment_boundaries = np.cumsum([0, *sample_counts])
    is_repeat[segment_boundaries[:-1]] = False
    run_starts, run_lengths, steps_s = find_runs(offsets_s, is_repeat, tolerance_s=1e-5)
    scores = partition_scores.scores[run_starts].astype(float)
    columns = (
        offsets_s[run_starts].round(6),
        scores.round(6),
        is_idle[run_starts].astype(int),
        run_lengths,
        steps_s.round(8),
    )
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    row_boundaries = np.searchsorted(run_starts, segment_boundaries)
    for segment, start, stop in _iter_video_segments(partition):
        update_scores(db, segment, rows[row_boundaries[start] : row_boundaries[stop]])


def _iter_video_segments(partition: Partition) -> Iterator[tuple[VideoSegment, int, int]]:
    """Yield the segment of each video that `partition` owns, with its start and stop in `partition.segments`."""
    stored_segments, base_index = partition.timeline.stored_segments, partition.segment_indexes.start
    for video_id, index_group in groupby(partition.segment_indexes, lambda index: stored_segments[index].video_id):
        start, stop = (indexes := list(index_group))[0], indexes[-1] + 1
        start_s = (
            stored_segments[start].start_s if start and stored_segments[start - 1].video_id == video_id else -np.inf
        )
        end_s = (
            stored_segments[stop].start_s
            if stop < len(stored_segments) and stored_segments[stop].video_id == video_id
            else np.inf
        )
        yield (
            VideoSegment(video_id, start_s - TIME_TOLERANCE_S, end_s - TIME_TOLERANCE_S),
            start - base_index,
            stop - base_index,
        )

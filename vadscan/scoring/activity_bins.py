"""Activity level per time bin of the analyzed footage, for the report's timeline."""

import numpy as np

from vadscan.core.run_lengths import compute_max_by_key
from vadscan.core.timeline import Timeline
from vadscan.scoring.partition_scores import NamedArrays, PartitionScores

DATED_BIN_S = 60  # bin width for footage with timestamps
UNDATED_BIN_COUNT = 500  # approximate number of bins for footage without timestamps
MAX_VIDEO_DURATION_S = 10**8  # multiplier that packs a video id and an offset into one bin key
BLACK, IDLE, ACTIVE = range(3)


def _compute_bin_maxima(bin_keys: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return an array of shape (2, bin_count): the distinct `bin_keys`, and the highest level of each."""
    return np.array(compute_max_by_key(bin_keys, levels), np.int64)


def compute_partition_activity(partition_scores: PartitionScores) -> NamedArrays:
    """Return a partition's activity levels: per DATED_BIN_S for dated videos, and per second for undated ones."""
    is_active = partition_scores.series.is_active
    # The first frame of each job is flagged as changed, so activity requires two consecutive samples.
    levels = np.where(
        partition_scores.series.is_black, BLACK, np.where(is_active & np.roll(is_active, 1), ACTIVE, IDLE)
    )
    bin_keys, is_dated = np.zeros(len(levels)), np.zeros(len(levels), bool)
    for video, sample_indexes, offsets_s in partition_scores.timeline.split_by_segment(partition_scores.series.times_s):
        is_dated[sample_indexes] = bool(clock := video.clock)
        bin_keys[sample_indexes] = (
            clock.to_timestamps(offsets_s) // DATED_BIN_S
            if clock
            else video.id * MAX_VIDEO_DURATION_S + offsets_s.clip(0) // 1
        )
    return {
        name: _compute_bin_maxima(bin_keys[mask], levels[mask])
        for name, mask in (("dated", is_dated), ("undated", ~is_dated))
    }


def merge_activity_bins(timeline: Timeline, partition_bins: list[NamedArrays]) -> dict[str, list]:
    """Merge the bins of one camera's partitions. Undated videos are concatenated."""
    dated_bins, (bin_keys, levels) = (
        np.hstack([bins[name] for bins in partition_bins]) for name in ("dated", "undated")
    )
    starts_s, undated_s = timeline.compute_undated_layout()
    video_ids, offsets_s = np.divmod(bin_keys, MAX_VIDEO_DURATION_S)
    bin_s = max(1.0, undated_s // UNDATED_BIN_COUNT)
    concatenated_times_s = offsets_s + [starts_s[video_id] for video_id in video_ids.tolist()]
    return {
        "dated": [DATED_BIN_S, *_compute_bin_maxima(*dated_bins).tolist()],
        "undated": [bin_s, *_compute_bin_maxima(concatenated_times_s // bin_s, levels).tolist()],
    }

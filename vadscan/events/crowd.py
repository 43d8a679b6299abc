"""Detection of intervals in which most of the optical flow, across the frame, is far faster than normal."""

from collections.abc import Iterator

import numpy as np

from vadscan.events.base import Event, EventDetector
from vadscan.scoring.explanations import Explanation
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.peaks import MAX_CANDIDATE_COUNT, find_peaks

RUNNING_THRESHOLD = 1.0  # The signal is scaled so that this is its threshold.
MIN_RUNNING_DURATION_S = 2.0
EXPLANATION = Explanation("rush", "unusual movement", "many things move far faster than usual, all at once", None)


class CrowdRunningDetector(EventDetector):
    def detect_events(self, partition_scores: PartitionScores) -> Iterator[Event]:
        if partition_scores.crowd_running.max(initial=0) <= RUNNING_THRESHOLD:
            return
        times_s = partition_scores.series.times_s
        is_in_scope = partition_scores.timeline.get_scope_mask(self.context.scope, times_s)
        values = np.where(is_in_scope, partition_scores.crowd_running, 0)
        for peak in find_peaks(values, times_s, partition_scores.is_idle, RUNNING_THRESHOLD, MAX_CANDIDATE_COUNT):
            start_s, peak_s, end_s = times_s[list(peak)].tolist()
            if end_s - start_s >= MIN_RUNNING_DURATION_S:
                yield Event(start_s, peak_s, end_s, EXPLANATION, is_verified=True)

"""Detection of signal loss: intervals in which a camera's image was black or frozen."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from vadscan.core.feature_set import StoredSegment
from vadscan.core.timeline import MAX_CONTIGUOUS_GAP_S, SegmentsByVideo
from vadscan.core.video import VideoRecord, VideoSegment

BLACK, FROZEN = "black", "frozen"
# The minimum reported duration by kind. A static scene can appear frozen between two keyframes.
MIN_SIGNAL_LOSS_S = {BLACK: 3.0, FROZEN: 30.0}
MIN_NOISY_S = 5.0  # idle footage with sensor noise that is required before a freeze, and between two freezes
STABILIZATION_DELAY_S = 3.0  # idle time per signal loss that does not count as noisy


class SignalLoss(NamedTuple):
    kind: str
    segments: list[VideoSegment]  # A loss may span several files.
    noisy_idle_s: float  # the camera's cumulative idle footage with sensor noise, up to this loss

    @property
    def duration_s(self) -> float:
        return sum(segment.length_s for segment in self.segments)


def find_signal_losses(videos: list[VideoRecord], segments_by_video: SegmentsByVideo) -> list[SignalLoss]:
    """Return the signal losses in `videos`, which must be one camera's, in chronological order."""
    losses = [
        loss
        for loss in _iter_merged_losses(videos, segments_by_video)
        if loss.duration_s >= MIN_SIGNAL_LOSS_S[loss.kind]
    ]
    freezes = [loss for loss in losses if loss.kind == FROZEN]
    noisy_totals_s = [0.0, *(loss.noisy_idle_s for loss in freezes)]
    # A camera with noise reduction repeats frames whenever the scene is static. A freeze is therefore reported only if
    # static scenes had noise before it, and have noise again before the next freeze.
    is_noisy = [current_s - previous_s >= MIN_NOISY_S for previous_s, current_s in pairwise(noisy_totals_s)] + [True]
    confirmed_freezes = [loss for index, loss in enumerate(freezes) if is_noisy[index] and is_noisy[index + 1]]
    return [loss for loss in losses if loss.kind == BLACK] + confirmed_freezes


def _compute_noisy_idle_s(segment: StoredSegment, loss_durations_s: list[float]) -> float:
    """Return the idle seconds of `segment` that had sensor noise.

    Many cameras show noise only at keyframes, and the image takes STABILIZATION_DELAY_S to stabilize.
    """
    is_long_and_idle = segment.active_count <= 1 and segment.idle_s >= MIN_SIGNAL_LOSS_S[FROZEN]
    if is_long_and_idle and max(loss_durations_s, default=0) < MIN_SIGNAL_LOSS_S[FROZEN] / 2:
        return segment.idle_s
    return max(0.0, segment.idle_s - sum(loss_durations_s) - STABILIZATION_DELAY_S * len(loss_durations_s))


def _iter_merged_losses(videos: list[VideoRecord], segments_by_video: SegmentsByVideo) -> Iterator[SignalLoss]:
    """Yield the stored signal losses, merging contiguous ones of the same kind across segments and files."""
    # By kind: the latest loss, its time axis (None for epoch seconds, else a video id), and its end on that axis.
    latest_by_kind: dict[str, tuple[SignalLoss, int | None, float]] = {}
    noisy_idle_s = 0.0
    for video in videos:
        for segment in segments_by_video.get(video.id, ()):
            stored_losses = json.loads(segment.signal_losses_json) if segment.signal_losses_json != "[]" else ()
            noisy_idle_s += _compute_noisy_idle_s(segment, [end_s - start_s for _, start_s, end_s in stored_losses])
            for kind, start_s, end_s in stored_losses:
                axis, axis_start_s = (
                    (None, clock.to_timestamp(start_s)) if (clock := video.clock) else (video.id, start_s)
                )
                loss, previous_axis, previous_end_s = latest_by_kind.get(kind, (None, None, 0.0))
                if not loss or axis != previous_axis or abs(axis_start_s - previous_end_s) > MAX_CONTIGUOUS_GAP_S:
                    yield from [loss] if loss else ()
                    loss = SignalLoss(kind, [], noisy_idle_s)
                loss.segments.append(VideoSegment(video.id, start_s, end_s))
                latest_by_kind[kind] = loss, axis, axis_start_s + end_s - start_s
    yield from (loss for loss, _, _ in latest_by_kind.values())

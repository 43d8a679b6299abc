"""Detection of sudden noises far above a camera's normal audio level."""

from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from vadscan.core.audio import MIN_LEVEL_DB
from vadscan.core.run_lengths import compute_max_by_key
from vadscan.core.scope import Scope
from vadscan.core.timeline import Timeline
from vadscan.core.video import VideosById
from vadscan.events.base import Event, TimelineEventDetector
from vadscan.scoring.baseline import BLOCK_S, estimate_baseline
from vadscan.scoring.explanations import Explanation
from vadscan.storage import metadata
from vadscan.storage.audio import load_audio_features

SUDDEN_NOISE = "sudden noise"
NOISE_EXPLANATION = Explanation("sound", SUDDEN_NOISE, "a sudden noise, far louder than is usual here", None)


@dataclass(frozen=True)
class AudioEventConfig:
    """Origin: set by judgment, and tried only on generated audio and two real clips."""

    ambient_quantile: float = 0.8  # quantile of the level histogram that is taken as the ambient level
    ambient_margin_db: float = 20.0  # required excess over the ambient level
    min_threshold_db: float = -40.0  # floor of the threshold, in dBFS
    baseline_margin_db: float = 6.0  # required excess over the baseline of onsets, or over a dismissed event
    event_duration_s: float = 2.0  # duration assigned to an onset
    max_merge_gap_s: float = 10.0  # Events this close together are merged.


CONFIG = AudioEventConfig()


def compute_threshold_db(
    timeline: Timeline, level_histogram_s: np.ndarray, times_s: np.ndarray, levels_db: np.ndarray
) -> float:
    """Return the level in dBFS from which an onset is an event.

    It is far above the ambient level, and above the onsets that most of the footage has, such as passing cars.
    `times_s` and `levels_db` describe all of the camera's onsets.
    """
    ambient_db = MIN_LEVEL_DB + np.searchsorted(
        level_histogram_s.cumsum(), CONFIG.ambient_quantile * level_histogram_s.sum()
    )
    baseline_db = estimate_baseline(timeline, *compute_max_by_key(times_s // BLOCK_S, levels_db))
    return float(
        max(
            CONFIG.min_threshold_db,
            ambient_db + CONFIG.ambient_margin_db,
            float(baseline_db) + CONFIG.baseline_margin_db,
        )
    )


def detect_audio_events(db: Database, videos: VideosById, scope: Scope, timeline: Timeline) -> list[Event]:
    events = list[Event]()
    video_ids = sorted({video.id for video in timeline.videos if video.media.has_audio})
    if not (
        video_ids
        and metadata.SCAN_OPTIONS.load(db).get("sound", True)
        and (audio_features := load_audio_features(db, video_ids))
    ):
        return []
    onsets = [
        (time_s, level_db, video_id, offset_s)
        for video_id, audio in audio_features
        for offset_s, level_db in audio.onsets[["offset_s", "level_db"]].tolist()
        if (time_s := timeline.to_timeline_time(video_id, offset_s)) is not None
    ]
    if not onsets:
        return []
    level_histogram_s = np.sum([audio.level_histogram_s for _, audio in audio_features], axis=0, dtype=float)
    threshold_db = compute_threshold_db(timeline, level_histogram_s, *np.transpose(onsets)[:2])
    for time_s, level_db, video_id, offset_s in sorted(onsets):
        if level_db < threshold_db or not scope.contains_offset(videos[video_id], offset_s):
            continue
        end_s = time_s + CONFIG.event_duration_s
        if events and time_s <= events[-1].end_s + CONFIG.max_merge_gap_s:
            events[-1] = replace(events[-1], end_s=end_s, level=max(events[-1].level, level_db))
        else:
            events.append(
                Event(
                    time_s,
                    time_s,
                    end_s,
                    NOISE_EXPLANATION,
                    SUDDEN_NOISE,
                    level=level_db,
                    level_tolerance=CONFIG.baseline_margin_db,
                )
            )
    return events


class AudioEventDetector(TimelineEventDetector):
    def detect_on_timeline(self, timeline: Timeline) -> list[Event]:
        return detect_audio_events(self.context.db, self.context.catalog.videos, self.context.scope, timeline)

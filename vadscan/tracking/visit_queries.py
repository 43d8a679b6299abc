"""Queries for the visits in a scope, and for the footage whose visits are unknown."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
from sqlite_utils import Database

from vadscan.core.clock import TimeZone
from vadscan.core.feature_set import TRACK_FEATURES
from vadscan.core.scope import Scope
from vadscan.core.video import PRUNED, VideoRecord, VideosById
from vadscan.storage.extractions import list_videos_with_features
from vadscan.storage.visits import list_videos_pending_visits, list_visits


def list_visits_in_scope(
    db: Database, videos: VideosById, scope: Scope, kinds: tuple[str, ...], timezone: TimeZone
) -> list[tuple[int, str, str]]:
    """Return the ID, camera and kind of each visit of `kinds` that overlaps `scope`."""
    video_ids = [video.id for video in videos.values() if scope.has_camera(video)] if scope.cameras else None
    rows = list_visits(db, kinds, video_ids)
    if scope.needs_clock:
        dated_rows = [row for row in rows if row.start_timestamp is not None]
        start_timestamps, durations_s = np.reshape(
            [(row.start_timestamp, row.duration_s) for row in dated_rows], (-1, 2)
        ).T
        is_in_scope = scope.overlaps_intervals(start_timestamps, start_timestamps + durations_s, timezone)
        rows = [row for row in rows if row.start_timestamp is None and scope.overlaps_video(videos[row.video_id])]
        rows += compress(dated_rows, is_in_scope)
    return [(row.id, videos[row.video_id].camera, row.kind) for row in rows]


def has_new_tracks(db: Database, videos: Iterable[VideoRecord]) -> bool:
    """Return whether any stored tracks of `videos` have not been built into visits yet."""
    pending_ids = list_videos_pending_visits(db) & {video.id for video in videos}
    return bool(pending_ids and pending_ids & list_videos_with_features(db, TRACK_FEATURES))


def list_untracked_footage(db: Database, videos: Iterable[VideoRecord], scope: Scope) -> list[tuple[str, float, bool]]:
    """Return (camera, duration in seconds, is scanned) for each video that may be in `scope` but lacks visits."""
    tracked_ids = list_videos_with_features(db, TRACK_FEATURES) - list_videos_pending_visits(db)
    return [
        (video.camera, video.media.expected_duration_s, bool(video.scan.covered_s))
        for video in videos
        if scope.is_excluded_by_unknown_time(video)
        or (
            video.id not in tracked_ids
            and scope.overlaps_video(video)
            and (video.scan.status != PRUNED or scope.needs_clock)
        )
    ]

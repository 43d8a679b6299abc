"""Skip sub-stream and export files whose frames their camera's main stream also contains."""

from collections import defaultdict

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.secondary_streams import load_matching_video_ids
from vadscan.core import interval_sets
from vadscan.core.timeline import MAX_CONTIGUOUS_GAP_S
from vadscan.core.video import DUPLICATE, OK, PENDING, PRUNED, UNREADABLE, VideoRecord
from vadscan.storage.videos import save_videos


def mark_duplicates(db: Database, catalog: Catalog) -> bool:
    """Set or clear the DUPLICATE status of secondary-stream files.

    Return whether any former duplicate now needs scanning, for example because its main stream is damaged.
    """
    secondary_videos = defaultdict[str, list[VideoRecord]](list)
    main_intervals = defaultdict[str, list](list)
    for video in catalog.videos.values():
        is_unprocessed = (
            video.assignment.is_secondary_stream
            and not video.scan.covered_s
            and video.scan.status in (PENDING, UNREADABLE)
        )
        if (is_unprocessed or video.scan.status == DUPLICATE) and not video.is_normal:
            secondary_videos[video.assignment.inferred_camera].append(video)
    for video in catalog.list_videos() if secondary_videos else ():
        is_intact = video.scan.status in (OK, PRUNED) or (video.scan.status == PENDING and not video.is_missing)
        if (
            is_intact
            and not video.assignment.is_secondary_stream
            and not video.is_hour_guessed()
            and (clock := video.clock)
        ):
            main_intervals[video.assignment.inferred_camera] += [segment[:2] for segment in clock.list_segments()]
    changed_videos, matching_ids = [], load_matching_video_ids(db) if secondary_videos else set()
    for camera, videos in secondary_videos.items():
        intervals = [
            (
                start := video.start.timestamp or 0,
                start + max(1.0, video.start.timelapse_factor * video.media.expected_duration_s),
            )
            for video in videos
        ]
        overlaps_s = interval_sets.compute_overlap_lengths(
            interval_sets.merge_intervals(main_intervals[camera], MAX_CONTIGUOUS_GAP_S), intervals
        )
        for video, (start_timestamp, end_timestamp), overlap_s in zip(videos, intervals, overlaps_s, strict=True):
            is_covered = video.assignment.is_secondary_stream and end_timestamp - start_timestamp - overlap_s <= min(
                MAX_CONTIGUOUS_GAP_S, (end_timestamp - start_timestamp) / 2
            )
            status = (
                DUPLICATE
                if is_covered and video.id in matching_ids
                else PENDING
                if video.scan.is_openable
                else UNREADABLE
            )
            if (status == DUPLICATE) != (video.scan.status == DUPLICATE):
                video.scan = video.scan._replace(status=status)
                changed_videos.append(video)
    save_videos(db, changed_videos)
    return any(video.scan.status == PENDING for video in changed_videos)

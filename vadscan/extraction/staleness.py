"""Compatibility of stored features with the current settings."""

from collections.abc import Iterable
from functools import cache

from sqlite_utils import Database

from vadscan.config.settings import Settings
from vadscan.core.event_duration import MinEventDuration
from vadscan.core.polygons import IgnoreMask
from vadscan.core.video import VideoRecord
from vadscan.extraction.jobs import compute_variant_key
from vadscan.storage import extractions, metadata


def record_min_event_duration(db: Database, min_event_duration: MinEventDuration) -> None:
    metadata.MIN_EVENT_DURATIONS.save(
        db, sorted({min_event_duration, *map(MinEventDuration._make, metadata.MIN_EVENT_DURATIONS.load(db))})
    )


def get_compatible_variants(db: Database, requested: MinEventDuration, mask: IgnoreMask) -> set[str]:
    """Return the variant keys for `mask` with the `requested` minimum event duration or a stricter one."""
    recorded = map(MinEventDuration._make, metadata.MIN_EVENT_DURATIONS.load(db))
    return {
        compute_variant_key(duration, mask)
        for duration in (requested, *recorded)
        if duration.is_as_strict_as(requested)
    }


def find_videos_with_stale_mask(db: Database, settings: Settings, videos: Iterable[VideoRecord]) -> list[VideoRecord]:
    """Return the `videos` that still exist and were extracted with a different ignore mask.

    This assumes the last scan's options, because those of earlier scans are not stored.
    """
    options = metadata.SCAN_OPTIONS.load(db)
    stored_variants = extractions.load_crop_variants(db)
    requested = MinEventDuration.from_options(options.get("shortest_event"), options.get("exhaustive"))
    get_variants = cache(lambda mask: get_compatible_variants(db, requested, mask))
    return [
        video
        for video in videos
        if video.id in stored_variants
        and not video.is_missing
        and get_variants(settings.get_camera_settings(video).ignore).isdisjoint(stored_variants[video.id])
    ]

"""Storage of workers' results, and of the video status that follows from them."""

import json
import math
from collections.abc import Iterable

from sqlite_utils import Database

from vadscan.core.feature_set import AUDIO_FEATURES, FeatureSet
from vadscan.core.video import OK, PARTIAL, UNREADABLE, MediaInfo, ScanState, VideoRecord
from vadscan.extraction.jobs import ExtractionResult
from vadscan.storage import extractions
from vadscan.storage.extractions import ExtractionProgress
from vadscan.storage.features import save_features
from vadscan.storage.metadata import increment_generation
from vadscan.storage.videos import save_videos

MAX_REPORTED_PROBLEM_COUNT = 3  # problems listed in a video's detail


def store_result(
    db: Database,
    video: VideoRecord,
    missing_feature_sets: Iterable[FeatureSet],
    result: ExtractionResult,
    is_last: bool,
) -> None:
    """Store one segment's `result`. `is_last` marks the video's last pending segment."""
    segment = result.segment
    progress = ExtractionProgress(
        start_s=segment.start_s or -math.inf,
        end_s=segment.stop.offset_s if segment.stop else math.inf,
        covered_s=result.covered_s,
        problem=result.problem,
        needs_retry=result.needs_retry,
        precision=result.precision,
        checksum=result.checksum,
        discontinuities=result.discontinuities,
    )
    for feature_set in missing_feature_sets:
        extraction_id = extractions.begin_extraction(db, video.id, video.file.revision, feature_set)
        if extractions.save_progress(db, extraction_id, progress):
            for features in result.features.get(feature_set.name, ()):
                save_features(db, extraction_id, features)
        if is_last:
            is_active = extractions.finish_extraction(db, extraction_id)
            if feature_set.name != AUDIO_FEATURES:
                progress_records = extractions.load_progress(db, extraction_id)
                video.scan = _compute_scan_state(video.scan, progress_records, is_active)
                if is_active:
                    video.media = _add_discontinuities(video.media, progress_records)
    if is_last:
        save_videos(db, [video])
    else:  # The new segments of a growing file are usable immediately.
        increment_generation(db)


def _compute_scan_state(previous: ScanState, progress_records: list[ExtractionProgress], is_active: bool) -> ScanState:
    """Return the status that follows from `progress_records`, with their coverage if their extraction `is_active`."""
    problems = list(dict.fromkeys(record.problem for record in progress_records if record.problem))
    detail = "; ".join(problems[:MAX_REPORTED_PROBLEM_COUNT]) or None
    if is_active:
        covered_s = sum(record.covered_s for record in progress_records)
        checksums = [record.checksum for record in progress_records]
        checksums_json = json.dumps(checksums if all(checksums) else [])
    else:
        covered_s, checksums_json = previous.covered_s, previous.checksums_json
        detail = f"{detail}; the results of an earlier scan stay in use"
    status = UNREADABLE if not covered_s else PARTIAL if problems else OK
    return previous._replace(status=status, detail=detail, covered_s=covered_s, checksums_json=checksums_json)


def _add_discontinuities(media: MediaInfo, progress_records: list[ExtractionProgress]) -> MediaInfo:
    """Return `media` with the discontinuities that were found in `progress_records`."""
    discontinuities = {
        round(discontinuity.offset_s, 3): discontinuity
        for record in progress_records
        for discontinuity in (*media.discontinuities, *record.discontinuities)
    }
    if not discontinuities:
        return media
    duration_s = media.expected_duration_s
    if not (media.discontinuities or any(record.problem for record in progress_records)):
        # The duration in the header includes the timestamp jumps.
        duration_s = sum(record.covered_s for record in progress_records)
    return media._replace(
        expected_duration_s=duration_s, discontinuities_json=json.dumps(sorted(discontinuities.values()))
    )

"""Optional annotations of the playable copy: a timestamp overlay and bystander blurring."""

import numpy as np
from sqlite_utils import Database

from vadscan.config.options import ExportOptions
from vadscan.core.file_segment import FileSegment
from vadscan.core.video import VideosById
from vadscan.evidence.blurring import PERSON_CLASSES, BystanderBlur
from vadscan.evidence.redaction import list_withheld
from vadscan.evidence.selection import ExportRequest
from vadscan.media.encoder import FrameAnnotator, draw_label
from vadscan.models.base import ObjectDetector
from vadscan.storage.visits import list_visit_ids, load_visits
from vadscan.utils.errors import UsageError
from vadscan.utils.formatting import format_duration, format_offset

MAX_BLURRED_S = 1800  # maximum duration of a blurred export


def describe_alterations(db: Database, videos: VideosById, request: ExportRequest, options: ExportOptions) -> list[str]:
    """Return a statement for the manifest about each alteration of the playable copy."""
    subjects = load_visits(db, videos, [request.visit_id] if request.visit_id else [])
    target = (
        "people other than the subject" if any(visit.kind in PERSON_CLASSES for visit in subjects) else "all people"
    )
    blur_statement = (
        f"In playable.mp4, {target} were found automatically and blurred, as was anything but the subject that moves, "
        "and no unblurred copy is included. "
        f"The sound is {'left out' if 'sound' in list_withheld(options) else 'unchanged'}. "
        "Someone may have been missed: a person should check every frame before this is shared."
    )
    alterations = {
        "The recording's time is written into playable.mp4.": options.timestamp,
        blur_statement: options.blur,
    }
    return [statement for statement, is_applied in alterations.items() if is_applied]


def _create_blur(
    db: Database, videos: VideosById, request: ExportRequest, file_segments: list[FileSegment], detector: ObjectDetector
) -> BystanderBlur:
    if (duration_s := sum(segment.duration_s for segment in file_segments)) > MAX_BLURRED_S:
        raise UsageError(
            f"--blur takes at most {MAX_BLURRED_S // 60} minutes at a time, not {format_duration(duration_s)}"
        )
    visit_ids = set(list_visit_ids(db, {segment.video_id for segment in request.segments}))
    visits = list(load_visits(db, videos, visit_ids | {request.visit_id or 0}))
    subject = next((visit for visit in visits if visit.id == request.visit_id), None)
    return BystanderBlur(request.segments, file_segments, visits, subject, detector.load())


def create_annotator(
    db: Database,
    videos: VideosById,
    request: ExportRequest,
    file_segments: list[FileSegment],
    options: ExportOptions,
    detector: ObjectDetector,
) -> FrameAnnotator | None:
    blur = _create_blur(db, videos, request, file_segments, detector) if options.blur else None

    def annotate_frame(rgb: np.ndarray, segment_index: int, offset_s: float) -> np.ndarray:
        rgb, video = rgb.copy(), videos[request.segments[segment_index].video_id]
        if blur:
            blur.blur_frame(rgb, (segment_index, offset_s))
        if options.timestamp:
            time_text = (
                clock.format_iso(offset_s).replace("T", " ")
                if (clock := video.clock)
                else f"{format_offset(offset_s)} in the file"
            )
            text = time_text + (" (guessed)" if video.is_time_guessed(offset_s) else "")
            draw_label(rgb, text, 0, len(rgb), max(12, min(len(rgb) // 18, rgb.shape[1] // 22)))
        return rgb

    return annotate_frame if options.blur or options.timestamp else None

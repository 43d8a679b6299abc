"""The `recap` command: a video synopsis that plays one camera's visits side by side."""

import itertools
import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Unpack

import cv2
import numpy as np
from sqlite_utils import Database

from vadscan.analytics.cutouts import SYNOPSIS_HEIGHT_PX, Cutout, CutoutTask, extract_cutouts, paste_cutout
from vadscan.analytics.synopsis_schedule import FRAME_DURATION_S, SynopsisSlot, schedule_visits
from vadscan.archive.catalog import Catalog
from vadscan.archive.listing import check_outside_archive
from vadscan.commands.stored_results import open_visits, warn_about_coverage_gaps
from vadscan.commands.visits import find_visits
from vadscan.config.keywords import RecapKeywords
from vadscan.config.options import RecapOptions, parse_duration_option
from vadscan.core import geometry
from vadscan.core.clock import TimeZone, to_local_datetime
from vadscan.core.video import VideosById, VideoSegment
from vadscan.core.visit import VISIT_KINDS, Visit
from vadscan.media.encoder import EncodingProfile, draw_label, open_video_writer
from vadscan.media.remuxer import read_image
from vadscan.report.clips import is_reproducible
from vadscan.scoring.peaks import FAINT
from vadscan.storage.media_files import get_source_ids, register_media
from vadscan.storage.results import load_incidents
from vadscan.utils.errors import UnreadableVideoError, UsageError, VadscanError
from vadscan.utils.files import write_atomically
from vadscan.utils.formatting import format_offset, make_slug, pluralize
from vadscan.workers.pool import LocalWorkers

MIN_LENGTH_S = 2  # lower limit of --length
MAX_LENGTH_S = 600  # upper limit of --length
MAX_BACKGROUND_FRAME_COUNT = 9  # frames whose median is the background
BACKGROUND_LEAD_S = 2.0  # time before a visit at which a background frame is sampled
LABEL_HEIGHT_PX = 24  # height of the time labels and the caption

log = logging.getLogger(__name__)


@dataclass
class Recap:
    path: Path
    length_s: float
    shown: int
    did_not_fit: int
    unreadable: int  # visits whose footage is missing or damaged


def recap(**kwargs: Unpack[RecapKeywords]) -> Recap:
    """Render one camera's visits side by side over its background."""
    options = RecapOptions(**kwargs)
    frame_count = round(parse_duration_option("length", options.length, MIN_LENGTH_S, MAX_LENGTH_S) / FRAME_DURATION_S)
    if options.to and Path(options.to).suffix.lower() != ".mp4":
        raise UsageError(f"a recap goes to a file that ends in .mp4, not {Path(options.to).name}")
    with open_visits(options) as (workspace, scope), LocalWorkers(None) as workers:
        db, catalog = workspace.db, workspace.catalog
        timezone = workspace.settings.resolved_timezone
        camera = scope.get_single_camera(catalog.list_videos())
        check_outside_archive(options.to, catalog.roots.values())
        visits = find_visits(workspace, scope, options, with_thumbnails=False)
        available_visits = [
            visit
            for visit in visits
            if not any(catalog.videos[segment.video_id].is_missing for segment in visit.segments)
        ]
        if not visits:
            warn_about_coverage_gaps(workspace, scope)
        if not available_visits:
            raise VadscanError(
                "the footage of these visits is gone" if visits else f"no visit was seen on {camera} then"
            )
        slots = schedule_visits(_sort_by_importance(db, available_visits), frame_count)
        background = _estimate_background(catalog, available_visits)
        tasks = (_build_cutout_task(catalog, slot, background, slot_index) for slot_index, slot in enumerate(slots))
        slot_cutouts = [
            (slots[task.slot_index], cutouts) for task, cutouts in workers.map(extract_cutouts, tasks) if cutouts
        ]
        if slots and not slot_cutouts:  # An empty video must not replace a previous recap.
            raise VadscanError("the footage of these visits cannot be read now; if it is on a share, is that mounted?")
        result = Recap(
            Path(options.to or options.output_directory / f"recap-{make_slug(camera)}.mp4"),
            length_s=frame_count * FRAME_DURATION_S,
            shown=len(slot_cutouts),
            did_not_fit=len(available_visits) - len(slots),
            unreadable=len(visits) - len(available_visits) + len(slots) - len(slot_cutouts),
        )
        with write_atomically(result.path) as temporary_path:
            with open_video_writer(temporary_path, EncodingProfile(SYNOPSIS_HEIGHT_PX), thread_count=0) as writer:
                writer.stream.codec_context.framerate = Fraction(round(1 / FRAME_DURATION_S))
                for frame_index, frame in enumerate(
                    _render_frames(
                        catalog.videos, timezone, slot_cutouts, background, frame_count, _format_caption(result)
                    )
                ):
                    writer.write_frame(frame, frame_index * FRAME_DURATION_S)
            if not options.to:
                _preserve_last_copy(db, catalog, result.path)
                register_media(
                    db,
                    result.path.stem,
                    {segment.video_id for visit in available_visits for segment in visit.segments},
                )
    return result


def _preserve_last_copy(db: Database, catalog: Catalog, path: Path) -> None:
    """Back up the previous recap at `path` if its source footage is missing."""
    if path.exists() and not is_reproducible(db, catalog, path.stem):
        candidates = (path.with_stem(f"{path.stem}-earlier-{index}") for index in itertools.count(1))
        target = next(candidate for candidate in candidates if not candidate.exists())
        register_media(db, target.stem, get_source_ids(db, path.stem))
        with write_atomically(target) as temporary_path:
            shutil.copyfile(path, temporary_path)
        log.info("The earlier recap may not be made again, and is kept as %s.", target)


def _sort_by_importance(db: Database, visits: list[Visit]) -> list[Visit]:
    """Sort visits with a non-faint incident first, then people first, then by descending box area."""
    flagged_visit_ids = {incident.visit_id for incident in load_incidents(db) if incident.grade != FAINT}
    return sorted(
        visits,
        key=lambda visit: (
            visit.id not in flagged_visit_ids,
            visit.kind != VISIT_KINDS[0],
            -geometry.compute_area(visit.box),
        ),
    )


def _estimate_background(catalog: Catalog, visits: list[Visit]) -> np.ndarray:
    """Return the median of frames sampled before and after some of `visits`, as RGB of shape (height, width, 3)."""
    sample_points = [
        point
        for visit in visits
        for point in (
            (visit.segments[0].video_id, visit.start_s - BACKGROUND_LEAD_S),
            (visit.segments[-1].video_id, visit.segments[-1].end_s + 1),
        )
    ]
    images = []
    for video_id, offset_s in sample_points[:: -(-len(sample_points) // MAX_BACKGROUND_FRAME_COUNT) | 1]:
        offset_s = float(np.clip(offset_s, 0, max(0, catalog.videos[video_id].media.expected_duration_s - 0.5)))
        with suppress(UnreadableVideoError):
            images.append(
                read_image(catalog.get_file_segment(VideoSegment(video_id, offset_s, offset_s + 1)), SYNOPSIS_HEIGHT_PX)
            )
    if not images:
        raise VadscanError("none of this footage can be read now; if it is on a share, is that mounted?")
    # Low-resolution footage is upscaled, so that the labels are legible.
    size = [2 * round(side * SYNOPSIS_HEIGHT_PX / min(images[0].shape[:2]) / 2) for side in images[0].shape[1::-1]]
    return np.median([cv2.resize(image, size) for image in images], axis=0).astype(np.uint8)


def _build_cutout_task(catalog: Catalog, slot: SynopsisSlot, background: np.ndarray, slot_index: int) -> CutoutTask:
    """Map the slot's elapsed times to offsets in each of the visit's files."""
    files, segment_start_s = [], 0.0
    for segment in slot.visit.segments:
        segment_end_s = segment_start_s + segment.length_s if segment is not slot.visit.segments[-1] else np.inf
        if len(
            elapsed_times_s := slot.elapsed_times_s[
                (segment_start_s <= slot.elapsed_times_s) & (slot.elapsed_times_s < segment_end_s)
            ]
        ):
            files.append(
                (
                    catalog.get_file_segment(segment),
                    (elapsed_times_s - segment_start_s + segment.start_s).tolist(),
                    slot.visit.interpolate_boxes(elapsed_times_s),
                )
            )
        segment_start_s = segment_end_s
    return CutoutTask(files, (background.shape[0], background.shape[1]), slot_index)


def _format_caption(result: Recap) -> str:
    omitted_counts = {"did not fit": result.did_not_fit, "could not be read": result.unreadable}
    parts = [f"{count:,} {reason}" for reason, count in omitted_counts.items() if count]
    return "; ".join([f"{pluralize(result.shown, 'visit')} from different times", *parts])


def _render_frames(
    videos: VideosById,
    timezone: TimeZone,
    slot_cutouts: list[tuple[SynopsisSlot, list[Cutout]]],
    background: np.ndarray,
    frame_count: int,
    caption: str,
) -> Iterator[np.ndarray]:
    """Yield `frame_count` RGB frames: `background` with the active cutouts, their time labels and `caption`."""
    has_multiple_days = len({(slot.visit.started_at or "")[:10] for slot, _ in slot_cutouts}) > 1
    for frame_index in range(frame_count):
        frame, labels = background.copy(), []
        active_cutouts = [
            (slot, cutouts[cutout_index], cutout_index)
            for slot, cutouts in slot_cutouts
            if 0 <= (cutout_index := frame_index - slot.start_frame_index) < len(cutouts)
        ]
        # Draw back to front: an object whose box ends lower in the frame is nearer the camera.
        for slot, cutout, cutout_index in sorted(
            active_cutouts, key=lambda entry: entry[0].visit.get_nearest_box(entry[0].elapsed_times_s[entry[2]])[3]
        ):
            x, y, width, _ = paste_cutout(frame, background, cutout)
            labels.append(
                (
                    _format_time_label(
                        videos, timezone, slot.visit, float(slot.elapsed_times_s[cutout_index]), has_multiple_days
                    ),
                    x + width // 2,
                    y,
                )
            )
        label_positions: list[tuple[int, int]] = []
        for text, center_x, y in labels:
            while any(
                abs(center_x - x) < LABEL_HEIGHT_PX * len(text) / 2 and abs(y - other_y) < LABEL_HEIGHT_PX
                for x, other_y in label_positions
            ):
                y += LABEL_HEIGHT_PX
            draw_label(frame, text, center_x - LABEL_HEIGHT_PX * len(text) // 4, y, LABEL_HEIGHT_PX)
            label_positions.append((center_x, y))
        draw_label(frame, caption, 0, len(frame), LABEL_HEIGHT_PX)
        yield frame


def _format_time_label(
    videos: VideosById, timezone: TimeZone, visit: Visit, elapsed_s: float, include_day: bool
) -> str:
    if visit.start_timestamp is None:
        return format_offset(visit.start_s + elapsed_s)
    local_time = to_local_datetime(
        visit.start_timestamp + elapsed_s * videos[visit.segments[0].video_id].start.timelapse_factor,
        timezone,
    )
    return local_time.strftime("%a %d %H:%M:%S" if include_day else "%H:%M:%S") + ("?" if visit.time_is_guess else "")

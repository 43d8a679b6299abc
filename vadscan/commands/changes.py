"""The `changes` command: find when a region of interest changed persistently."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from sqlite_utils import Database

from vadscan.analytics.change_search import ChangeInterval, ChangeSearch, find_occlusion_intervals
from vadscan.analytics.region_of_interest import RegionOfInterest
from vadscan.commands.stored_results import open_visits
from vadscan.config.keywords import ChangeKeywords
from vadscan.config.options import ChangeOptions, parse_duration_option
from vadscan.config.settings import CameraSettings
from vadscan.core import geometry, interval_sets
from vadscan.core.geometry import Box
from vadscan.core.scope import Scope
from vadscan.core.timeline import Timeline
from vadscan.core.visit import LEFT_OBJECT, OBJECT_EVENT_KINDS, REMOVED_OBJECT, VISIT_KINDS, Visit
from vadscan.media.remuxer import encode_jpeg
from vadscan.report.claims import assess_coverage
from vadscan.report.summary import build_summary
from vadscan.storage.features import load_timelines
from vadscan.storage.media_files import register_media
from vadscan.storage.visits import load_visits
from vadscan.tracking import visit_queries
from vadscan.utils.errors import UnreadableVideoError, UsageError, VadscanError
from vadscan.utils.files import write_bytes
from vadscan.utils.formatting import hash_values, pluralize
from vadscan.utils.output_layout import CHANGES_DIRECTORY
from vadscan.vision.crops import draw_box

VISIT_PADDING_S = 15.0  # visits within this time of a change are listed with it
MAX_VISIT_COUNT = 10  # visits listed per change
END_TRIM_S = 0.3  # trimmed from the end of each recording, where there may be no frame
MIN_SIDE_FRACTION = 0.01  # minimum box side, and the padding around a zone, as a fraction of the frame


@dataclass
class Change:
    camera: str
    at: str | None  # best estimate of the time of the change
    earliest: str | None  # when the region was last seen in its previous state
    latest: str | None  # when the region was first seen in its new state
    time_is_guess: bool
    path: str
    offset_s: float
    before: Path
    after: Path
    visits: list[Visit]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "before": str(self.before),
            "after": str(self.after),
            "visits": [visit.to_summary_dict() for visit in self.visits],
        }


class ChangeList(list[Change]):
    """The changes found. An empty list proves that the region did not change only if `caveats` is empty too."""

    def __init__(self, items: Iterable[Change], caveats: list[str]) -> None:
        super().__init__(items)
        self.caveats = caveats  # a sentence for each part of the scope that could not be searched

    @property
    def conclusion(self) -> str:
        result = pluralize(len(self), "lasting change") if self else "No lasting change was found"
        return " ".join([f"{result}{' in the footage that could be searched' if self.caveats else ''}.", *self.caveats])


def changes(**kwargs: Unpack[ChangeKeywords]) -> ChangeList:
    """Return each persistent change of one region, in time order."""
    options = ChangeOptions(**kwargs)
    min_duration_s = parse_duration_option("longer-than", options.longer_than, 1, 86_400)
    with open_visits(options) as (workspace, scope):
        db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
        camera = scope.get_single_camera(catalog.list_videos())
        videos = [video for video in catalog.list_videos() if video.camera == camera]
        region = RegionOfInterest(_parse_box(options, settings.get_camera_settings(videos[0])))
        videos_in_scope = [video for video in videos if scope.overlaps_video(video)]
        if not (timeline := load_timelines(db, videos_in_scope).get(camera)):
            raise VadscanError(f"no scanned footage lies within {scope.format_description(settings.resolved_timezone)}")
        caveats = assess_coverage(build_summary(workspace, scope)).limitations
        # Missing files were scanned, but this search has to decode them again.
        if missing_count := sum(bool(video.is_missing) for video in videos_in_scope):
            caveats.append(f"{pluralize(missing_count, 'file')} could not be looked at, being gone from the archive.")
        visit_ids = (
            visit_id
            for visit_id, _, _ in visit_queries.list_visits_in_scope(
                db, catalog.videos, scope, (*VISIT_KINDS, *OBJECT_EVENT_KINDS), settings.resolved_timezone
            )
        )
        visit_starts = (
            (visit, timeline.to_timeline_time(visit.segments[0].video_id, visit.start_s))
            for visit in load_visits(db, catalog.videos, visit_ids)
        )
        visits = [(visit, start_s) for visit, start_s in visit_starts if start_s is not None]
        occluded_intervals = interval_sets.merge_intervals(
            [interval for visit, start_s in visits for interval in find_occlusion_intervals(visit, start_s, region.box)]
        )
        if not len(
            visible_intervals := interval_sets.subtract_intervals(
                _find_readable_intervals(timeline, scope), occluded_intervals
            )
        ):
            raise VadscanError(
                "no footage that is still in the archive shows that region without someone in front of it"
            )
        search = ChangeSearch(db, catalog, timeline, region, visible_intervals)
        try:
            change_intervals = search.find_changes(min_duration_s)
            return ChangeList(
                (
                    _build_change(db, timeline, search, region, interval, visits, options.output_directory)
                    for interval in change_intervals
                ),
                caveats,
            )
        except UnreadableVideoError as error:
            raise VadscanError(f"some of {camera}'s footage cannot be read now ({error}): scan again") from None


def _parse_box(options: ChangeOptions, camera: CameraSettings) -> Box:
    """Return the normalized box from `options.box`, or the padded bounding box of the zone `options.zone`."""
    if (options.box is None) == (options.zone is None):
        raise UsageError("give either --box LEFT,TOP,RIGHT,BOTTOM or --zone NAME")
    if options.zone is not None:
        if not (polygon := camera.get_zone(options.zone)):
            raise VadscanError(f"this camera has no zone {options.zone!r}; it has: {', '.join(camera.zones) or 'none'}")
        edges = (
            np.concatenate([np.min(polygon, axis=0) - MIN_SIDE_FRACTION, np.max(polygon, axis=0) + MIN_SIDE_FRACTION])
            .clip(0, 1)
            .tolist()
        )
    else:
        text = options.box if isinstance(options.box, str) else " ".join(map(str, options.box or ()))
        edges = list(map(float, re.findall(r"-?(?:\d+\.?\d*|\.\d+)", text)))
    if len(edges) != 4 or not all(
        0 <= edges[axis] <= edges[axis + 2] - MIN_SIDE_FRACTION + 1e-9 and edges[axis + 2] <= 1 for axis in (0, 1)
    ):
        raise UsageError(
            f"--box is left, top, right and bottom, each from 0 to 1, like 0.1,0.5,0.3,0.8, not {edges}; "
            "vadscan zones draws a grid"
        )
    return geometry.round_box(edges)


def _find_readable_intervals(timeline: Timeline, scope: Scope) -> interval_sets.Intervals:
    """Return the timeline intervals in `scope` that can be decoded.

    Missing files, black footage and the last END_TRIM_S of each recording are excluded.
    """
    readable_intervals, black_intervals = [], []
    for index, (video, segment) in enumerate(zip(timeline.videos, timeline.stored_segments, strict=True)):
        intervals = interval_sets.merge_intervals([(segment.start_s, segment.end_s)] if not video.is_missing else [])
        shift_s = timeline.get_time_shift_s(index)
        if scope.needs_clock and (clock := video.clock) and len(intervals):
            start_timestamp = clock.to_timestamp(segment.start_s)
            intervals = (
                scope.intersect_interval(
                    start_timestamp, clock.to_timestamp(segment.end_s, is_end=True), clock.timezone
                )
                - start_timestamp
            ) / video.start.timelapse_factor + segment.start_s
        readable_intervals += np.add(intervals, shift_s).tolist()
        black_intervals += [
            (start_s + shift_s - 1, end_s + shift_s + 1)
            for kind, start_s, end_s in json.loads(segment.signal_losses_json)
            if kind == "black"
        ]
    return interval_sets.subtract_intervals(
        interval_sets.merge_intervals(
            interval_sets.merge_intervals(readable_intervals, END_TRIM_S) + np.array([0, -END_TRIM_S])
        ),
        interval_sets.merge_intervals(black_intervals),
    )


def _build_change(
    db: Database,
    timeline: Timeline,
    search: ChangeSearch,
    region: RegionOfInterest,
    interval: ChangeInterval,
    visits: list[tuple[Visit, float]],
    output_directory: Path,
) -> Change:
    """Build the Change for `interval`, and write its before and after images.

    `visits` pairs each visit with its start time on the timeline.
    """
    start_s, end_s = interval
    nearby_visits = [
        (visit, visit_start_s)
        for visit, visit_start_s in visits
        if visit_start_s <= end_s + VISIT_PADDING_S and start_s - VISIT_PADDING_S <= visit_start_s + visit.footage_s
    ]
    # A tracked left or removed object gives the time at which it appeared or disappeared.
    object_events = (
        (visit, visit_start_s)
        for visit, visit_start_s in nearby_visits
        if visit.kind in (LEFT_OBJECT, REMOVED_OBJECT) and geometry.compute_intersection_area(visit.box, region.box)
    )
    event_times_s = (
        event_s
        for visit, visit_start_s in object_events
        for event_s in (visit_start_s, visit_start_s + visit.footage_s)[visit.kind == REMOVED_OBJECT :]
    )
    change_s = next((event_s for event_s in event_times_s if start_s - 1 <= event_s <= end_s + 1), end_s)
    if timeline.clamp_to_contiguous(start_s, end_s, start_s)[1] >= end_s and end_s - start_s > 3:
        change_s = search.estimate_onset_s(interval) or change_s
    (video, offset_s), image_paths = timeline.to_video_offset(change_s), []
    for time_s in interval:
        frame_video, frame_offset_s = timeline.to_video_offset(time_s)
        image_paths.append(
            (
                output_directory
                / CHANGES_DIRECTORY
                / f"{hash_values(frame_video.file.identity, frame_offset_s, region.box)}.jpg"
            ).resolve()
        )
        register_media(db, image_paths[-1].stem, [frame_video.id])
        write_bytes(image_paths[-1], encode_jpeg(draw_box(search.read_frame(time_s), region.box)))
    earliest, latest = (
        bound_video.format_iso(bound_s) for bound_video, bound_s in map(timeline.to_video_offset, interval)
    )
    visitors = sorted(
        (visit for visit, _ in nearby_visits if visit.kind in VISIT_KINDS),
        key=lambda visit: not len(find_occlusion_intervals(visit, 0.0, region.context_box)),
    )
    change_fields = (
        video.format_iso(offset_s),
        earliest,
        latest,
        video.is_time_guessed(offset_s),
        video.path,
        round(offset_s, 2),
    )
    return Change(video.camera, *change_fields, image_paths[0], image_paths[1], visitors[:MAX_VISIT_COUNT])

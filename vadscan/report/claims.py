"""User-facing statements about results and coverage. Only `assess_coverage` decides whether absence is claimed."""

from collections.abc import Iterator
from typing import NamedTuple

from vadscan.core.video import PARTIAL, UNREADABLE
from vadscan.core.visit import KIND_PLURALS, OTHER, VISIT_KINDS, VISITOR_CLASSES
from vadscan.report.availability import MIN_GAP_S
from vadscan.report.coverage import Coverage
from vadscan.report.summary import Summary
from vadscan.utils.formatting import format_duration, format_list, format_local_time, format_names_or_count, pluralize

MAX_LISTED_FILE_COUNT = 5  # paths named in one limitation; the rest are counted


class CoverageAssessment(NamedTuple):
    limitations: list[str]  # a sentence for each reason why something in the scope may have been missed
    is_mostly_unseen: bool
    end_phrase: str  # " up to TIME" where an open-ended scope ends before the present; else empty

    @property
    def is_complete(self) -> bool:
        return not self.limitations


def assess_coverage(summary: Summary) -> CoverageAssessment:
    """Determine whether the whole scope was analyzed and ranked, which is required for an all-clear."""
    left_out_count = sum(len(camera.left_out) for camera in summary.cameras)
    unreadable_count = sum(problem.status == UNREADABLE for problem in summary.problems)
    # Files of unknown duration or time are compared by count.
    is_mostly_unseen = summary.sum_coverage("unseen_s") > summary.sum_coverage("looked_at_s") or (
        2 * max(left_out_count, unreadable_count) > summary.sum_coverage("files")
    )
    end_times = [camera.current_until for camera in summary.cameras if camera.current_until]
    return CoverageAssessment(
        [*map(str, summary.failures), *_describe_files(summary), *_describe_unseen_time(summary.cameras)],
        is_mostly_unseen,
        f" up to {format_local_time(min(end_times))[:16]}" if end_times else "",
    )


def has_unlocated_limitations(summary: Summary) -> bool:
    """Return whether any limitation has no known interval, and so also applies to analyzed intervals."""
    count_fields = ("files_with_guessed_clock", "files_without_clock", "files_not_verified")
    located_problems = [problem for camera in summary.cameras if camera.unreadable_s for problem in camera.problems]
    return bool(
        summary.failures
        or any(map(summary.sum_coverage, count_fields))
        or len(summary.problems) > len(located_problems)
    )


def _describe_files(summary: Summary) -> Iterator[str]:
    for status, phrase in ((UNREADABLE, "could not be read"), (PARTIAL, "could be read only in part")):
        if count := sum(problem.status == status for problem in summary.problems):
            yield f"{pluralize(count, 'file')} {phrase}."
    if count := summary.sum_coverage("files_not_scanned"):
        yield f"{pluralize(count, 'file')} not scanned: unfinished, outside an earlier scope, or of unknown time."
    if count := summary.sum_coverage("files_not_verified"):
        yield f"{pluralize(count, 'file')} left the archive before verification, so incidents there may be missing."
    if paths := [path for camera in summary.cameras for path in camera.left_out]:
        suffix = f" and {len(paths) - MAX_LISTED_FILE_COUNT:,} more" if len(paths) > MAX_LISTED_FILE_COUNT else ""
        yield f"Left out of this scope for want of a known time: {', '.join(paths[:MAX_LISTED_FILE_COUNT])}{suffix}."
    count = summary.sum_coverage("files_with_guessed_clock") + summary.sum_coverage("files_without_clock") - len(paths)
    if summary.is_time_scoped and count > 0:
        yield f"The time of {pluralize(count, 'file')} is a guess or only a date, so some of this time may be missing."


def _describe_unseen_time(cameras: list[Coverage]) -> Iterator[str]:
    for phrase, durations_s in (
        ("Nothing was recorded", [camera.gap_s for camera in cameras]),
        ("The picture was black", [sum(segment.duration_s for segment in camera.black) for camera in cameras]),
        ("The picture was frozen", [sum(segment.duration_s for segment in camera.frozen) for camera in cameras]),
        (
            "There are no results (not scanned yet, or pruned)",
            [camera.not_scanned_s * (camera.not_scanned_s > MIN_GAP_S) for camera in cameras],
        ),
    ):
        if camera_count := sum(duration_s > 0 for duration_s in durations_s):
            yield f"{phrase} for {format_duration(sum(durations_s))} in all, on {pluralize(camera_count, 'camera')}."
    if camera_names := [camera.camera for camera in cameras if camera.pause_s > MIN_GAP_S]:
        pause_text = format_duration(sum(camera.pause_s for camera in cameras))
        yield (
            f"Recording seems to start on motion on {format_names_or_count(camera_names, 'camera')}. "
            f"The {pause_text} between clips were not seen, and could hide an outage."
        )
    if camera_names := [camera.camera for camera in cameras if camera.silent_since and not camera.gaps]:
        yield f"Nothing has been recorded lately on {format_names_or_count(camera_names, 'camera')}."


def list_caveats(summary: Summary) -> list[str]:
    """Return the coverage limitations followed by the notes, one line each."""
    camera_names = [camera.camera for camera in summary.cameras if camera.stop_is_unknown]
    undated_caveat = (
        f"Whether recording has stopped cannot be told for {format_names_or_count(camera_names, 'camera')}: "
        "the footage has no time."
    )
    return [*assess_coverage(summary).limitations, *([undated_caveat] if camera_names else []), *summary.notes]


def format_headline(summary: Summary, incident_count: int | None = None) -> str:
    """Return the report's headline. `incident_count` overrides `len(summary.standing_out)`."""
    parts = [_describe_incidents(summary, len(summary.standing_out) if incident_count is None else incident_count)]
    offline_cameras = [camera for camera in summary.cameras if camera.silent_since]
    if len(offline_cameras) == 1:
        offline_since = (
            format_local_time(offline_cameras[0].silent_since)[:16]
            + " (guessed)" * offline_cameras[0].silent_since_is_guess
        )
        parts.append(f"no footage from {offline_cameras[0].camera} since {offline_since}")
    elif offline_cameras:
        parts.append(
            f"{format_names_or_count([camera.camera for camera in offline_cameras], 'camera')} "
            "seem to have stopped recording"
        )
    return "; ".join(parts)


def _describe_incidents(summary: Summary, count: int) -> str:
    count_text = f"{pluralize(count, 'incident')} {'stands' if count == 1 else 'stand'} out"
    if summary.failures:
        return f"{summary.failures[0].title}; {count_text if count else 'incidents may have been missed'}"
    if not summary.sum_coverage("scanned_s"):
        if summary.problems:
            return "No footage could be read"
        is_unscanned = summary.sum_coverage("files") or summary.sum_coverage("not_scanned_s") > MIN_GAP_S
        return "No footage has been scanned" if is_unscanned else "There is no footage of this time"
    if count:
        return count_text
    assessment, analyzed_text = assess_coverage(summary), format_duration(summary.sum_coverage("looked_at_s"))
    if assessment.is_mostly_unseen:
        return f"Most of this time was not seen; no incident was found in the {analyzed_text} that was"
    if assessment.is_complete:
        return f"Nothing stands out{assessment.end_phrase}"
    return f"No incident was found in the {analyzed_text} that was seen"


def describe_visits(summary: Summary) -> str:
    visit_counts, unknown_s = summary.visits, summary.sum_coverage("visits_unknown_s")
    parts = [
        f"{visit_counts[object_class]:,} by {KIND_PLURALS[object_class]}"
        for object_class in VISIT_KINDS
        if object_class in visit_counts
    ]
    count_text = f"{pluralize(sum(visit_counts.values()), 'visit')}: {format_list(parts)}" if visit_counts else ""
    if summary.sum_coverage("scanned_s") - unknown_s <= 1e-3:
        return f"{count_text}." if visit_counts else "Who came is not known."
    if unknown_s:
        return (
            f"{count_text or 'No visit was seen'}; for {format_duration(unknown_s)} of footage, who came is not known."
        )
    # An unclassified object may be a person.
    if any(object_class in visit_counts for object_class in (*VISITOR_CLASSES, OTHER)):
        return f"{count_text}."
    assessment = assess_coverage(summary)
    absence_text = "Nobody was seen in the footage that there is."
    if assessment.is_complete and not assessment.is_mostly_unseen:
        absence_text = f"Nobody came{assessment.end_phrase}."
    return f"{absence_text} {count_text}." if visit_counts else absence_text

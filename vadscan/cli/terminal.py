"""Formatting and printing of results for the terminal."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from vadscan.utils.formatting import (
    escape_control_characters,
    format_duration,
    format_local_time,
    format_offset,
    pluralize,
)

if TYPE_CHECKING:
    from vadscan.commands.plan import Plan
    from vadscan.commands.prune import PrunePlan
    from vadscan.commands.visits import VisitList
    from vadscan.core.incident import Incident
    from vadscan.core.visit import Visit
    from vadscan.report.coverage import Coverage, Problem
    from vadscan.report.summary import Summary

MAX_LINE_COUNT = 20  # default length of a truncated list
MAX_CAMERA_COUNT = 16  # cameras listed in a summary
TOP_INCIDENT_COUNT = 5  # incidents listed in a summary


def print_line(line: str = "", *, err: bool = False) -> None:
    click.echo(escape_control_characters(line), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_truncated_list(lines: Iterable[str], max_count: int = MAX_LINE_COUNT) -> None:
    lines = list(lines)
    for line in lines[:max_count]:
        print_line(f"  {line}")
    if lines[max_count:]:
        print_line(f"  and {len(lines) - max_count:,} more; --json lists them all")


def format_location(incident: Incident | Visit) -> str:
    time_text = (
        f", {format_local_time(incident.started_at, is_guess=incident.time_is_guess)}" if incident.started_at else ""
    )
    return f"{incident.path} at {format_offset(incident.start_s)} ({incident.camera}{time_text})"


def _format_camera_line(camera: Coverage, footage_s: float) -> str:
    parts = [f"{format_duration(footage_s)} in {pluralize(camera.files, 'file')}"]
    if camera.visits:
        parts.append(pluralize(sum(camera.visits.values()), "visit"))
    if camera.first:
        parts.append(f"{format_local_time(camera.first)} to {format_local_time(camera.last)}")
    if camera.files_without_clock and not camera.first:
        parts.append("time unknown")
    if camera.records_on_motion:
        parts.append("records on motion")
    if camera.silent_since:
        parts.append(f"nothing since {format_local_time(camera.silent_since)}")
    for intervals, label in ((camera.gaps, "not recorded"), (camera.black, "black"), (camera.frozen, "frozen")):
        if intervals:
            parts.append(f"{format_duration(sum(interval.duration_s for interval in intervals))} {label}")
    if camera.unreadable_s >= 1:
        parts.append(f"{format_duration(camera.unreadable_s)} unreadable")
    counts = {
        "damaged or unreadable": len(camera.problems),
        "since deleted": camera.files_missing,
        "with a guessed time": camera.files_with_guessed_clock,
        "of unknown time": camera.files_without_clock if camera.first else 0,
    }
    return f"{camera.camera}: " + ", ".join(parts + [f"{count:,} {label}" for label, count in counts.items() if count])


def _print_skipped_files(problems: list[Problem], skipped_counts: dict[str, int]) -> None:
    if skipped_counts:
        print_line(
            "Not counted: "
            + ", ".join(f"{pluralize(count, 'file')} {kind}" for kind, count in skipped_counts.items())
            + "."
        )
    if problems:
        print_line("Could not be read in full:")
        print_truncated_list(f"{problem.path} ({problem.status}): {problem.detail}" for problem in problems)


def print_summary(summary: Summary) -> None:
    from vadscan.report.claims import describe_visits, format_headline, list_caveats

    total_s = summary.sum_coverage("scanned_s")
    new_text = f" ({format_duration(summary.new_s)} new)" if 0 < summary.new_s < 0.95 * total_s else ""
    scope_text = f" within {summary.scope}" if summary.scope else ""
    print_line(
        f"{format_duration(total_s)} of footage{new_text} from {pluralize(len(summary.cameras), 'camera')}{scope_text}."
    )
    if total_s:
        idle_fraction, skipped_fraction = (summary.sum_coverage(name) / total_s for name in ("idle_s", "skipped_s"))
        print_line(f"{idle_fraction:.0%} of it was idle, and {skipped_fraction:.0%} was skipped without decoding.")
    print_truncated_list(
        (_format_camera_line(camera, camera.scanned_s) for camera in summary.cameras), MAX_CAMERA_COUNT
    )
    _print_skipped_files(summary.problems, summary.passed_over)
    for line in list_caveats(summary):
        print_line(line)
    print_line()
    print_line(describe_visits(summary))
    suffix = "; the highest:" if summary.incidents else "."
    print_line(f"{format_headline(summary)}. Scored with {summary.descriptions}{suffix}")
    for incident in summary.incidents[:TOP_INCIDENT_COUNT]:
        print_line(f"{incident.rank:3}. {incident.grade:8}{incident.reason} ({incident.id})")
        print_line(f"{'':13}{format_location(incident)}")
    print_line()
    print_line(f"Report: {summary.report}")


def print_visits(visits: VisitList) -> None:
    for visit in visits:
        longest_stop_s = max((stop.for_s for stop in visit.stops), default=0)
        duration_text = format_duration(visit.duration_s) + (
            f", standing for {format_duration(longest_stop_s)}" if longest_stop_s else ""
        )
        print_line(f"{f'V{visit.id}':>7}  {visit.kind:8}{format_location(visit)}, {duration_text}")
    is_complete = not (visits.unknown_files or visits.caveats)
    empty_message = (
        "No such visit was seen." if is_complete else "No such visit is known, but not all of this time was seen."
    )
    print_line(f"{pluralize(len(visits), 'visit')}." if visits else empty_message)


def print_prune_plan(plan: PrunePlan, *, is_dry_run: bool) -> None:
    verb = "Would forget" if is_dry_run else "Forgot"
    print_line(
        f"{verb} the results of {pluralize(len(plan.videos), 'file')} "
        f"that ended before {format_local_time(plan.before)}."
    )
    print_truncated_list(f"{camera}: {pluralize(count, 'file')}" for camera, count in plan.file_counts.items())
    if plan.media_files:
        print_line(f"{'Would delete' if is_dry_run else 'Deleted'} {pluralize(len(plan.media_files), 'media file')}.")
    if plan.last_copy_count:
        print_line(
            f"That includes {pluralize(plan.last_copy_count, 'clip')} of footage that is no longer in the archive."
        )
    if plan.reviewed_count:
        print_line(f"Kept for a verdict or a note: {pluralize(plan.reviewed_count, 'file')}.")


def print_plan(plan: Plan) -> None:
    print_line(
        f"{format_duration(sum(plan.footage_s.values()))} of footage from {pluralize(len(plan.cameras), 'camera')}."
    )
    print_truncated_list(
        (_format_camera_line(camera, plan.footage_s.get(camera.camera, 0)) for camera in plan.cameras), max_count=200
    )
    _print_skipped_files(plan.problems, plan.passed_over)
    idle_estimate, active_estimate = map(format_duration, plan.estimate_s)
    print_line(
        f"{format_duration(plan.new_s)} is new. "
        f"Scanning it takes roughly {idle_estimate} if it is idle, and {active_estimate} if it is all busy."
    )

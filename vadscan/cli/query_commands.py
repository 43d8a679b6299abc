"""The commands that read the results of a scan."""

import shlex
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import vadscan
from vadscan.cli import shared_options
from vadscan.cli.terminal import format_location, print_json, print_line, print_visits
from vadscan.config.options import SearchOptions
from vadscan.utils.formatting import format_duration, format_offset, pluralize
from vadscan.utils.output_layout import SEARCH_FILE

METRIC_TITLES = {
    "micro_auc": "Micro AUC",
    "micro_ap": "Micro AP",
    "abnormal_auc": "Micro AUC, abnormal videos",
    "macro_auc": "Macro AUC",
    "macro_ap": "Macro AP",
    "video_auc": "AUC of videos' mean scores",
    "score_ratio": "Score ratio (Eq. 13)",
}


@click.command()
@shared_options.scope_options
@shared_options.visit_filter_options
@shared_options.json_option
def visits(as_json: bool, **options: Any) -> None:
    """List who came, and when.

    \b
    vadscan visits --what person --hours 19:00-07:00
    vadscan visits --zone driveway --since yesterday
    """
    results = vadscan.visits(**options)
    if as_json:
        print_json([visit.to_summary_dict() for visit in results])
    else:
        print_visits(results)


@click.command()
@click.argument("text", nargs=-1)
@click.option("--like", metavar="WHAT", help="An incident's rank or id, a position (FILE@1:30) or an image file.")
@shared_options.scope_options
@click.option("--top", default=SearchOptions.top, show_default=True, help="The number of hits.")
@click.option("--report", is_flag=True, help="Also write search.html, with clips.")
@shared_options.json_option
@shared_options.open_option
def search(text: tuple[str, ...], as_json: bool, open_page: bool, report: bool, **options: Any) -> None:
    """Find footage by what it shows.

    \b
    vadscan search "a person with a ladder" --since 7d
    vadscan search --like 3 --open
    """
    hits = vadscan.search(" ".join(text) or None, report=report or open_page, **options)
    if as_json:
        print_json([hit.to_summary_dict() for hit in hits])
    for hit in () if as_json else hits:
        print_line(
            f"{hit.rank:3}. {hit.score:.3f}  {format_location(hit)}"
            + (f"  {hit.grade}" if hit.grade != "match" else "")
        )
    if hits and not as_json:
        reference = f"{hits[0].peak_path}@{format_offset(hits[0].peak_s)}"
        print_line(
            f"Export a hit by its file and time, not its number: vadscan export {shlex.quote(reference)}", err=True
        )
    page_path = (options["out"] / SEARCH_FILE).resolve()
    if report or open_page:
        print_line(f"Report: {page_path}", err=True)
    if open_page:
        webbrowser.open(page_path.as_uri())


@click.command()
@click.argument("which", nargs=-1)
@click.option("--confirmed", is_flag=True, help="Every confirmed incident.")
@shared_options.scope_options
@click.option(
    "--to", type=shared_options.PATH_TYPE, metavar="DIR", help="Where the evidence goes.  [default: OUT/evidence]"
)
@click.option("--timestamp", is_flag=True, help="Write the clock into the playable copy.")
@click.option("--blur", is_flag=True, help="Hide people other than the subject, and leave the original out.")
@click.option(
    "--keep", multiple=True, metavar="WHAT", help="With --blur, keep the sound, note or path. May be repeated."
)
@click.option(
    "--scores", type=shared_options.PATH_TYPE, metavar="FILE", help="Write the scores to a .csv or .json file."
)
@click.option(
    "--incidents", type=shared_options.PATH_TYPE, metavar="FILE", help="Write the incidents to a .csv or .json file."
)
@click.option(
    "--visits", type=shared_options.PATH_TYPE, metavar="FILE", help="Write the visits to a .csv or .json file."
)
@shared_options.visit_filter_options
def export(which: tuple[str, ...], confirmed: bool, **options: Any) -> None:
    """Export footage as evidence, or results as a table.

    \b
    vadscan export 1 E17 V204 gate/05.20.mp4@0:08 --timestamp
    vadscan export --camera gate --since "2026-03-14 14:05" --until "2026-03-14 14:12"
    vadscan export --incidents incidents.csv
    """
    tables = {table: target for table in ("scores", "incidents", "visits") if (target := options.pop(table))}
    evidence_options = {name: options.pop(name) for name in ("to", "timestamp", "blur", "keep")}
    visit_filters = {name: options.pop(name) for name in ("what", "zone")}
    if any(visit_filters.values()) and "visits" not in tables:
        raise click.UsageError("--what and --zone go only with --visits")
    if evidence_options["keep"] and not evidence_options["blur"]:
        raise click.UsageError("--keep goes only with --blur")
    for table, target in tables.items():
        row_count = vadscan.export_table(table, target, **options, **visit_filters if table == "visits" else {})
        print_line(f"Wrote {pluralize(row_count, 'row')} to {target}.")
    if which or confirmed or not tables:
        for directory in vadscan.export(*which, confirmed=confirmed, **evidence_options, **options):
            print_line(str(directory))


@click.command()
@click.argument("labels", type=shared_options.PATH_TYPE)
@shared_options.output_option
@click.option(
    "--top", multiple=True, type=click.IntRange(1), default=(5, 10, 20, 50), help="Clips watched. May be repeated."
)
@shared_options.json_option
def evaluate(labels: Path, out: Path, top: tuple[int, ...], as_json: bool) -> None:
    """Measure the last scan against labels.

    LABELS is a CSV of intervals, UCF-Crime's annotation file, or a folder of ShanghaiTech's frame masks.
    """
    result = vadscan.evaluate(labels, out, top)
    if as_json:
        print_json(asdict(result))
        return
    labeled_count = result.labelled_incidents
    print_line(f"{pluralize(result.videos, 'video')} with {pluralize(labeled_count, 'labelled incident')}")
    if labeled_count:
        print_line(f"Incidents found: {result.found} of {labeled_count}")
    if result.false_alarms_a_day is not None:
        false_alarm_text = f"{result.false_alarms} in {format_duration(result.normal_s)} of normal footage"
        print_line(f"False alarms: {false_alarm_text}, or {result.false_alarms_a_day:,.1f} per camera-day")
    for name, title in METRIC_TITLES.items():
        value = result.measures[name]
        print_line(f"{title:28}{'not defined for these labels' if value is None else f'{value:6.2f}'}")
    for review in result.reviews if labeled_count else ():
        recall_text = f"{review.found} of {labeled_count} incidents ({review.found / labeled_count:.0%})"
        print_line(
            f"The top {pluralize(review.clips, 'clip')}: {recall_text} in {review.minutes:.1f} minutes of watching"
        )

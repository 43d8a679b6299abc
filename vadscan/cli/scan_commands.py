"""The commands that modify the output directory."""

import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import vadscan
from vadscan.cli import shared_options
from vadscan.cli.serving import serve_report
from vadscan.cli.terminal import print_json, print_line, print_plan, print_prune_plan, print_summary
from vadscan.config.options import DEVICES, PERSISTED_OPTIONS

if TYPE_CHECKING:
    from vadscan.report.summary import Summary

EXIT_STATUS_INCOMPLETE = 3  # some footage could not be read, or there was none


def _show_summary(summary: Summary, as_json: bool, open_page: bool) -> None:
    if as_json:
        print_json(summary.to_json())
    else:
        print_summary(summary)
    if open_page:
        webbrowser.open(summary.report.as_uri())


@click.command()
@click.argument("folder", type=shared_options.PATH_TYPE)
@shared_options.ranking_options
@click.option("--normal", metavar="DIR", help="Footage known to be normal, for novelty.")
@click.option(
    "--model",
    metavar="NAME",
    help="An open_clip model's or a video network's name or directory.  [default: CLIP ViT-B/32]",
)
@click.option("--detector", metavar="WEIGHTS", help="Find subjects with an Ultralytics model.")
@click.option(
    "--samples-per-second",
    metavar="N",
    help=f"How often to look.  [default: {PERSISTED_OPTIONS['samples_per_second']:g}]",
)
@click.option(
    "--shortest-event",
    metavar="SECONDS",
    help="Idle skipping never misses an event this long. Longer is faster.  [default: 1 if large, 2 if small]",
)
@click.option("--exhaustive/--no-exhaustive", default=None, help="Decode everything and embed every sample.")
@click.option("--sound/--no-sound", default=None, help="Listen for sudden noises.  [default: on]")
@click.option(
    "--device", type=click.Choice(DEVICES, case_sensitive=False), default="auto", help="Where the model runs."
)
@click.option("--cluster", metavar="ADDRESS", help="Extract on this Dask scheduler's workers.")
@click.option("--same-archive", is_flag=True, help="Add to this output even if it shares no footage with FOLDER.")
@click.option("--dry-run", is_flag=True, help="List cameras and dates and estimate the time, changing nothing.")
def scan(folder: Path, as_json: bool, open_page: bool, dry_run: bool, **options: Any) -> None:
    """Scan a directory of footage and write a ranked report.

    The list, the method and the options that shape what is stored hold for later scans too, until others are given.
    The value "default" resets an option.

    \b
    vadscan scan /footage --location "parking lot" --open
    vadscan scan /footage --since yesterday --hours 22:00-06:00
    """
    if dry_run:
        plan = vadscan.plan(folder, progress=True, **options)
        print_json(asdict(plan)) if as_json else print_plan(plan)
        raise SystemExit(EXIT_STATUS_INCOMPLETE if plan.problems else 0)
    summary = vadscan.scan(folder, progress=True, **options)
    _show_summary(summary, as_json, open_page)
    raise SystemExit(EXIT_STATUS_INCOMPLETE if summary.problems or not summary.sum_coverage("files") else 0)


@click.command()
@shared_options.ranking_options
@click.option(
    "--verdicts",
    type=shared_options.PATH_TYPE,
    metavar="FILE",
    help="First store the verdicts downloaded from a report.",
)
@click.option("--serve", is_flag=True, help="Serve the report to this machine, so that verdicts are stored at once.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For --serve.  [default: this output's own]")
def report(as_json: bool, open_page: bool, serve: bool, port: int, **options: Any) -> None:
    """Rank and report again, without scanning.

    \b
    vadscan report --camera gate --since 7d
    vadscan report --serve --open
    """
    _show_summary(vadscan.rerank(progress=True, **options), as_json, open_page and not serve)
    if serve:
        serve_report(port, options, as_json=as_json, open_page=open_page)


@click.command()
@shared_options.output_option
def zones(out: Path) -> None:
    """Draw each camera's zones and lines on a frame with a grid."""
    for camera, image_path in vadscan.draw_zones(out).items():
        print_line(f"{camera}: {image_path}")


@click.command()
@shared_options.output_option
@click.option("--before", required=True, metavar="TIME", help="A date, or an age such as 90d.")
@click.option("--dry-run", is_flag=True, help="Say what would be forgotten, changing nothing.")
def prune(out: Path, before: str, dry_run: bool) -> None:
    """Forget old results, except where there is a verdict. Footage is never touched.

    \b
    vadscan prune --before 90d
    """
    from vadscan.commands.prune import run_prune

    print_prune_plan(run_prune(before, out, dry_run=dry_run), is_dry_run=dry_run)

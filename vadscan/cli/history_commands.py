"""The `digest`, `changes` and `recap` commands."""

from typing import Any

import click

import vadscan
from vadscan.cli import shared_options
from vadscan.cli.terminal import print_json, print_line
from vadscan.config.options import ChangeOptions, RecapOptions
from vadscan.utils.formatting import format_duration, format_local_time, format_offset, pluralize


@click.command()
@shared_options.scope_options
@click.option("--to", type=shared_options.PATH_TYPE, metavar="FILE", help="Write it to a .eml, .json or .txt file.")
@click.option("--send", metavar="URL", help="Deliver it to this Apprise address; 'env' takes it from VADSCAN_SEND.")
@shared_options.json_option
def digest(as_json: bool, **options: Any) -> None:
    """Say in a few lines what stood out, who came outside hours, and which cameras were silent.

    \b
    vadscan digest --since yesterday --to day.eml
    vadscan digest --since "last night" --send env
    """
    result = vadscan.digest(**options)
    if as_json:
        print_json(result.to_json())
    for line in () if as_json else result.text.splitlines():
        print_line(line)


@click.command()
@shared_options.scope_options
@click.option("--box", metavar="LEFT,TOP,RIGHT,BOTTOM", help="The region, with each edge from 0 to 1.")
@click.option("--zone", metavar="NAME", help="Or the box around this zone of the settings.")
@click.option(
    "--longer-than",
    default=ChangeOptions.longer_than,
    show_default=True,
    metavar="TIME",
    help="How long a change must last.",
)
@shared_options.json_option
def changes(as_json: bool, **options: Any) -> None:
    """List when one region changed, with images before and after.

    \b
    vadscan changes --camera gate --box 0.1,0.5,0.3,0.8 --since 3d
    """
    results = vadscan.changes(**options)
    if as_json:
        print_json([change.to_dict() for change in results])
        if results.caveats:
            print_line(results.conclusion, err=True)
        return
    for change in results:
        interval_text = (
            f", between {format_local_time(change.earliest)} and {format_local_time(change.latest)}"
            if change.latest
            else ""
        )
        location = f"{change.path}@{format_offset(change.offset_s)}"
        print_line(f"{format_local_time(change.at, is_guess=change.time_is_guess)} ({location}){interval_text}")
        print_line(f"  before: {change.before}")
        print_line(f"  after:  {change.after}")
        print_line(
            f"  visits: {', '.join(f'V{visit.id} ({visit.kind})' for visit in change.visits) or 'none was seen'}"
        )
    print_line(results.conclusion)


@click.command()
@shared_options.scope_options
@shared_options.visit_filter_options
@click.option(
    "--length", default=RecapOptions.length, show_default=True, metavar="TIME", help="Of the film, up to 10 minutes."
)
@click.option(
    "--to", type=shared_options.PATH_TYPE, metavar="FILE", help="An .mp4 file.  [default: OUT/recap-CAMERA.mp4]"
)
@shared_options.json_option
def recap(as_json: bool, **options: Any) -> None:
    """Play one camera's visits side by side in a short film.

    \b
    vadscan recap --camera gate --since yesterday --length 60s --to day.mp4
    """
    result = vadscan.recap(**options)
    if as_json:
        print_json(vars(result) | {"path": str(result.path)})
        return
    unreadable_text = f", and {result.unreadable:,} could not be read" if result.unreadable else ""
    print_line(
        f"{pluralize(result.shown, 'visit')} in {format_duration(result.length_s)}; "
        f"{result.did_not_fit:,} did not fit{unreadable_text}."
    )
    print_line(str(result.path))

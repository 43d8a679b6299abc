"""Click options shared by several commands."""

from collections.abc import Callable
from pathlib import Path

import click

from vadscan.config.methods import METHOD_NAMES
from vadscan.config.options import ReportOptions
from vadscan.utils.output_layout import DEFAULT_OUTPUT_DIRECTORY

PATH_TYPE = click.Path(path_type=Path, readable=False)


def combine_options(*options: Callable) -> Callable:
    """Return a decorator that applies all `options`, which appear in the help text in the same order."""

    def apply_options(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return apply_options


output_option = click.option(
    "--out",
    type=PATH_TYPE,
    metavar="DIR",
    default=DEFAULT_OUTPUT_DIRECTORY,
    show_default=True,
    help="The output directory.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
open_option = click.option("--open", "open_page", is_flag=True, help="Open the page in a browser.")
scope_options = combine_options(
    output_option,
    click.option("--camera", "cameras", multiple=True, metavar="NAME", help="Only this camera. May be repeated."),
    click.option(
        "--since", metavar="TIME", help="From 2026-03-14, '2026-03-14 22:00', friday, 'last night' or 7d (ago)."
    ),
    click.option("--until", metavar="TIME", help="Up to this time. A date includes that day."),
    click.option("--hours", metavar="FROM-TO", help="Only these hours of each day, such as 22:00-06:00."),
)
visit_filter_options = combine_options(
    click.option(
        "--what", multiple=True, metavar="KIND", help="person, vehicle, cyclist, animal or other. May be repeated."
    ),
    click.option("--zone", metavar="NAME", help="Only visits in this zone of the settings, or across this line."),
)
ranking_options = combine_options(
    scope_options,
    click.option("--location", metavar="NAME", help="Use a built-in list of descriptions."),
    click.option("--prompts", metavar="FILE", help="Use this list of descriptions."),
    click.option("--method", type=click.Choice(METHOD_NAMES, case_sensitive=False), help="How to score."),
    click.option("--top", default=ReportOptions.top, show_default=True, help="The most incidents on the page."),
    click.option("--jobs", type=int, help="Worker processes.  [default: one per core, if memory allows]"),
    json_option,
    open_option,
)

"""The `prompts` command, which writes, checks and lists prompt sets."""

from pathlib import Path
from typing import Any

import click

import vadscan
from vadscan.cli import shared_options
from vadscan.cli.terminal import print_line
from vadscan.config.options import LLM_TIMEOUT_S
from vadscan.utils.formatting import pluralize


@click.command()
@shared_options.output_option
@click.option("--location", metavar="TEXT", help="The kind of place, in your own words.")
@click.option("--rules", metavar="TEXT", help="What is special there. Needs an LLM.")
@click.option("--model", metavar="NAME", help="The LLM to ask.")
@click.option(
    "--timeout",
    type=click.FloatRange(0.1, 3600),
    default=LLM_TIMEOUT_S,
    show_default=True,
    help="Seconds to wait for it.",
)
@click.option(
    "--check", type=shared_options.PATH_TYPE, metavar="FILE", help="Give advice on a list, without changing it."
)
@click.option("--list", "list_builtin", is_flag=True, help="Show the built-in lists.")
def prompts(location: str | None, check: Path | None, list_builtin: bool, **options: Any) -> None:
    """Write the descriptions that the next scan looks for.

    With OPENAI_API_KEY or OPENAI_BASE_URL set, an LLM writes them; otherwise a built-in list is used.

    \b
    vadscan prompts --location subway
    vadscan prompts --location "ferry pier" --rules "no bicycles; nobody in the water"
    """
    if (location is not None) + (check is not None) + list_builtin != 1:
        raise click.UsageError("give one of --location, --check and --list")
    if list_builtin:
        _print_builtin_prompt_sets()
    elif check:
        warnings = vadscan.check_prompts(check)
        for warning in warnings:
            print_line(f'{warning.kind}: "{warning.description}": {warning.reason}')
        print_line(
            f"{pluralize(len(warnings), 'description')} could be better." if warnings else f"{check} looks good."
        )
    else:
        result = vadscan.write_prompts(str(location), **options)
        for warning in result.dropped:
            print_line(f'Dropped "{warning.description}": {warning.reason}')
        if result.earlier:
            print_line(f"The list that was there is kept as {result.earlier}.")
        normal_count = len(result.prompts.normal)
        print_line(
            f"Wrote {normal_count} normal and {len(result.prompts.texts) - normal_count} "
            f"abnormal descriptions to {result.path}."
        )
        print_line(result.origin)
        for rule in result.rules:
            print_line(f"Added a rule to settings.toml: {rule}")
        for rule in result.rules_left_out:
            print_line(f"Did not add the rule: {rule}")


def _print_builtin_prompt_sets() -> None:
    from vadscan.prompts import builtin

    general_set = builtin.load_prompt_set(builtin.GENERAL_LOCATION)
    for name in builtin.list_locations():
        prompt_set = builtin.load_prompt_set(name)
        kinds = [
            kind for kind in prompt_set.abnormal if name == builtin.GENERAL_LOCATION or kind not in general_set.abnormal
        ]
        normal_count = len(prompt_set.normal)
        print_line(
            f"{name:14} {normal_count:3} normal "
            f"{len(prompt_set.texts) - normal_count:3} abnormal   {', '.join(kinds)}".rstrip()
        )

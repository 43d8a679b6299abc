"""The command-line interface. Exceptions are converted to messages only here."""

import io
import logging
import sys
import traceback
from typing import Any

import click

from vadscan.cli.history_commands import changes, digest, recap
from vadscan.cli.prompt_commands import prompts
from vadscan.cli.query_commands import evaluate, export, search, visits
from vadscan.cli.scan_commands import prune, report, scan, zones
from vadscan.cli.terminal import print_line
from vadscan.utils.errors import UsageError, wrap_error

VERBOSE_KEY = "vadscan.verbose"
COMMANDS = (scan, prompts, report, visits, search, digest, changes, recap, export, evaluate, zones, prune)


class _ErrorHandlingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError:
            raise
        except Exception as error:
            if ctx.meta.get(VERBOSE_KEY):
                for line in "".join(traceback.format_exception(error)).splitlines():
                    print_line(line, err=True)
            print_line(f"Error: {wrap_error(error)}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. What was finished is kept, and the next run carries on.", err=True)
            ctx.exit(1)


verbose_option = click.option(
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, is_verbose: is_verbose and ctx.meta.update({VERBOSE_KEY: True}),
    help="After an error, show where in the code it arose.",
)


class _StderrLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_line(record.getMessage(), err=True)


@click.group(
    cls=_ErrorHandlingGroup,
    commands=[verbose_option(command) for command in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@verbose_option
@click.version_option(package_name="vadscan")
def main() -> None:
    """Find the few minutes worth watching in weeks of camera footage.

    \b
    vadscan prompts --location subway
    vadscan scan /footage --open
    """
    # On Windows, redirected output accepts only its code page's characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("vadscan")
    logger.handlers = [_StderrLogHandler()]
    logger.level = logging.INFO
    logger.propagate = False

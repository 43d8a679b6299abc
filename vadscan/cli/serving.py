"""The command-line part of `report --serve`."""

import webbrowser
from contextlib import ExitStack
from typing import Any

from vadscan.cli.terminal import print_line


def serve_report(port: int, options: dict[str, Any], *, as_json: bool, open_page: bool) -> None:
    from vadscan.commands.authentication import create_redirect_file
    from vadscan.commands.server import open_server

    server = open_server(port, **{name: value for name, value in options.items() if name != "verdicts"})
    print_line(f"Serving at {server.url} until Ctrl-C.", err=as_json)
    print_line(
        "Verdicts given in report.html opened from disk stay there: download them, and bring the file in.", err=True
    )
    with ExitStack() as stack:
        if open_page:
            webbrowser.open(
                stack.enter_context(create_redirect_file(server.options.output_directory, server.url)).as_uri()
            )
        server.serve_forever()

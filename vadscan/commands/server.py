"""A loopback HTTP server for the report, which stores verdicts in the database immediately."""

import json
import logging
import re
import socket
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

from pydantic import ValidationError
from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException
from werkzeug.serving import ThreadedWSGIServer
from werkzeug.utils import send_from_directory

from vadscan.archive.catalog import Catalog
from vadscan.commands.authentication import Authenticator
from vadscan.commands.server_handlers import HANDLERS
from vadscan.config.keywords import ReportKeywords
from vadscan.config.options import ReportOptions
from vadscan.core.verdict import IncidentPeak
from vadscan.report.verdict_io import (
    MAX_VERDICT_BYTES,
    parse_verdict_file,
    serialize_stored_verdicts,
    store_verdicts,
    write_page,
)
from vadscan.storage import database, metadata
from vadscan.storage.media_files import MEDIA_STEM_PATTERN
from vadscan.utils.errors import VadscanError, wrap_error
from vadscan.utils.files import format_validation_error
from vadscan.utils.output_layout import CHANGES_DIRECTORY, MEDIA_DIRECTORY, REPORT_FILE, SEARCH_DIRECTORY, SEARCH_FILE

LOOPBACK_ADDRESS = "127.0.0.1"
MIN_PORT = 20_000  # lowest default port
PORT_COUNT = 10_000  # size of the range from which an output directory's default port is derived
SERVED_PATH_PATTERN = re.compile(
    rf"{re.escape(REPORT_FILE)}|{re.escape(SEARCH_FILE)}|"
    rf"({MEDIA_DIRECTORY}|{SEARCH_DIRECTORY}|{CHANGES_DIRECTORY})/{MEDIA_STEM_PATTERN}\.(mp4|jpg)"
)
SECURITY_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class ReportServer(ThreadedWSGIServer):
    def __init__(self, listener: socket.socket, options: ReportOptions) -> None:
        super().__init__(
            LOOPBACK_ADDRESS, listener.getsockname()[1], Request.application(self._handle_request), fd=listener.fileno()
        )
        self.options, self._handler_lock = options, threading.Lock()
        self._authenticator = Authenticator(options.output_directory, self.port)

    @property
    def url(self) -> str:
        """The login URL, which contains the token."""
        return f"http://{LOOPBACK_ADDRESS}:{self.port}/?token={self._authenticator.token}"

    def _handle_request(self, request: Request) -> Response:
        request.max_content_length = MAX_VERDICT_BYTES
        response = (
            self._check_origin(request)
            or self._authenticator.intercept_request(request)
            or self._dispatch_request(request)
        )
        response.headers.update(SECURITY_HEADERS)
        return response

    def _check_origin(self, request: Request) -> Response | None:
        """Return a 403 response for a foreign Host (DNS rebinding) or Origin (cross-site request), otherwise None."""
        host = request.headers.get("Host")
        if host in (f"{LOOPBACK_ADDRESS}:{self.port}", f"localhost:{self.port}") and request.origin in (
            None,
            f"http://{host}",
        ):
            return None
        return Response("only this machine's own page may ask", 403)

    def _dispatch_request(self, request: Request) -> Response:
        output_directory = self.options.output_directory.resolve()
        name = request.path.removeprefix(self._authenticator.base_path).removeprefix("/") or REPORT_FILE
        if (
            request.method in ("GET", "HEAD")
            and SERVED_PATH_PATTERN.fullmatch(name)
            and (output_directory / name).resolve().is_relative_to(output_directory)
        ):
            return send_from_directory(output_directory, name, request.environ)
        handler = {"verdicts": self._sync_verdicts, **HANDLERS}.get(name)
        if not handler or (request.method, request.mimetype) != ("POST", "application/json"):
            return Response("not part of the report", 404)
        try:
            # Verdicts skip the lock, so that they never wait for a slow handler such as search.
            with nullcontext() if name == "verdicts" else self._handler_lock:
                payload, status = handler(self.options, request.get_data()), 200
        except HTTPException:
            raise
        except Exception as error:  # The page shows the message that the command would have printed.
            payload = {
                "error": format_validation_error(error)
                if isinstance(error, ValidationError)
                else str(wrap_error(error))
            }
            status = 400
        return Response(json.dumps(payload), status, mimetype="application/json")

    def _sync_verdicts(self, options: ReportOptions, body: bytes) -> dict[str, Any]:
        verdict_file = parse_verdict_file(body)
        with database.open_database(options.output_directory) as db:
            catalog = Catalog(db)
            _, unknown_verdicts = store_verdicts(db, catalog, options.output_directory, verdict_file)
            if verdict_file.verdicts:
                write_page(db, catalog.videos, options.output_directory / REPORT_FILE)
            cards = {card_id: IncidentPeak(*peak) for card_id, peak in verdict_file.card_peaks.items()}
            verdicts = serialize_stored_verdicts(db, catalog.videos, cards=cards)
        return {
            "verdicts": verdicts,
            "unknown_count": len(unknown_verdicts),
            "resume_key": self._authenticator.resume_key,
        }


def _open_listener(output_directory: Path, port: int) -> socket.socket:
    """Bind `port`, or if it is 0 the output directory's preferred port, falling back to any free port.

    A browser stores unsent verdicts per origin, so the port is persisted and reused.
    """
    with database.open_database(output_directory) as db:
        preferred_port = (
            metadata.SERVER_PORT.load(db) or MIN_PORT + int(metadata.ARCHIVE_ID.load(db)[:8], 16) % PORT_COUNT
        )
        for candidate_port in [port] if port else [preferred_port, 0]:
            try:
                listener = socket.create_server((LOOPBACK_ADDRESS, candidate_port))
            except OSError as error:
                failure = error.strerror
                continue
            if candidate_port:
                metadata.SERVER_PORT.save(db, candidate_port)
            return listener
    raise VadscanError(f"cannot serve on port {port}: {failure}")


def open_server(port: int, **kwargs: Unpack[ReportKeywords]) -> ReportServer:
    """Return a bound server, on which the caller calls `serve_forever`.

    A `port` of 0 selects the output directory's preferred port.
    """
    options = ReportOptions(**kwargs)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with _open_listener(options.output_directory, port) as listener:
        return ReportServer(listener, options)

"""The `digest` command: build a digest, write it to a file, and send it with Apprise."""

import json
import logging
import os
import tempfile
from email.policy import SMTP
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from vadscan.commands.stored_results import open_visits, refresh_ranking
from vadscan.config.keywords import DigestKeywords
from vadscan.config.options import DigestOptions
from vadscan.core.incident import Incident
from vadscan.core.scope import Scope
from vadscan.core.video import VideosById
from vadscan.prompts.selection import load_selection
from vadscan.report.digest import Digest, build_digest, build_failure_digest
from vadscan.report.summary import Failure, build_summary, describe_scan_failure
from vadscan.scoring.inputs import load_current_space
from vadscan.storage.scan_status import load_scan_status
from vadscan.utils.errors import UsageError, VadscanError, wrap_error
from vadscan.utils.files import write_bytes

ENVIRONMENT_SENTINEL = "env"  # value of --send that reads the address from SEND_URL_VARIABLE
SEND_URL_VARIABLE = "VADSCAN_SEND"


def digest(**kwargs: Unpack[DigestKeywords]) -> Digest:
    """Summarize the top incidents, out-of-hours visits and silent cameras."""
    options = DigestOptions(**kwargs)
    target = Path(options.to) if options.to else None
    if target and target.suffix.lower() not in (".eml", ".json", ".txt"):
        raise UsageError(f"a digest goes to a file that ends in .eml, .json or .txt, not {target.name}")
    sender = _create_sender(options.send) if options.send else None
    try:
        result = _build_digest(options)
    except UsageError:
        raise
    except Exception as error:
        # Deliver the failure too, since a missing digest could be mistaken for an absence of incidents.
        scan_failure = describe_scan_failure(load_scan_status(options.output_directory), None)
        failures = filter(None, [scan_failure, Failure("The results cannot be read", str(wrap_error(error)))])
        _deliver_digest(build_failure_digest(options.output_directory, list(failures)), target, sender)
        raise
    _deliver_digest(result, target, sender)
    return result


def _build_digest(options: DigestOptions) -> Digest:
    with open_visits(options) as (workspace, scope):
        db, catalog = workspace.db, workspace.catalog
        load_current_space(db)  # Raises if no scan has stored any features yet.
        failure = refresh_ranking(workspace, scope)
        summary = build_summary(workspace, scope, load_selection(db).method)
        summary.failures += filter(None, [failure])
        summary.incidents = [
            incident for incident in summary.incidents if _overlaps_scope(catalog.videos, scope, incident)
        ]
        return build_digest(db, catalog, summary)


def _overlaps_scope(videos: VideosById, scope: Scope, incident: Incident) -> bool:
    """Return whether any part of `incident` is in `scope`, since one that peaked outside it is still relevant."""
    return scope.contains_offset(videos[incident.peak_video_id], incident.peak_s) or any(
        scope.contains_offsets(videos[segment.video_id], np.arange(segment.start_s, segment.end_s)).any()
        for segment in incident.segments
    )


def _deliver_digest(result: Digest, target: Path | None, sender: Any) -> None:
    """Write `result` to `target`, then send it with `sender` even if writing failed."""
    try:
        if target:
            _write_digest(result, target)
    finally:
        if sender is not None:
            _send_digest(sender, result)


def _write_digest(result: Digest, target: Path) -> None:
    serializers = {
        ".eml": lambda: result.mail().as_bytes(policy=SMTP),
        ".json": lambda: json.dumps(result.to_json(), indent=2).encode(),
        ".txt": lambda: result.text.encode(),
    }
    try:
        write_bytes(target, serializers[target.suffix.lower()]())
    except OSError as error:
        raise VadscanError(f"cannot write {target}: {error.strerror}") from None


def _create_sender(address: str) -> Any:
    """Return an Apprise object for `address`. The address may contain a password, so no message includes it."""
    try:
        import apprise
    except ImportError:
        raise VadscanError(
            "--send needs Apprise: in the vadscan source directory, run pip install '.[notify]'"
        ) from None
    logging.getLogger("apprise").disabled = True
    if address == ENVIRONMENT_SENTINEL and not (address := os.environ.get(SEND_URL_VARIABLE, "")):
        raise UsageError(f"--send {ENVIRONMENT_SENTINEL} takes the address from {SEND_URL_VARIABLE}, which is not set")
    if not (sender := apprise.Apprise()).add(address):
        raise UsageError(
            "--send is no address that Apprise knows, such as mailtos://user:password@example.org or json://host/path"
        )
    return sender


def _send_digest(sender: Any, result: Digest) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        attachments = [Path(temporary_directory) / f"{name}.jpg" for name in result.thumbnails]
        for file, jpeg_bytes in zip(attachments, result.thumbnails.values(), strict=True):
            file.write_bytes(jpeg_bytes)
        if not sender.notify(
            title=result.subject, body=result.text, body_format="text", attach=list(map(str, attachments)) or None
        ):
            service_names = ", ".join(sorted({str(service.service_name) for service in sender}))
            raise VadscanError(
                f"the digest could not be delivered by {service_names}: check the address, the password and the server"
            )

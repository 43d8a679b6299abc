"""The content that a blurred export withholds besides people, unless --keep names it."""

import re
from typing import Any

from vadscan.config.options import ExportOptions
from vadscan.utils.errors import UsageError

PRIVATE_CONTENT = ("sound", "note", "path")


def list_withheld(options: ExportOptions) -> list[str]:
    """Return the members of PRIVATE_CONTENT to omit from the export. Raises UsageError if `options.keep` is invalid."""
    values = [options.keep] if isinstance(options.keep, str) else options.keep
    names = [name for value in values for name in re.findall(r"[^,\s]+", value.lower())]
    if names and not options.blur:
        raise UsageError("--keep goes only with --blur")
    if unknown_names := [name for name in names if name not in PRIVATE_CONTENT]:
        raise UsageError(f"--keep must be one of {', '.join(PRIVATE_CONTENT)}, not {unknown_names[0]!r}")
    return [name for name in PRIVATE_CONTENT if options.blur and name not in names]


def redact_incident(incident: dict[str, Any] | None, options: ExportOptions) -> dict[str, Any] | None:
    """Return `incident` with None for its notes, if those are withheld."""
    if incident is None or "note" not in list_withheld(options):
        return incident
    return {key: None if key in ("note", "notes") else value for key, value in incident.items()}

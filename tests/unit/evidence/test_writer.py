from types import SimpleNamespace

from vadscan.config.options import ExportOptions
from vadscan.core.video import VideoSegment
from vadscan.evidence.selection import ExportRequest
from vadscan.evidence.writer import compute_export_identity


def test_content_hash_matches_previous_versions(monkeypatch):
    monkeypatch.setattr("vadscan.storage.metadata.ARCHIVE_ID", SimpleNamespace(load=lambda db: "archive"))
    incident = {"reason": "fall: a person falls", "verdict": "confirmed", "note": "seen", "id": "E1"}
    request, catalog = ExportRequest("", [VideoSegment(1, 0.0, 3.0)], incident), SimpleNamespace(db=None)
    assert compute_export_identity(catalog, request, ExportOptions())["content"] == "e01cce2d6ddf45b3ad3d"
    # Blurred exports of previous versions contain audio and notes, so their hash must not match.
    assert compute_export_identity(catalog, request, ExportOptions(blur=True))["content"] != "1b848e45a333bd6232d7"

"""Stable incident ids. An id is tied to footage, so it persists across rankings."""

import json
from typing import NamedTuple

from sqlite_utils import Database

from vadscan.core.incident import Incident
from vadscan.core.verdict import match_to_peaks
from vadscan.core.video import VideoSegment
from vadscan.storage.inserts import insert_row

INCIDENT_ID_PREFIX = "E"


class IncidentIdRecord(NamedTuple):
    number: int
    video_id: int
    peak_s: float
    segments: list[VideoSegment]
    trigger: str
    reason: str
    visit_id: int | None

    @property
    def id(self) -> str:
        return f"{INCIDENT_ID_PREFIX}{self.number}"


def load_id_records(db: Database) -> list[IncidentIdRecord]:
    rows = db.execute("select number, video_id, peak_s, spans, cause, reason, visit_id from listed order by number")
    return [
        IncidentIdRecord(
            number, video_id, peak_s, [VideoSegment(*values) for values in json.loads(spans)], cause, reason, visit_id
        )
        for number, video_id, peak_s, spans, cause, reason, visit_id in rows
    ]


def assign_incident_ids(db: Database, incidents: list[Incident]) -> None:
    """Set each incident's `id`, reusing that of the stored record that matches its peak, if there is one."""
    for incident, previous in zip(
        incidents, match_to_peaks(load_id_records(db), [incident.peak for incident in incidents]), strict=True
    ):
        row = {
            "number": previous and previous.number,
            "video_id": incident.peak_video_id,
            "peak_s": incident.peak_s,
            "spans": json.dumps(incident.segments),
            "cause": incident.trigger,
            "reason": incident.reason,
            "visit_id": incident.visit_id,
        }
        number = insert_row(db, "listed", row, "replace")
        incident.id = f"{INCIDENT_ID_PREFIX}{number}"

"""Writing verdict files, and reading stored verdicts."""

import json

from helpers.outputs import read_page_data
from vadscan.core.verdict import CardSnapshot, Verdicts
from vadscan.core.video import VideoSegment
from vadscan.storage import database
from vadscan.storage.verdicts import load_verdicts

CARD = CardSnapshot(1, 15.0, (VideoSegment(1, 0.0, 30.0),), "fall", "a person falling", "strong", 5.0)


def write_verdict_file(output_directory, *incident_verdicts, note="seen", decided=1e9):
    """Write (incident, verdict) pairs to a format 1 verdict file, as the report page would, and return its path."""
    page_data = read_page_data(output_directory)
    entries = {card["rank"]: card["entry"] for card in page_data["cards"]}
    verdicts = [
        entries[incident.rank] | {"verdict": verdict, "note": note, "decided": decided}
        for incident, verdict in incident_verdicts
    ]
    (output_directory / "verdicts.json").write_text(
        json.dumps({"format": 1, "archive": page_data["archive"], "verdicts": verdicts})
    )
    return output_directory / "verdicts.json"


def load_reviews(output_directory):
    """Return the (verdict, note) pairs, in order of their last change."""
    with database.open_database(output_directory) as db:
        return [(verdict.verdict, verdict.note) for verdict in load_verdicts(db)]


def merge_to_verdict(*entries):
    (verdict,) = Verdicts.from_entries(entries).all_verdicts
    return verdict

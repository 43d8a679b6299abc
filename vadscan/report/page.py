"""HTML page rendering. Styles and scripts are inlined, so that replacing one file updates the whole page."""

import base64
import functools
import hashlib
from dataclasses import dataclass
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from vadscan.core.incident import Incident
from vadscan.core.video import VideosById
from vadscan.report.clips import MediaStore
from vadscan.report.verdict_file import FORMAT_VERSION
from vadscan.report.verdict_io import serialize_verdict_target, write_page
from vadscan.storage import database
from vadscan.storage.media_files import SavedClip
from vadscan.storage.videos import load_videos
from vadscan.utils import formatting
from vadscan.utils.files import write_text
from vadscan.workers.pool import Workers

SCRIPTS = (
    *("utils", "url_state", "coverage", "outbox", "verdict_store", "player", "cards", "notes", "verdict_controls"),
    *("timeline", "server_actions", "visits", "zone_editor"),
)
STARTUP_SCRIPT = "verdictStore.start();\nurlState.notifySubscribers();"
CURVE_HEIGHT = 30  # of the score curve, in SVG units
MIN_CURVE_Z_SCORE = -1.0  # the z-score at the bottom of the curve
MIN_CURVE_TOP_Z_SCORE = 4.0  # the z-score at the top, unless the curve's maximum is higher
TEMPLATES = resources.files("vadscan_templates")


@dataclass(frozen=True)
class Card:
    incident: Incident
    verdict_target: dict[str, Any]  # identifies the footage in a verdict on this card
    clip_or_error: SavedClip | str
    ended_at: str | None = None

    @property
    def clip(self) -> SavedClip | None:
        return self.clip_or_error if isinstance(self.clip_or_error, SavedClip) else None

    @property
    def peak_reference(self) -> str:
        """The peak as FILE@OFFSET, which `search --like` and `export` accept."""
        return f"{self.incident.peak_path}@{formatting.format_offset(self.incident.peak_s)}"

    @property
    def clip_interval_s(self) -> tuple[float, float]:
        """The interval that the clip covers, in seconds relative to the peak."""
        curve = self.incident.score_curve
        start_s = max(curve[0][0], -self.clip.peak_at_s) if self.clip else curve[0][0]
        return start_s, max(curve[-1][0], start_s + 1)

    @property
    def curve_points(self) -> str:
        """The score curve as SVG points, with x from 0 to 100 over `clip_interval_s`."""
        times_s, z_scores = np.array(self.incident.score_curve).T
        y_values = np.interp(
            z_scores, [MIN_CURVE_Z_SCORE, max(MIN_CURVE_TOP_Z_SCORE, z_scores.max())], [CURVE_HEIGHT, 2]
        )
        start_s, end_s = self.clip_interval_s
        x_values = 100 * (times_s - start_s) / (end_s - start_s)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in np.column_stack([x_values, y_values]))

    def to_page_data(self) -> dict[str, Any]:
        """Return the card's data for the page's scripts."""
        incident = self.incident
        return {
            "rank": incident.rank,
            "id": incident.id or str(incident.rank),
            "peakReference": self.peak_reference,
            "camera": incident.camera,
            "grade": incident.grade,
            "time": incident.started_at,
            "endTime": self.ended_at,
            "filePosition": [incident.path, incident.start_s],
            "group": incident.similar_incident_rank or incident.rank,
            "clipInterval": self.clip_interval_s if incident.score_curve else None,
            "peakAt": self.clip and self.clip.peak_at_s,
            "entry": self.verdict_target
            | {name: getattr(incident, name) for name in ("kind", "description", "grade", "score")}
            | {"cause": incident.trigger},
        }


def build_cards(
    videos: VideosById, incidents: list[Incident], media_store: MediaStore, workers: Workers, show_progress: bool
) -> list[Card]:
    return [
        Card(
            incident,
            serialize_verdict_target(videos, incident.peak_video_id, incident.peak_s, incident.segments),
            clip,
            get_end_time(videos, incident),
        )
        for incident, clip in zip(incidents, media_store.ensure_clips(incidents, workers, show_progress), strict=True)
    ]


def get_end_time(videos: VideosById, incident: Incident) -> str | None:
    segment = incident.segments[-1]
    clock = (video := videos.get(segment.video_id)) and video.clock
    return clock.format_iso(segment.end_s, "milliseconds", is_end=True) if clock else None


@functools.cache
def create_template_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: TEMPLATES.joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else formatting.escape_control_characters(value),
    )
    environment.filters |= {
        "offset": formatting.format_offset,
        "pluralize": formatting.pluralize,
        "duration": formatting.format_duration,
        "day_and_time": formatting.format_day_and_time,
    }
    return environment


def render_page(target: Path, cards: list[Card], media_directory: str, *, data: dict[str, Any], **context: Any) -> None:
    script = "\n".join([*(TEMPLATES.joinpath(f"{name}.js").read_text("utf-8") for name in SCRIPTS), STARTUP_SCRIPT])
    html = (
        create_template_environment()
        .get_template("report.html")
        .render(
            cards=cards,
            media_directory=media_directory,
            data={"format": FORMAT_VERSION, "timeline": None}
            | data
            | {"cards": [card.to_page_data() for card in cards]},
            style=Markup(TEMPLATES.joinpath("report.css").read_text("utf-8")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            created_at=datetime.now().astimezone().isoformat(),
            **context,
        )
    )
    if "archive" not in data:  # A page of search results has no verdicts.
        write_text(target, html)
        return
    with database.open_database(target.parent) as db:
        write_page(db, load_videos(db), target, html)

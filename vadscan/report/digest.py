"""The short form of a report, as an email or as JSON."""

from contextlib import suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.core.incident import Incident
from vadscan.core.video import VideoSegment
from vadscan.events.schedules import OUTSIDE_OPENING_HOURS, QUIET_HOURS
from vadscan.media.checksums import check_unchanged
from vadscan.media.remuxer import encode_jpeg, read_image
from vadscan.report.claims import describe_visits, format_headline, list_caveats
from vadscan.report.clips import POSTER_HEIGHT_PX
from vadscan.report.page import create_template_environment
from vadscan.report.summary import Failure, Summary
from vadscan.storage.visits import load_visits
from vadscan.utils.errors import UnreadableVideoError
from vadscan.utils.formatting import escape_control_characters
from vadscan.utils.output_layout import REPORT_FILE
from vadscan.vision.crops import draw_box

MAX_SECTION_INCIDENT_COUNT = 6  # incidents listed in each section


@dataclass
class Digest:
    subject: str
    scope: str
    who_came: str
    stood_out: list[Incident]
    outside_hours: list[Incident]
    silent_cameras: list[dict[str, Any]]
    caveats: list[str]
    report: str
    thumbnails: dict[str, bytes] = field(repr=False)  # JPEG images by incident id

    def to_json(self) -> dict[str, Any]:
        incident_lists = {
            name: [incident.to_summary_dict() for incident in getattr(self, name)]
            for name in ("stood_out", "outside_hours")
        }
        return {name: value for name, value in vars(self).items() if name != "thumbnails"} | incident_lists

    def _render_template(self, name: str) -> str:
        sections = [("Outside the usual hours", self.outside_hours), ("What stood out", self.stood_out)]
        return (
            create_template_environment()
            .get_template(name)
            .render(digest=self, sections=sections, max_count=MAX_SECTION_INCIDENT_COUNT)
        )

    @property
    def text(self) -> str:
        return self._render_template("digest.txt")

    def mail(self) -> EmailMessage:
        """Return the digest as an email without sender or recipient."""
        message = EmailMessage()
        message["Subject"] = self.subject
        message["Date"] = formatdate(localtime=True)
        message["X-Unsent"] = "1"
        message.set_content(self.text)
        message.add_alternative(self._render_template("digest.html"), subtype="html")
        html_part = message.get_body(("html",))
        assert isinstance(html_part, EmailMessage)
        for incident_id, image in self.thumbnails.items():
            html_part.add_related(
                image,
                "image",
                "jpeg",
                cid=f"<{incident_id}@vadscan>",
                filename=f"{incident_id}.jpg",
                disposition="inline",
            )
        return message


def build_digest(db: Database, catalog: Catalog, summary: Summary) -> Digest:
    outside_hours = [
        incident for incident in summary.standing_out if incident.trigger in (OUTSIDE_OPENING_HOURS, QUIET_HOURS)
    ]
    other_incidents = [
        incident for incident in summary.standing_out if incident.trigger not in (OUTSIDE_OPENING_HOURS, QUIET_HOURS)
    ]
    offline_cameras = [
        {"camera": camera.camera, "since": camera.silent_since} for camera in summary.cameras if camera.silent_since
    ]
    listed_incidents = (*outside_hours[:MAX_SECTION_INCIDENT_COUNT], *other_incidents[:MAX_SECTION_INCIDENT_COUNT])
    images = {
        incident.id: image for incident in listed_incidents if (image := _load_incident_image(db, catalog, incident))
    }
    return Digest(
        subject=_format_subject(summary.archive.name, format_headline(summary)),
        scope=summary.scope,
        who_came=describe_visits(summary),
        stood_out=other_incidents,
        outside_hours=outside_hours,
        silent_cameras=offline_cameras,
        caveats=list_caveats(summary),
        report=str(summary.report),
        thumbnails=images,
    )


def build_failure_digest(output_directory: Path, failures: list[Failure]) -> Digest:
    """Build a digest of `failures` alone, for an output directory whose results cannot be read."""
    output_directory = output_directory.resolve()
    return Digest(
        subject=_format_subject(output_directory.name, f"{failures[0].title}; the footage was not checked"),
        scope="",
        who_came="Who came is not known.",
        stood_out=[],
        outside_hours=[],
        silent_cameras=[],
        caveats=list(map(str, failures)),
        report=str(output_directory / REPORT_FILE),
        thumbnails={},
    )


def _format_subject(name: str, headline: str) -> str:
    return escape_control_characters(f"{name}: {headline}").replace("\u2028", " ").replace("\u2029", " ")


def _load_incident_image(db: Database, catalog: Catalog, incident: Incident) -> bytes:
    """Return a JPEG of the peak frame or, if the footage is unreadable, the visit's thumbnail (empty if none)."""
    segment = catalog.get_file_segment(VideoSegment(incident.peak_video_id, incident.peak_s, incident.peak_s + 1))
    with suppress(UnreadableVideoError):
        check_unchanged(segment.path, segment.content)
        return encode_jpeg(draw_box(read_image(segment, POSTER_HEIGHT_PX), incident.box), 75)
    visits = load_visits(db, catalog.videos, [incident.visit_id or 0], with_thumbnails=True)
    return next((visit.picture for visit in visits), b"")

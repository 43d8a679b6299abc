"""Assemble report.html and its media from a summary."""

from collections import Counter
from pathlib import Path

from vadscan.config.options import ReportOptions
from vadscan.core.clock import TimeZone
from vadscan.core.incident import Incident
from vadscan.core.scope import Scope
from vadscan.core.verdict import CONFIRMED, DISMISSED
from vadscan.core.visit import OBJECT_EVENT_KINDS, VISIT_KINDS
from vadscan.prompts.prompt_set import NORMAL_KIND
from vadscan.report.claims import describe_visits, format_headline, list_caveats
from vadscan.report.clips import MediaStore
from vadscan.report.page import build_cards, get_end_time, render_page
from vadscan.report.page_coverage import build_page_coverage
from vadscan.report.summary import Summary
from vadscan.report.thumbnails import build_visit_gallery
from vadscan.report.timeline_data import build_timeline_data
from vadscan.report.verdict_io import serialize_stored_verdicts, write_verdict_backup
from vadscan.scoring.peaks import FAINT
from vadscan.storage import metadata, results
from vadscan.storage.ranking_state import update_ranking_state
from vadscan.utils import formatting
from vadscan.utils.output_layout import MEDIA_DIRECTORY
from vadscan.workers.pool import Workers
from vadscan.workspace import Workspace

MAX_LEARNED_PROMPT_COUNT = 6  # in each of the page's lists of learned and dismissed prompts


def select_incidents(incidents: list[Incident], top: int) -> list[Incident]:
    """Return the `top` best incidents, plus all confirmed ones.

    Each camera has a quota, so that none fills the page while others have incidents to show.
    """
    cameras = {incident.camera for incident in incidents}
    camera_quota, counts_by_camera = max(1, top // min(4, len(cameras) or 1)), Counter[str]()

    def compute_sort_key(incident: Incident) -> tuple[bool, bool, int]:
        counts_by_camera[incident.camera] += 1
        return incident.grade == FAINT, counts_by_camera[incident.camera] > camera_quota, incident.rank

    selected_ranks = {incident.rank for incident in sorted(incidents, key=compute_sort_key)[:top]}
    return [incident for incident in incidents if incident.rank in selected_ranks or incident.verdict == CONFIRMED]


def write_report(
    workspace: Workspace, summary: Summary, scope: Scope, workers: Workers, options: ReportOptions
) -> None:
    db, catalog, output_directory = workspace.db, workspace.catalog, workspace.output_directory
    timezone = workspace.settings.resolved_timezone
    cameras = [camera.camera for camera in summary.cameras]
    media_store = MediaStore(db, catalog, output_directory, MEDIA_DIRECTORY)
    cards = build_cards(
        catalog.videos, select_incidents(summary.incidents, options.top), media_store, workers, options.progress
    )
    write_verdict_backup(db, catalog.videos, output_directory)
    biases = results.load_mean_biases(db, cameras)
    verdicts = serialize_stored_verdicts(db, catalog.videos, scope)
    ranks = {card.incident.rank for card in cards}
    gallery = build_visit_gallery(db, catalog.videos, timezone, scope, cameras, media_store)
    render_page(
        summary.report,
        cards,
        MEDIA_DIRECTORY,
        data={
            "archive": metadata.ARCHIVE_ID.load(db),
            "verdicts": verdicts,
            "cameras": cameras,
            "timeline": build_timeline_data(db, catalog, timezone, summary, scope, [card.incident for card in cards]),
            "beyondTop": [
                [incident.camera, incident.started_at, get_end_time(catalog.videos, incident)]
                for incident in summary.standing_out
                if incident.rank not in ranks
            ],
            "coverage": build_page_coverage(summary, timezone),
            "headlines": [formatting.escape_control_characters(format_headline(summary, count)) for count in range(3)],
            "visits": gallery,
        },
        title=summary.archive.name,
        summary=summary,
        headline=format_headline(summary),
        visit_summary=describe_visits(summary),
        caveats=list_caveats(summary),
        period=_format_period(summary),
        timezone_name=_describe_timezone(timezone),
        rule_kinds=(*VISIT_KINDS, *OBJECT_EVENT_KINDS),
        typical_prompts=[text for text, kind, _ in biases if kind == NORMAL_KIND][:MAX_LEARNED_PROMPT_COUNT],
        confusable_prompts=[text for text, kind, bias in biases if kind != NORMAL_KIND and bias < 0][
            :MAX_LEARNED_PROMPT_COUNT
        ],
        dismissed=Counter(
            verdict["description"] for verdict in verdicts if verdict["verdict"] == DISMISSED
        ).most_common(MAX_LEARNED_PROMPT_COUNT),
    )
    shown_names = {
        *(card.clip.name for card in cards if card.clip),
        *(Path(name).stem for name, _ in gallery["sheets"]),
    }
    # A scoped report must not delete the clips of the complete report.
    media_store.remove_unused(
        shown_names, None if summary.scope else set(map(media_store.get_clip_name, summary.incidents))
    )
    update_ranking_state(db, is_reported=True, top=options.top)


def _format_period(summary: Summary) -> str:
    days = sorted({iso_time[:10] for camera in summary.cameras for iso_time in (camera.first, camera.last) if iso_time})
    return " to ".join(
        formatting.format_day_and_time(day).partition(",")[0] for day in dict.fromkeys(days[:1] + days[-1:])
    )


def _describe_timezone(timezone: TimeZone) -> str:
    return f"in {timezone.key.replace('_', ' ')}" if timezone else "local to the machine that wrote this"

"""A ranked interval of footage to review."""

from dataclasses import dataclass, field
from typing import Any

from vadscan.core.geometry import Box
from vadscan.core.verdict import IncidentPeak, Verdict
from vadscan.core.video import VideoSegment

SUMMARY_FIELDS = (
    *("rank", "camera", "path", "start_s", "end_s", "started_at", "time_is_guess", "peak_path", "peak_s"),
    *("score", "grade", "kind", "reason", "signal", "verdict", "note", "id"),
)
# The key of each field of Incident in the stored JSON. Changing a value needs a migration.
STORED_KEYS = {
    "camera": "camera",
    "path": "path",
    "start_s": "start_s",
    "end_s": "end_s",
    "started_at": "started_at",
    "time_is_guess": "time_is_guess",
    "score": "score",
    "grade": "grade",
    "kind": "kind",
    "description": "description",
    "signal": "signal",
    "peak_video_id": "peak_video_id",
    "peak_path": "peak_path",
    "peak_s": "peak_s",
    "time_to_peak_s": "peak_after_s",
    "segments": "spans",
    "clip_segments": "clip",
    "box": "box",
    "score_curve": "curve",
    "rank": "rank",
    "id": "id",
    "trigger": "cause",
    "visit_id": "visit_id",
    "similar_incident_rank": "like_rank",
    "is_suppressed": "lowered",
    "verdict": "verdict",
    "note": "note",
}


@dataclass
class Incident:
    camera: str
    path: str  # the file in which the incident starts
    start_s: float
    end_s: float  # relative to the start of that file, even if the incident continues in the next
    started_at: str | None
    time_is_guess: bool
    score: float
    grade: str
    kind: str
    description: str
    signal: str
    peak_video_id: int
    peak_path: str
    peak_s: float
    time_to_peak_s: float  # from the incident's start to its peak
    segments: list[VideoSegment]
    clip_segments: list[VideoSegment]  # the whole incident, or the part around the peak if it is long
    box: Box | None = None
    score_curve: list[tuple[float, float]] = field(default_factory=list)  # (seconds from the peak, z-score)
    rank: int = 0
    id: str = ""  # stable across rankings and scopes
    trigger: str = ""  # the rule or event that caused it to be listed; empty if its score did
    visit_id: int | None = None
    similar_incident_rank: int | None = None  # the rank of a higher-ranked, visually similar incident
    is_suppressed: bool = False  # down-ranked because a similar incident was dismissed
    verdict: str | None = None
    note: str = ""

    @property
    def reason(self) -> str:
        return f"{self.kind}: {self.description}"

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def peak(self) -> IncidentPeak:
        return IncidentPeak(self.peak_video_id, self.peak_s, self.trigger)

    def apply_verdict(self, verdict: Verdict | None) -> None:
        self.verdict, self.note = (verdict.verdict, verdict.note) if verdict else (None, "")

    def to_summary_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SUMMARY_FIELDS}

    def to_json(self) -> dict[str, Any]:
        return {STORED_KEYS[name]: value for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Incident:
        incident = cls(**{name: stored[key] for name, key in STORED_KEYS.items() if key in stored})
        incident.segments, incident.clip_segments = (
            [VideoSegment(*segment) for segment in stored[name]] for name in ("spans", "clip")
        )
        return incident

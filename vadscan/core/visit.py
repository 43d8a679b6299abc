"""A visit: the presence of one tracked object, from arrival to departure."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vadscan.core import polygons
from vadscan.core.geometry import Box
from vadscan.core.tracks import MotionState
from vadscan.core.video import VideoSegment

PERSON, VEHICLE, CYCLIST, ANIMAL, OTHER = VISIT_KINDS = ("person", "vehicle", "cyclist", "animal", "other")
LEFT_OBJECT, REMOVED_OBJECT, PERSON_LYING = OBJECT_EVENT_KINDS = ("left object", "removed object", "person lying")
VISITOR_CLASSES = (PERSON, VEHICLE, CYCLIST)  # Only these kinds count as a visitor.
KIND_DESCRIPTIONS = {
    PERSON: "a person",
    VEHICLE: "a vehicle",
    CYCLIST: "a cyclist",
    ANIMAL: "an animal",
    OTHER: "something that moves",
    LEFT_OBJECT: "an object that seems to have been left",
    REMOVED_OBJECT: "an object that seems to have been taken",
    PERSON_LYING: "a person who seems to be lying down",
}
KIND_PLURALS = {
    PERSON: "people",
    VEHICLE: "vehicles",
    CYCLIST: "cyclists",
    ANIMAL: "animals",
    OTHER: "something unnamed",
}
KIND_ALIASES = {"people": PERSON, "car": VEHICLE, "bicycle": CYCLIST, "bike": CYCLIST, "lying": PERSON_LYING}
KIND_ALIASES |= {
    "left": LEFT_OBJECT,
    "removed": REMOVED_OBJECT,
    "lying person": PERSON_LYING,
    "people lying": PERSON_LYING,
}
SUMMARY_FIELDS = (
    *("id", "camera", "path", "start_s", "end_s", "started_at", "time_is_guess", "what", "label"),
    *("best_path", "best_s", "box", "stops", "route"),
)
VISIT_ID_PREFIX = "V"  # distinguishes a visit id from a rank
MIN_STOP_S = 3.0  # minimum duration of a stop
STOP_RADIUS_FRACTION = 0.04  # maximum displacement along each axis during a stop, relative to the frame size
MAX_ROUTE_POINTS = 40  # Visit.route is subsampled to this many points.


def parse_visit_kind(text: str, allowed_kinds: tuple[str, ...]) -> str:
    normalized = " ".join(text.lower().replace("_", " ").replace("-", " ").split())
    for candidate in (normalized, normalized.removesuffix("s")):
        if (kind := KIND_ALIASES.get(candidate, candidate)) in allowed_kinds:
            return kind
    raise ValueError(f"{text!r} is not one of: {', '.join(allowed_kinds)}")


class Stop(NamedTuple):
    after_s: float  # from the visit's start
    for_s: float
    x: float
    y: float


@dataclass
class Visit:
    """A visit, or an event of OBJECT_EVENT_KINDS, which is stored the same way but is not in the `visits` view."""

    kind: str
    label: str | None  # the detector's class name
    segments: list[VideoSegment]
    # TRACK_POINT_DTYPE, with offsets from the visit's start. The points may continue after a recording gap.
    points: np.ndarray
    best_video_id: int
    best_s: float
    time_to_best_s: float
    box: Box
    quantized_embeddings: np.ndarray  # the best crop's embedding first
    picture: bytes = field(default=b"", repr=False)
    id: int = 0
    camera: str = ""
    path: str = ""
    best_path: str = ""
    start_timestamp: float | None = None
    started_at: str | None = None
    time_is_guess: bool = False

    @property
    def what(self) -> str:
        """The public name of `kind`, as in the `visits` view, the JSON output and the option --what."""
        return self.kind

    @property
    def start_s(self) -> float:
        return self.segments[0].start_s

    @property
    def footage_s(self) -> float:
        """The duration up to the first recording gap."""
        return sum(segment.length_s for segment in self.segments)

    @property
    def end_s(self) -> float:
        """The end, relative to the start of the visit's first file."""
        return round(self.start_s + self.footage_s, 3)

    @property
    def duration_s(self) -> float:
        return max(self.footage_s, float(self.points["offset_s"][-1]))

    @property
    def anchor_points(self) -> np.ndarray:
        return polygons.compute_anchor_points(self.points["box"])

    @property
    def route(self) -> list[list[float]]:
        """Up to MAX_ROUTE_POINTS rows of [seconds from the start, x, y]."""
        indexes = np.unique(np.linspace(0, len(self.points) - 1, MAX_ROUTE_POINTS).astype(int))
        return np.column_stack([self.points["offset_s"].round(1), self.anchor_points.round(3)])[indexes].tolist()

    @property
    def stops(self) -> list[Stop]:
        times_s = self.points["offset_s"].tolist()
        anchor_points = self.anchor_points.tolist()
        stops = []
        start_index = 0
        for index in range(1, len(anchor_points) + 1):
            if (
                index == len(anchor_points)
                or max(abs(a - b) for a, b in zip(anchor_points[index], anchor_points[start_index], strict=True))
                > STOP_RADIUS_FRACTION
            ):
                if (duration_s := times_s[index - 1] - times_s[start_index]) >= MIN_STOP_S:
                    stops.append(
                        Stop(
                            round(times_s[start_index], 1),
                            round(duration_s, 1),
                            *np.median(anchor_points[start_index:index], axis=0).round(3).tolist(),
                        )
                    )
                start_index = index
        return stops

    def get_unparked_indexes(self) -> np.ndarray:
        """Return the indexes of `points`, excluding those at which a vehicle is parked."""
        return np.flatnonzero((self.points["state"] < MotionState.STATIONARY) | (self.kind != VEHICLE))

    def get_nearest_box(self, elapsed_s: float) -> Box:
        left, top, right, bottom = self.points["box"][np.abs(self.points["offset_s"] - elapsed_s).argmin()].tolist()
        return left, top, right, bottom

    def interpolate_boxes(self, elapsed_times_s: np.ndarray) -> np.ndarray:
        """Return (N, 4) boxes, linearly interpolated at `elapsed_times_s` from the visit's start."""
        times_s = self.points["offset_s"]
        return np.column_stack(
            [np.interp(elapsed_times_s, times_s, edge.astype(float)) for edge in self.points["box"].T]
        )

    def to_summary_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SUMMARY_FIELDS} | {
            "stops": [stop._asdict() for stop in self.stops]
        }

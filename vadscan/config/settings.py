"""The schema and loader of settings.toml."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal, NoReturn
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from vadscan.core.clock import TimeZone, get_system_timezone
from vadscan.core.polygons import Polygon
from vadscan.core.timestamps import parse_utc_offset
from vadscan.core.video import VideoRecord
from vadscan.core.visit import OBJECT_EVENT_KINDS, VISIT_KINDS, parse_visit_kind
from vadscan.core.weekly_schedule import ALL_DAY, WeeklySchedule
from vadscan.utils.files import UserFileModel, read_toml
from vadscan.utils.formatting import normalize_name, parse_duration

SETTINGS_FILE = "settings.toml"
MAX_POLYGON_POINTS = 200  # vertices in one zone
MAX_RULES = 500  # rules in one settings file
TIME_GROUPS = {"year", "month", "day", "hour", "minute", "second", "epoch", "epoch_ms", "utc_offset"}


@cache
def _load_timezone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _parse_timezone_name(name: str) -> str:
    if timezone_name := _load_timezone_names().get(name.lower().replace(" ", "_")):
        return timezone_name
    if not re.match(r"(?i)(utc|gmt)? ?[-+]", name):
        raise ValueError(f"unknown time zone {name!r}; names look like Europe/Paris, UTC or UTC+2")
    hours = parse_utc_offset(name).utcoffset(None).total_seconds() / 3600
    if hours % 1:
        raise ValueError(f"the UTC offset {name!r} is not in whole hours; write a name such as Asia/Kolkata")
    return f"Etc/GMT{-int(hours):+}"  # Etc/GMT names have the opposite sign.


def _parse_signed_duration(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = str(value).strip()
    return -parse_duration(text[1:]) if text.startswith(("-", "\u2212")) else parse_duration(text.removeprefix("+"))


def _parse_polygon(value: object) -> Polygon:
    """Parse a list of [x, y] points, or a box given as [left, top, right, bottom]."""
    try:
        points = np.array(value, float)
    except TypeError, ValueError:
        points = np.zeros(0)
    if points.shape == (4,):
        if not (0 <= points[0] < points[2] <= 1 and 0 <= points[1] < points[3] <= 1):
            raise ValueError("a zone is [left, top, right, bottom], each from 0 to 1")
        points = points[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    if points.ndim != 2 or points.shape[1] != 2 or not 2 <= len(points) <= MAX_POLYGON_POINTS:
        raise ValueError(
            f"a zone is a list of 3 to {MAX_POLYGON_POINTS} points like [0.1, 0.5]; two points make a line"
        )
    if not ((points >= 0) & (points <= 1)).all():
        raise ValueError("points run from 0 to 1, not in pixels or percent; vadscan zones draws a grid")
    if np.linalg.matrix_rank(points - points[0], tol=1e-6) < min(2, len(points) - 1):
        raise ValueError("its points coincide or lie on one straight line; a line takes just its two ends")
    return tuple((x, y) for x, y in points.tolist())


def _require_area(polygon: Polygon) -> Polygon:
    if len(polygon) == 2:
        raise ValueError("two points are a line; an area needs three or more")
    return polygon


def _parse_strings(value: object) -> tuple[str, ...]:
    return tuple(str(item).strip() for item in (value if isinstance(value, list | tuple) else [value]))


def _parse_schedule(value: object) -> WeeklySchedule:
    return WeeklySchedule.from_text("; ".join(_parse_strings(value)))


def _parse_kinds(value: object) -> tuple[str, ...]:
    return tuple(
        parse_visit_kind(kind, (*VISIT_KINDS, *OBJECT_EVENT_KINDS))
        for text in _parse_strings(value)
        for kind in re.split(r",| or ", text)
    )


PolygonField = Annotated[Polygon, PlainValidator(_parse_polygon)]
NamesField = Annotated[tuple[str, ...], PlainValidator(_parse_strings)]
ScheduleField = Annotated[WeeklySchedule, PlainValidator(_parse_schedule)]
TimeZoneNameField = Annotated[str, AfterValidator(_parse_timezone_name)]
SecondsField = Annotated[float, BeforeValidator(_parse_signed_duration)]
LOWERCASE_VALIDATOR = BeforeValidator(lambda item: str(item).strip().lower())


class PathPattern(UserFileModel):
    """A pattern for the file paths of one kind of recorder."""

    name: str = "settings"
    pattern: re.Pattern[str]
    clock: Annotated[Literal["local", "utc"], LOWERCASE_VALIDATOR] = "local"
    holds: Annotated[Literal["start", "end"], LOWERCASE_VALIDATOR] = "start"

    @field_validator("pattern")
    @classmethod
    def _check_groups(cls, pattern: re.Pattern[str]) -> re.Pattern[str]:
        if unknown_groups := set(pattern.groupindex) - TIME_GROUPS - {"camera"}:
            raise ValueError(f"unknown group {min(unknown_groups)!r}; use camera or {', '.join(sorted(TIME_GROUPS))}")
        groups = pattern.groupindex.keys()
        for group, larger_group in (("minute", "hour"), ("second", "minute")):
            if groups >= {"year", "month", "day", group} and larger_group not in groups:
                raise ValueError(f"the group {group!r} needs the group {larger_group!r}")
        return pattern


class CameraSettings(UserFileModel):
    name: str | None = Field(default=None, min_length=1)
    timezone: TimeZoneNameField | None = None
    clock_offset_s: SecondsField = Field(default=0.0, ge=-4e9, le=4e9)
    ignore: tuple[Annotated[PolygonField, AfterValidator(_require_area)], ...] = ()
    zones: dict[str, PolygonField] = Field(default_factory=dict)
    only: NamesField = ()
    open: ScheduleField | None = None

    def get_zone(self, name: str) -> Polygon | None:
        return next(
            (polygon for zone_name, polygon in self.zones.items() if normalize_name(zone_name) == normalize_name(name)),
            None,
        )

    @field_validator("only")
    @classmethod
    def _check_only_zones(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        camera = cls.model_construct(zones=info.data.get("zones", {}))
        for name in names:
            _require_area(camera.get_zone(name) or _raise_unknown_zone(name, [camera]))
        return names


def _raise_unknown_zone(name: str, cameras: list[CameraSettings]) -> NoReturn:
    names = sorted({name for camera in cameras for name in camera.zones})
    hint = f"there are: {', '.join(names)}" if names else "list its points under [cameras.NAME.zones]"
    raise ValueError(f"no zone is called {name!r}; {hint}")


class Rule(UserFileModel):
    name: str = Field(min_length=1, max_length=200)
    camera: NamesField = ()
    what: Annotated[tuple[str, ...], PlainValidator(_parse_kinds)] = VISIT_KINDS
    zone: str | None = None
    crosses: str | None = None
    days: ScheduleField | None = None
    hours: ScheduleField | None = None
    longer_than: Annotated[float, PlainValidator(parse_duration)] = 0.0

    @field_validator("hours")
    @classmethod
    def _check_against_days(cls, hours: WeeklySchedule | None, info: ValidationInfo) -> WeeklySchedule | None:
        if hours and (days := info.data.get("days")):
            if any(day_hours != ALL_DAY for _, day_hours in days.ranges):
                raise ValueError("days holds hours too; give the hours in only one of the two keys")
            if not any(first & second for first, _ in days.ranges for second, _ in hours.ranges):
                raise ValueError("it names none of the days in days, so the rule could never apply")
        return hours

    @cached_property
    def schedule(self) -> WeeklySchedule | None:
        if not (self.days and self.hours):
            return self.days or self.hours
        return WeeklySchedule(
            tuple((days & hours_days, hours) for days, _ in self.days.ranges for hours_days, hours in self.hours.ranges)
        )

    def applies_to_camera(self, *names: str | None) -> bool:
        return not self.camera or not set(map(normalize_name, self.camera)).isdisjoint(
            map(normalize_name, filter(None, names))
        )


class NoveltySettings(UserFileModel):
    window_s: SecondsField = Field(default=2.0, gt=0, le=120)
    pooling: Annotated[Literal["mean", "max"], LOWERCASE_VALIDATOR] = "max"
    neighbours: int = Field(default=2, ge=1, le=50)


class Settings(UserFileModel):
    timezone: TimeZoneNameField | None = None
    layouts: tuple[PathPattern, ...] = ()
    cameras: dict[str, CameraSettings] = Field(default_factory=dict)
    novelty: NoveltySettings = NoveltySettings()
    open: ScheduleField | None = None
    rules: tuple[Rule, ...] = Field(default=(), max_length=MAX_RULES)

    @model_validator(mode="after")
    def _check_rule_zones(self) -> Settings:
        for rule_number, rule in enumerate(self.rules, 1):
            cameras = [
                camera for name, camera in self.cameras.items() if rule.applies_to_camera(name.strip(), camera.name)
            ]
            for key, name in (("zone", rule.zone), ("crosses", rule.crosses)):
                try:
                    zones = [zone for camera in cameras if name and (zone := camera.get_zone(name))]
                    if name and rule.camera and not cameras:
                        raise ValueError(f"no zone is called {name!r}: [cameras] has no {' or '.join(rule.camera)!r}")
                    if name and not zones:
                        _raise_unknown_zone(name, cameras)
                    if key == "zone" and any(len(zone) == 2 for zone in zones):
                        raise ValueError(f'{name!r} is a line, so write crosses = "{name}"')
                except ValueError as error:
                    raise ValueError(f"rules.{rule_number}.{key}: {error}") from None
        return self

    @cached_property
    def resolved_timezone(self) -> TimeZone:
        return ZoneInfo(self.timezone) if self.timezone else get_system_timezone()

    @cached_property
    def _cameras_by_name(self) -> dict[str, CameraSettings]:
        return {normalize_name(name): camera for name, camera in self.cameras.items()}

    def get_camera_settings(self, video: VideoRecord) -> CameraSettings:
        """Return the settings for the inferred camera of `video`, else for one of its aliases, else the defaults."""
        return self.find_camera_settings(video.assignment.inferred_camera, *video.assignment.camera_aliases)

    def find_camera_settings(self, *camera_names: str) -> CameraSettings:
        """Return the settings for the first of `camera_names` that has any, else the defaults."""
        names = map(normalize_name, camera_names)
        return next(
            (self._cameras_by_name[name] for name in names if name in self._cameras_by_name), DEFAULT_CAMERA_SETTINGS
        )


DEFAULT_CAMERA_SETTINGS = CameraSettings()


def load_settings(output_directory: Path) -> Settings:
    path = output_directory / SETTINGS_FILE
    return read_toml(path, Settings) if path.exists() else Settings()

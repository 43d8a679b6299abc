"""Options of the public functions. Each has a command-line option of the same name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vadscan.config.methods import METHOD_NAMES
from vadscan.utils.errors import UsageError
from vadscan.utils.formatting import format_duration, parse_decimal, parse_duration
from vadscan.utils.output_layout import DEFAULT_OUTPUT_DIRECTORY

if TYPE_CHECKING:
    from vadscan.core.clock import TimeZone
    from vadscan.core.scope import Scope


DEVICES = ("auto", "cpu", "cuda", "mps")
MAX_TOP = 2000  # upper limit of --top, in incidents
MAX_JOBS = 512  # upper limit of --jobs, in worker processes
LLM_TIMEOUT_S = 300.0  # default timeout of an LLM request
# The options that an output directory persists between scans, with their defaults.
PERSISTED_OPTIONS: dict[str, Any] = {
    "normal": None,
    "model": None,
    "detector": None,
    "samples_per_second": 2.0,
    "shortest_event": None,
    "exhaustive": False,
    "sound": True,
}
RESET_VALUES = ("none", "default")


def is_reset(value: object) -> bool:
    """Return whether `value` resets a persisted option. A Path never does, and neither does "./default"."""
    return isinstance(value, str) and value.strip().lower() in RESET_VALUES


def _check_range(name: str, value: float | None, minimum: float, maximum: float) -> None:
    if value is not None and not minimum <= value <= maximum:
        raise UsageError(f"--{name} must be from {minimum} to {maximum}, not {value}")


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise UsageError(f"--{name} must be one of {', '.join(choices)}, not {value!r}")


def parse_duration_option(name: str, value: str | float, min_s: float, max_s: float) -> float:
    try:
        duration_s = parse_duration(value)
    except ValueError as error:
        raise UsageError(f"--{name}: {error}") from None
    if not min_s <= duration_s <= max_s:
        raise UsageError(f"--{name} must be from {format_duration(min_s)} to {format_duration(max_s)}, not {value}")
    return duration_s


def _check_not_blank(option: str, value: object) -> None:
    if isinstance(value, str) and not value.strip():
        raise UsageError(f'--{option} is empty: give a value, or "default" to reset it')


def _parse_persisted_option(name: str, value: Any) -> Any:
    option = name.replace("_", "-")
    _check_not_blank(option, value)
    if value is None or is_reset(value):
        return value
    match name:
        case "samples_per_second":
            try:
                value = parse_decimal(value) if isinstance(value, str) else value
            except ValueError as error:
                raise UsageError(f"--{option}: {error}") from None
            _check_range(option, value, 0.2, 30)
        case "shortest_event":
            value = value if isinstance(value, int | float) else parse_duration_option(option, value, 0, math.inf)
            _check_range(option, value, 0.1, 60)
        case "exhaustive" | "sound" if value not in (True, False):
            raise UsageError(f'{name} must be True, False or "default", not {value!r}')
        case "model" if isinstance(value, Path):
            value = str(value.absolute())
    return value


@dataclass(frozen=True, kw_only=True)
class ScopeOptions:
    out: Path | str = DEFAULT_OUTPUT_DIRECTORY
    cameras: Sequence[str] = ()
    since: str | date | None = None
    until: str | date | None = None
    hours: str | None = None

    @property
    def output_directory(self) -> Path:
        return Path(self.out)

    def parse_scope(self, timezone: TimeZone) -> Scope:
        # Imported lazily, so that --help, which imports this module, does not load NumPy.
        from vadscan.core.scope import Scope

        return Scope.from_options(timezone, self.cameras, self.since, self.until, self.hours)


@dataclass(frozen=True, kw_only=True)
class ReportOptions(ScopeOptions):
    method: str | None = None
    location: str | None = None
    prompts: Path | str | None = None
    top: int = 100
    jobs: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        _check_choice("method", None if is_reset(self.method) else self.method, METHOD_NAMES)
        _check_not_blank("location", self.location)
        _check_not_blank("prompts", self.prompts)
        _check_range("top", self.top, 0, MAX_TOP)
        _check_range("jobs", self.jobs, 1, MAX_JOBS)


@dataclass(frozen=True, kw_only=True)
class ScanOptions(ReportOptions):
    normal: Path | str | None = None
    model: str | None = None
    detector: Path | str | None = None
    samples_per_second: float | str | None = None
    shortest_event: float | str | None = None
    exhaustive: bool | str | None = None
    sound: bool | str | None = None
    device: str = "auto"
    cluster: str | None = None
    same_archive: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("device", self.device, DEVICES)
        for name in PERSISTED_OPTIONS:
            object.__setattr__(self, name, _parse_persisted_option(name, getattr(self, name)))

    def merge_with_previous(self, previous: dict[str, Any]) -> ScanOptions:
        """Return a copy in which unset persisted options take their `previous` values and resets are applied."""
        requested = {name: value for name in PERSISTED_OPTIONS if (value := getattr(self, name)) is not None}
        if not is_reset(requested.get("shortest_event", "default")):
            requested.setdefault("exhaustive", False)
        values: dict[str, Any] = {
            name: PERSISTED_OPTIONS[name] if value is None or is_reset(value) else value
            for name, value in (PERSISTED_OPTIONS | previous | requested).items()
        }
        return replace(self, **values)

    def get_persisted_values(self) -> dict[str, Any]:
        """Return the options to persist. Paths are absolute, since the working directory may change between scans."""
        paths = {name: path for name in ("normal", "detector") if (path := getattr(self, name))}
        if self.model and (directory := Path(self.model.removeprefix("local-dir:"))).is_dir():
            paths["model"] = directory
        absolute_paths = {name: str(Path(path).resolve()) for name, path in paths.items()}
        return {name: getattr(self, name) for name in PERSISTED_OPTIONS} | absolute_paths


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ScopeOptions):
    top: int = 20
    report: bool = False

    def __post_init__(self) -> None:
        _check_range("top", self.top, 1, MAX_TOP)


@dataclass(frozen=True, kw_only=True)
class VisitOptions(ScopeOptions):
    what: str | Sequence[str] = ()
    zone: str | None = None


@dataclass(frozen=True, kw_only=True)
class ExportOptions(ScopeOptions):
    to: Path | str | None = None
    timestamp: bool = False
    blur: bool = False
    keep: str | Sequence[str] = ()  # content that a blurred export may retain


@dataclass(frozen=True, kw_only=True)
class ChangeOptions(ScopeOptions):
    box: str | Sequence[float] | None = None
    zone: str | None = None
    longer_than: str | float = "20s"


@dataclass(frozen=True, kw_only=True)
class RecapOptions(VisitOptions):
    to: Path | str | None = None
    length: str | float = "60s"


@dataclass(frozen=True, kw_only=True)
class DigestOptions(ScopeOptions):
    to: Path | str | None = None
    send: str | None = field(default=None, repr=False)

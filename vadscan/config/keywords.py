"""Keyword arguments of the public functions, for editors and type checkers.

Each class mirrors the one in `options.py` that holds the defaults and the validation. A test keeps them equal.
"""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TypedDict


class ScopeKeywords(TypedDict, total=False):
    out: Path | str
    cameras: Sequence[str]
    since: str | date | None
    until: str | date | None
    hours: str | None


class ReportKeywords(ScopeKeywords, total=False):
    method: str | None
    location: str | None
    prompts: Path | str | None
    top: int
    jobs: int | None
    progress: bool


class ScanKeywords(ReportKeywords, total=False):
    normal: Path | str | None
    model: str | None
    detector: Path | str | None
    samples_per_second: float | str | None
    shortest_event: float | str | None
    exhaustive: bool | str | None
    sound: bool | str | None
    device: str
    cluster: str | None
    same_archive: bool


class SearchKeywords(ScopeKeywords, total=False):
    top: int
    report: bool


class VisitKeywords(ScopeKeywords, total=False):
    what: str | Sequence[str]
    zone: str | None


class ExportKeywords(ScopeKeywords, total=False):
    to: Path | str | None
    timestamp: bool
    blur: bool
    keep: str | Sequence[str]


class ChangeKeywords(ScopeKeywords, total=False):
    box: str | Sequence[float] | None
    zone: str | None
    longer_than: str | float


class RecapKeywords(VisitKeywords, total=False):
    to: Path | str | None
    length: str | float


class DigestKeywords(ScopeKeywords, total=False):
    to: Path | str | None
    send: str | None

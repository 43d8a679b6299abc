"""The schema of verdict files and of the page's verdict requests."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, model_validator

FORMAT_VERSION = 2

type VerdictValue = Literal["confirmed", "dismissed"] | None


class PreviousState(BaseModel):
    verdict: VerdictValue = None
    note: str = ""


class FileItem(BaseModel):
    """An entry if it has `id`; a summary of `entries` if it has those; otherwise a format 1 verdict.

    Offsets are relative to the file that contains the peak, so `start_s` is negative if the incident starts in the
    previous file.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    path: str
    fingerprint: str
    video: int | None = None  # distinguishes identical copies after they have been renamed
    start_s: float
    peak_s: float
    end_s: float
    verdict: VerdictValue = None
    note: str | None = None
    decided: float
    kind: str = ""
    description: str = ""
    cause: str = ""
    grade: Literal["", "faint", "notable", "strong"] = ""
    score: float | None = None
    replaces: tuple[int, float] | None = None  # the video and peak of the subject
    changes: tuple[float, ...] = ()
    author: str = ""
    author_name: str = ""
    id: str = ""
    supersedes: tuple[tuple[str, float], ...] = ()
    entries: tuple[FileItem, ...] = ()
    was: PreviousState | None = None  # format 1 only, like `judged`
    judged: float = 0.0

    @model_validator(mode="after")
    def _check_values(self) -> FileItem:
        if not self.start_s <= self.peak_s <= self.end_s:
            raise ValueError(
                f"peak_s must lie between start_s and end_s ({self.start_s:g} to {self.end_s:g}), not {self.peak_s:g}"
            )
        if self.id and self.verdict and self.note is not None:
            raise ValueError("an entry with an id has either a verdict or a note, not both")
        return self


class VerdictFile(BaseModel):
    format: Literal[1, 2]
    archive: str
    verdicts: list[FileItem]
    card_peaks: dict[str, tuple[int, float, str]] = {}  # in a served page's request: each card's id and CardPeak

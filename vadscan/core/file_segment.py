"""An interval of a video file, with what is needed to open it and seek in it."""

from dataclasses import dataclass
from pathlib import Path

from vadscan.core.content_signature import ContentSignature, SeekPoint


@dataclass(frozen=True)
class FileSegment:
    path: Path
    start_s: float
    end_s: float
    seek_point: SeekPoint | None = None
    is_continuous: bool = False  # The file has no discontinuities, so seeking by its index is correct.
    content: ContentSignature | None = None  # the file's content at scan time

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def track_index(self) -> int:
        return self.content.track_index if self.content else 0

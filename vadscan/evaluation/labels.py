"""Label parsers: a CSV of intervals, UCF-Crime's annotation file, or ShanghaiTech's frame masks."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vadscan.utils.errors import VadscanError
from vadscan.utils.files import read_text
from vadscan.utils.formatting import parse_offset

MAX_LABEL_BYTES = 50_000_000
MAX_TITLE_ROWS = 20  # lines that may precede the CSV header
COLUMN_ALIASES = {
    "video": ("video", "path", "file", "filename"),
    "start": ("starts", "start"),
    "end": ("ends", "end"),
    "duration": ("durations", "duration"),
}
EMPTY_CELL_VALUES = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
UCF_LINE_PATTERN = re.compile(r"\s*(\S+)\s+\S+((?:\s+-?\d+\s+-?\d+)+)\s*")


@dataclass
class Label:
    """One video's abnormal intervals: in seconds, or in frames counted from 0."""

    intervals: list[tuple[float, float]] = field(default_factory=list)
    is_in_frames: bool = False
    length: float | None = None


def read_labels(path: Path) -> dict[str, Label]:
    if path.is_dir() or path.suffix.lower() == ".npy":
        labels = {
            mask_path.stem: _read_frame_mask(mask_path)
            for mask_path in (sorted(path.glob("*.npy")) if path.is_dir() else [path])
        }
    else:
        text = read_text(path, MAX_LABEL_BYTES)
        lines = [UCF_LINE_PATTERN.fullmatch(line) for line in text.splitlines() if line.strip()]
        labels = (
            {line[1]: _parse_ucf_frames(line[2]) for line in lines if line} if all(lines) else _parse_csv(path, text)
        )
    if not labels:
        raise VadscanError(f"{path} holds no labels")
    return labels


def _read_frame_mask(path: Path) -> Label:
    try:
        mask = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise VadscanError(f"{path} is not a NumPy array: {getattr(error, 'strerror', None) or error}") from None
    if mask.ndim != 1 or not len(mask):
        raise VadscanError(f"{path} is not one value per frame: use the frame masks, not the pixel masks")
    edges = np.flatnonzero(np.diff(mask != 0, prepend=False, append=False)).reshape(-1, 2)
    return Label([(start, stop) for start, stop in edges.tolist()], is_in_frames=True, length=len(mask))


def _parse_ucf_frames(numbers: str) -> Label:
    """Parse pairs of 1-based, inclusive frame numbers. A pair that starts with -1 is padding."""
    frames = [int(number) for number in numbers.split()]
    pairs = zip(frames[::2], frames[1::2], strict=True)
    return Label(
        [(max(0, first_frame - 1), last_frame) for first_frame, last_frame in pairs if first_frame >= 0],
        is_in_frames=True,
    )


def _parse_header(row: list[str]) -> dict[str, int] | None:
    """Return each column's index by canonical name, or None if `row` is not a header."""
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
    column_indexes = {
        key: names.index(name) for key, aliases in COLUMN_ALIASES.items() for name in aliases[::-1] if name in names
    }
    return column_indexes if column_indexes.keys() >= {"video", "start", "end"} else None


def _parse_csv(path: Path, text: str) -> dict[str, Label]:
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                if column_indexes := _parse_header(row):
                    return _parse_interval_rows(reader, column_indexes, len(row))
                if reader.line_num > MAX_TITLE_ROWS:
                    break
        except (VadscanError, csv.Error) as error:
            raise VadscanError(f"{path}, line {reader.line_num}: {error}") from None
    raise VadscanError(f"{path} has no header row with the columns video, start_s and end_s")


def _parse_interval_rows(
    rows: Iterable[list[str]], column_indexes: dict[str, int], column_count: int
) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for row in rows:
        if not any(cell.strip() for cell in row) or row[0].startswith("#") or _parse_header(row):
            continue
        if any(cell.strip() for cell in row[column_count:]):
            raise VadscanError("it has more cells than the header; quote a number that has a decimal comma")
        cells = {key: row[index].strip() if index < len(row) else "" for key, index in column_indexes.items()}
        name = cells.pop("video")
        seconds = {key: parse_offset(cell) for key, cell in cells.items() if cell.lower() not in EMPTY_CELL_VALUES}
        if not name:
            raise VadscanError("it names no video")
        if ("start" in seconds) != ("end" in seconds) or seconds.get("start", 0) > seconds.get("end", 0):
            raise VadscanError("an interval needs a start and a later end; leave both empty for a normal video")
        label = labels.setdefault(name, Label())
        label.length = seconds.get("duration") or label.length
        if "start" in seconds:
            label.intervals.append((seconds["start"], seconds["end"]))
    return labels

"""Reviewers' verdicts and notes, the merging of their entries, and matching them to incidents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, Protocol

from vadscan.core.video import VideoSegment

CONFIRMED, DISMISSED = "confirmed", "dismissed"


class CardFootage(Protocol):
    """The footage that a report card showed."""

    @property
    def video_id(self) -> int: ...
    @property
    def peak_s(self) -> float: ...
    @property
    def segments(self) -> Sequence[VideoSegment]: ...
    @property
    def trigger(self) -> str: ...


class IncidentPeak(NamedTuple):
    """The peak of a report card, by which cards are matched across rankings."""

    video_id: int
    peak_s: float
    trigger: str


def covers_peak(card: CardFootage, peak: IncidentPeak) -> bool:
    return peak.trigger == card.trigger and any(
        segment.contains_offset(peak.video_id, peak.peak_s) for segment in card.segments
    )


def match_to_peaks[Earlier: CardFootage](
    cards: Iterable[Earlier], peaks: Sequence[IncidentPeak]
) -> list[Earlier | None]:
    """Return the previous card that matches each of `peaks`, or None.

    Each of `cards` matches at most one peak: the nearest of those that it covers.
    """
    peak_indexes_by_video, candidates = defaultdict(list), []
    for peak_index, peak in enumerate(peaks):
        peak_indexes_by_video[peak.video_id].append(peak_index)
    for card_index, card in enumerate(cards := list(cards)):
        for peak_index in (
            peak_index
            for video_id in {segment.video_id for segment in card.segments}
            for peak_index in peak_indexes_by_video[video_id]
        ):
            if covers_peak(card, peak := peaks[peak_index]):
                candidates.append(
                    (peak.video_id != card.video_id, abs(peak.peak_s - card.peak_s), -card_index, peak_index)
                )
    matches: list[Earlier | None] = [None] * len(peaks)
    matched_card_indexes = set()
    for *_, card_index, peak_index in sorted(candidates):
        if matches[peak_index] is None and card_index not in matched_card_indexes:
            matches[peak_index] = cards[-card_index]
            matched_card_indexes.add(card_index)
    return matches


class CardSnapshot(NamedTuple):
    """The state of a card when an entry was created for it."""

    video_id: int
    peak_s: float
    segments: tuple[VideoSegment, ...]
    kind: str = ""
    description: str = ""
    grade: str = ""  # "" if unknown
    score: float | None = None


@dataclass(frozen=True)
class ReviewEntry:
    """One verdict or one whole note. Its author revises it by repeating `id` with a later `decided`."""

    subject: IncidentPeak  # Entries with the same subject merge into one Verdict, even if their cards' peaks differ.
    id: str
    decided: float
    card: CardSnapshot
    verdict: str | None = None  # None in a note, and in a verdict that was cleared or undone
    note: str | None = None  # None in a verdict; blank in a note that was deleted
    # The `id` and `decided` of each revision that this one replaces. An empty id matches by `decided` alone.
    supersedes: tuple[tuple[str, float], ...] = ()
    author: str = ""  # a browser's random id; "" if unknown
    author_name: str = ""
    merged_times: tuple[float, ...] = ()  # of the format 1 changes that this entry already includes


def merge_entries(entries: Iterable[ReviewEntry]) -> list[ReviewEntry]:
    """Return the latest revision of each entry, in time order. Input order and duplicates have no effect."""
    sorted_entries = sorted(entries, key=attrgetter("decided", "id", "subject"))
    latest = dict[tuple[IncidentPeak, str], ReviewEntry]()
    for entry in sorted_entries:
        if entry.decided > latest.setdefault((entry.subject, entry.id), entry).decided:
            latest[entry.subject, entry.id] = entry
    return [entry for entry in sorted_entries if latest[entry.subject, entry.id] is entry]


def select_live_entries(entries: Sequence[ReviewEntry]) -> list[ReviewEntry]:
    """Return those of one subject's `entries` that have a value and that no entry supersedes."""
    superseded = {(entry.note is None, *revision) for entry in entries for revision in entry.supersedes}
    return [
        entry
        for entry in entries
        if (entry.verdict or (entry.note or "").strip())
        and superseded.isdisjoint((entry.note is None, entry_id, entry.decided) for entry_id in (entry.id, ""))
    ]


@dataclass(frozen=True)
class Verdict:
    """One subject's merged entries. It is attached to the footage that its card showed, not to a rank."""

    video_id: int
    peak_s: float
    segments: tuple[VideoSegment, ...]
    verdict: str | None
    note: str  # every live note, joined by newlines
    decided: float
    kind: str
    description: str
    trigger: str = ""  # the incident's trigger, so that dismissing a rule match hides no other incident in that footage
    grade: str = ""  # the card's value at review time, as are `kind`, `description` and `score`; "" if unknown
    score: float | None = None
    entries: tuple[ReviewEntry, ...] = ()

    @property
    def peak(self) -> IncidentPeak:
        return IncidentPeak(self.video_id, self.peak_s, self.trigger)

    @classmethod
    def from_entries(cls, entries: Sequence[ReviewEntry]) -> Verdict:
        """Merge one subject's `entries`: the latest live verdict wins, with the first card that had its value."""
        live_entries = select_live_entries(entries)
        verdict_entries = (entry for entry in live_entries if entry.verdict)
        latest = max(verdict_entries, key=lambda entry: (entry.decided, entry.verdict == CONFIRMED), default=None)
        verdict = latest.verdict if latest else None
        card = next((entry for entry in live_entries if entry.verdict == verdict), entries[0]).card
        return cls(
            **card._asdict(),
            verdict=verdict,
            note="\n".join(dict.fromkeys(entry.note for entry in live_entries if entry.note)),
            decided=entries[-1].decided,
            trigger=entries[0].subject.trigger,
            entries=tuple(entries),
        )


class Verdicts:
    """A collection that iterates over the items with a verdict or a note.

    `all_verdicts` also includes those whose entries were all withdrawn.
    """

    def __init__(self, verdicts: Iterable[Verdict]) -> None:
        self.all_verdicts = sorted(verdicts, key=lambda verdict: verdict.decided)

    @classmethod
    def from_entries(cls, entries: Iterable[ReviewEntry]) -> Verdicts:
        by_subject = defaultdict[IncidentPeak, list[ReviewEntry]](list)
        for entry in merge_entries(entries):
            by_subject[entry.subject].append(entry)
        return cls(map(Verdict.from_entries, by_subject.values()))

    def __iter__(self) -> Iterator[Verdict]:
        return (verdict for verdict in self.all_verdicts if verdict.verdict or verdict.note)

    def match_peaks(self, peaks: Sequence[IncidentPeak]) -> list[Verdict | None]:
        return match_to_peaks(self, peaks)

    def get_video_ids(self) -> set[int]:
        """Return the ids of the videos that must stay in the catalog to preserve every verdict and note."""
        return {segment.video_id for verdict in self for segment in verdict.segments} | {
            entry.card.video_id for verdict in self for entry in verdict.entries
        }

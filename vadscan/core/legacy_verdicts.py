"""Converting verdicts without ids to entries: those of format 1 verdict files and of format 2 databases."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from vadscan.core.verdict import CardSnapshot, IncidentPeak, ReviewEntry
from vadscan.utils.formatting import hash_values


@dataclass(frozen=True)
class LegacyVerdict:
    """A verdict without an id.

    It is a change made on a report page if `previous` is set, a merged database state if `merged_times` is set, and
    otherwise was written by a script.
    """

    card: CardSnapshot
    trigger: str
    verdict: str | None
    note: str
    decided: float
    subject: IncidentPeak | None = None
    previous: tuple[str | None, str] | None = None  # the verdict and note that the card showed before the change
    verdict_timestamp: float = 0.0  # when a merged state's verdict last changed
    merged_times: tuple[float, ...] = ()
    author: str = ""
    author_name: str = ""


def convert_legacy_verdicts(items: Iterable[LegacyVerdict], stored_entries: Iterable[ReviewEntry]) -> list[ReviewEntry]:
    """Convert the `items` of one file to entries. Ids are content hashes, so the conversion is idempotent."""
    by_subject, by_video = defaultdict[IncidentPeak, list[ReviewEntry]](list), defaultdict[int, list[ReviewEntry]](list)
    for entry in stored_entries:
        by_subject[entry.subject].append(entry)
        for segment in entry.card.segments:
            by_video[segment.video_id].append(entry)
    converted_by_subject = defaultdict[IncidentPeak, list[ReviewEntry]](list)
    for item in sorted(items, key=lambda item: item.decided):
        card = item.card
        covering_entries = [
            entry
            for entry in by_video[card.video_id]
            if entry.subject.trigger == item.trigger
            and any(segment.contains_offset(card.video_id, card.peak_s) for segment in entry.card.segments)
        ]
        subject = _find_subject(item, covering_entries)
        if not any(item.decided in entry.merged_times for entry in by_subject[subject]):
            prior_entries = [entry for entry in by_subject[subject] if entry.decided <= item.decided]
            converted_by_subject[subject] += _convert_item(item, subject, prior_entries, converted_by_subject[subject])
    return [entry for entries in converted_by_subject.values() for entry in entries]


def _find_subject(item: LegacyVerdict, covering_entries: list[ReviewEntry]) -> IncidentPeak:
    """Return the subject that `item` belongs to.

    In order of preference: the subject of an entry from the same change, `item.subject`, and, for an item written by a
    script, the subject of the nearest of `covering_entries`.
    """
    peak = IncidentPeak(item.card.video_id, item.card.peak_s, item.trigger)
    timestamps = {item.decided, *item.merged_times}
    if item.subject and item.previous is None:
        return item.subject
    related_entries = [
        entry for entry in covering_entries if not timestamps.isdisjoint((entry.decided, *entry.merged_times))
    ]
    if item.previous is not None:
        related_entries = [entry for entry in related_entries if entry.merged_times]
    elif not item.merged_times:
        related_entries = related_entries or covering_entries
    nearest = min(related_entries, key=lambda entry: abs(entry.card.peak_s - peak.peak_s), default=None)
    return nearest.subject if nearest else item.subject or peak


def _convert_item(
    item: LegacyVerdict, subject: IncidentPeak, stored_entries: list[ReviewEntry], same_file_entries: list[ReviewEntry]
) -> list[ReviewEntry]:
    """Convert `item` to verdict and note entries.

    `stored_entries` and `same_file_entries` are the subject's earlier entries in the database and in the file of
    `item`.
    """

    def create_entry(replaced: Iterable[ReviewEntry], decided: float = item.decided, **fields: Any) -> ReviewEntry:
        entry_id = hash_values(decided, fields)
        supersedes = tuple((entry.id, entry.decided) for entry in replaced if entry.id != entry_id)
        fields |= {"supersedes": supersedes, "author": item.author, "author_name": item.author_name}
        return ReviewEntry(subject, entry_id, decided, item.card, **fields)

    prior_entries = [*stored_entries, *same_file_entries]
    verdicts = [entry for entry in prior_entries if entry.note is None]
    notes = [entry for entry in prior_entries if entry.note is not None]
    if item.merged_times:
        timestamps = {item.decided, *item.merged_times}
        verdict = create_entry(
            (entry for entry in verdicts if entry.decided in timestamps),
            item.verdict_timestamp or item.decided,
            verdict=item.verdict,
        )
        note = create_entry((entry for entry in notes if entry.decided in timestamps), note=item.note)
        return [verdict, replace(note, merged_times=tuple(sorted(timestamps)))]
    if item.previous is None and not (item.verdict or item.note):
        return [create_entry(verdicts, verdict=None), create_entry(notes, note="")]
    (previous_verdict, previous_note), entries = item.previous or (None, ""), []
    if item.note != previous_note:
        autosaved = _find_notes_in(previous_note, [entry for entry in same_file_entries if entry.note is not None][-1:])
        replaced = autosaved or _find_notes_in(previous_note, notes)
        if item.previous is None:  # A script may repeat a card's note, or add lines to it.
            replaced = _find_notes_in(item.note, (entry for entry in notes if not entry.author))
        entries.append(create_entry(replaced, note=item.note))
    if item.verdict != previous_verdict:
        # Clearing withdraws this file's verdicts or, if it has none, those that its page showed.
        cleared = [entry for entry in same_file_entries if entry.note is None] or [
            entry for entry in verdicts if entry.verdict == previous_verdict
        ]
        entries.append(create_entry(() if item.verdict else cleared, verdict=item.verdict))
    return entries


def _find_notes_in(text: str, notes: Iterable[ReviewEntry]) -> list[ReviewEntry]:
    """Return the `notes` that are whole lines of `text`. Format 1 pages joined a card's notes with newlines."""
    return [entry for entry in notes if entry.note and f"\n{entry.note.strip()}\n" in f"\n{text.strip()}\n"]

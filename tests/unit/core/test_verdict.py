from dataclasses import replace

from helpers.databases import open_empty_database
from helpers.verdicts import CARD, merge_to_verdict
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.verdict import IncidentPeak, ReviewEntry, Verdict, Verdicts
from vadscan.core.video import VideoSegment
from vadscan.storage import metadata
from vadscan.storage.verdicts import load_entries, load_verdicts, save_entries

SUBJECT = IncidentPeak(1, 15.0, "")

# Some are substrings of others, or have whitespace at an end.
NOTES = ["no", "no injuries", "a theft", "not a theft", "Flat 12\n", "Flat 12\n3 witnesses", " $& \\1"]


def create_entry(entry_id, decided, card=CARD, **values):
    return ReviewEntry(SUBJECT, entry_id, decided, card, **values)


@st.composite
def generate_history(draw):
    """Return all revisions by some reviewers, and those of them that were neither revised nor superseded."""
    revisions, live_entries = [], []
    for decided in range(draw(st.integers(1, 12))):
        action = draw(st.sampled_from(["add", "add", "revise", "supersede"])) if live_entries else "add"
        target = None if action == "add" else draw(st.sampled_from(live_entries))
        is_note = target.note is not None if target else draw(st.booleans())
        values = st.sampled_from([*NOTES, ""] if is_note else ["confirmed", "dismissed", None])
        entry = create_entry(str(decided), decided, **{"note" if is_note else "verdict": draw(values)})
        if action == "revise":
            entry = replace(entry, id=target.id, supersedes=target.supersedes)
        elif action == "supersede":
            entry = replace(entry, supersedes=((target.id, target.decided),))
        revisions.append(entry)
        live_entries = [*(other for other in live_entries if other is not target), entry]
    return revisions, live_entries


@given(generate_history(), st.randoms(use_true_random=False))
def test_merge_is_lossless_in_any_order_batching_and_repetition(history, random):
    revisions, live_entries = history
    deliveries = [*revisions, *random.choices(revisions, k=5)]
    random.shuffle(deliveries)
    with open_empty_database() as db:
        db.execute("insert into videos (id, name, is_normal, path) values (1, 'a', 0, 'a')")
        while deliveries:
            save_entries(db, deliveries[: (count := random.randint(1, 4))])
            del deliveries[:count]
        generation = metadata.GENERATION.load(db)
        assert (save_entries(db, revisions), metadata.GENERATION.load(db)) == (0, generation)
        assert len(load_entries(db)) == len({entry.id for entry in revisions})
        (merged,) = load_verdicts(db).all_verdicts
    assert merged == merge_to_verdict(*revisions)
    assert merged.note == "\n".join(dict.fromkeys(entry.note for entry in live_entries if entry.note))
    assert merged.verdict == [None, *(entry.verdict for entry in live_entries if entry.verdict)][-1]


def test_a_note_revised_after_another_reviewer_superseded_it_is_retained():
    replaced = create_entry("bo", 2, note="Bo's", supersedes=(("ann", 1),))
    assert (
        merge_to_verdict(create_entry("ann", 1, note="An"), replaced, create_entry("ann", 3, note="Ann's")).note
        == "Bo's\nAnn's"
    )


def test_a_later_note_or_repeated_confirmation_preserves_the_card_snapshot():
    downgraded_card = CARD._replace(kind="movement", description="unusual movement", grade="faint", score=1.0)
    merged = merge_to_verdict(
        create_entry("a", 1, downgraded_card, note="before"),
        create_entry("b", 2, verdict="confirmed"),
        create_entry("c", 3, downgraded_card, note="after"),
        create_entry("d", 4, downgraded_card, verdict="confirmed"),
    )
    assert (merged.kind, merged.description, merged.grade, merged.score) == CARD[3:]


def create_verdict(verdict, note="", decision_timestamp=1.0, start_s=0, end_s=30, peak_s=15):
    return Verdict(1, peak_s, (VideoSegment(1, start_s, end_s),), verdict, note, decision_timestamp, "", "")


def test_verdict_matches_only_nearest_card_within_its_segments():
    long_verdict, short_verdict = create_verdict("confirmed"), create_verdict("dismissed", start_s=20, peak_s=25)
    peaks = [IncidentPeak(1, peak_s, "") for peak_s in (2, 14, 24, 30)] + [
        IncidentPeak(2, 15, ""),
        IncidentPeak(1, 15, "a rule"),
    ]
    assert Verdicts([long_verdict, short_verdict]).match_peaks(peaks) == [
        None,
        long_verdict,
        short_verdict,
        None,
        None,
        None,
    ]

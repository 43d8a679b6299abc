import pytest
from helpers.verdicts import CARD, merge_to_verdict

from vadscan.core.legacy_verdicts import LegacyVerdict, convert_legacy_verdicts


def create_download(start_timestamp, *states, initial_state=(None, "")):
    """Return a format 1 page's changes from `initial_state` through `states`, each a (verdict, note) pair."""
    return [
        LegacyVerdict(CARD, "", *state, start_timestamp + index, previous=previous)
        for index, (previous, state) in enumerate(zip([initial_state, *states], states, strict=False))
    ]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("first_states", "second_states", "expected"),
    [
        ([(None, "no injuries")], [(None, "no"), (None, "")], (None, "no injuries")),
        ([(None, "no")], [(None, "no"), (None, "")], (None, "no")),
        ([(None, "not a theft")], [(None, "a"), (None, "a theft")], (None, "not a theft\na theft")),
        ([("confirmed", "")], [("dismissed", ""), (None, "")], ("confirmed", "")),
        ([("confirmed", "")], [("confirmed", ""), (None, "")], ("confirmed", "")),
        ([("confirmed", "")], [("dismissed", "")], ("dismissed", "")),
    ],
)
def test_format_1_downloads_of_two_reviewers_merge_without_loss(first_states, second_states, expected, step):
    entries = []
    for download in [create_download(10, *first_states), create_download(20, *second_states)][::step] * 2:
        entries += convert_legacy_verdicts(download, entries)
    assert (merge_to_verdict(*entries).verdict, merge_to_verdict(*entries).note) == expected


def test_a_format_1_download_replaces_the_verdict_and_note_that_its_page_showed():
    entries = convert_legacy_verdicts(create_download(10, ("confirmed", "one")), [])
    entries += convert_legacy_verdicts(create_download(20, (None, "two"), initial_state=("confirmed", "one")), entries)
    assert (merge_to_verdict(*entries).verdict, merge_to_verdict(*entries).note) == (None, "two")

"""The reason that the page gives for an empty list."""

import pytest
from helpers import synthetic_video
from helpers.browser import needs_browser

import vadscan

pytestmark = needs_browser


def test_empty_list_shows_the_reason(page, scanned_archive):
    def get_empty_message(**filters):
        fragment = "&".join(f"{key}={value}" for key, value in filters.items())
        page.goto(f"{(scanned_archive / 'out' / 'report.html').as_uri()}#{fragment}")
        page.reload()
        return page.inner_text("#why")

    assert get_empty_message(date="2026-03-15", camera="gate") == "No footage of this time was looked at."
    assert "none fits the other filters" in get_empty_message(camera="gate", verdict="dismissed")
    vadscan.rerank(out=scanned_archive / "out", top=0)
    assert "did not fit on this page" in get_empty_message(camera="gate")
    assert get_empty_message(camera="yard", date="2026-03-15", to="07:02") == (
        "No incident was found in the footage that was seen: 10 s of 7.0 h. Something may have been missed."
    )


def test_filter_reports_no_incidents_only_with_full_coverage(open_tab, scanned_archive):
    for name in ("20260314_235900", "20260315_000000"):
        synthetic_video.write_video(scanned_archive / "night" / f"porch_{name}.mp4", 60, fps=2, size=(64, 36))
    output_directory = scanned_archive / "out" / "night"
    vadscan.scan(scanned_archive / "night", out=output_directory)

    def get_empty_messages(fragment):
        page = open_tab(f"{(output_directory / 'report.html').as_uri()}#{fragment}")
        message = page.inner_text("#why")
        page.click("[data-tab=visits]")
        return message, page.inner_text("#visit-count")

    full_coverage_messages = (
        "This time was looked at, and nothing in it stood out.",
        "No such visit was seen in this time.",
    )
    assert (
        get_empty_messages("date=2026-03-14&from=23:59&to=00:01")
        == get_empty_messages("camera=porch")
        == full_coverage_messages
    )
    assert all("2 min of 14.0 h" in message for message in get_empty_messages("date=2026-03-14&from=18:00&to=08:00"))
    (scanned_archive / "night").rename(scanned_archive / "unmounted")
    with pytest.raises(vadscan.VadscanError):
        vadscan.scan(scanned_archive / "night", out=output_directory)
    vadscan.rerank(out=output_directory)
    assert all(
        "may have been missed" in message for message in get_empty_messages("date=2026-03-14&from=23:59&to=00:01")
    )

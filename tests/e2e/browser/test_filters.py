"""The filters and the timeline of the report page, and their state in the URL."""

from helpers import synthetic_video
from helpers.browser import VISIBLE_CARD_SELECTOR, get_visible_cameras, needs_browser
from playwright.sync_api import expect

import vadscan

pytestmark = needs_browser


def test_cards_are_filtered_and_sorted(page):
    page.select_option("[name=camera]", "yard")
    assert get_visible_cameras(page) == {"yard"}
    page.click("text=Clear")
    page.fill("[name=from]", "22:00")
    page.fill("[name=to]", "06:00")
    assert get_visible_cameras(page) == {"gate"}
    page.click("text=Clear")
    page.select_option("[name=date]", "2026-03-15")
    assert get_visible_cameras(page) == {"yard"}
    page.click("text=Clear")
    page.select_option("[name=kind]", "fire or explosion")
    page.select_option("[name=sort]", "time")
    assert list(dict.fromkeys(page.locator(f"{VISIBLE_CARD_SELECTOR} .body b").all_text_contents())) == [
        "gate",
        "yard",
        "archive",
    ]


def test_timeline_zooms_filters_and_selects_cards(page):
    page.get_by_role("button", name="Sun 15 Mar 2026").click()
    assert (page.inner_text("#zoomed-day"), get_visible_cameras(page)) == ("Sun 15 Mar 2026", {"yard"})
    page.get_by_role("button", name="09:00").click()
    assert get_visible_cameras(page) == set()
    page.locator("svg[aria-label='Footage of yard'] .hit-area").last.dispatch_event("click")
    expect(page.locator(".card.current b")).to_have_text("yard")


def test_night_filter_spans_midnight_and_updates_the_timeline(page):
    page.select_option("[name=night]", "2026-03-14")
    assert (get_visible_cameras(page), page.locator(".axis button").count()) == ({"gate", "yard"}, 14)
    page.fill("[name=from]", "22:00")
    page.fill("[name=to]", "06:00")
    assert get_visible_cameras(page) == {"gate"}
    page.select_option("[name=date]", "2026-03-15")
    assert (get_visible_cameras(page), page.inner_text("#zoomed-day")) == (set(), "Sun 15 Mar 2026, overnight")


def test_history_reload_and_links_restore_the_url_state(page, open_tab):
    page.get_by_role("button", name="Sun 15 Mar 2026").click()
    page.get_by_role("button", name="07:00").click()
    page.locator(f"{VISIBLE_CARD_SELECTOR} .kind").first.click()
    selected_card_id = page.locator(".card.current").get_attribute("id")
    for tab in (open_tab(page.url), page):
        tab.reload()
        assert (tab.locator(".card.current").get_attribute("id"), tab.input_value("[name=from]")) == (
            selected_card_id,
            "07:00",
        )
    for selector, value in ((".card.current", None), ("[name=from]", ""), ("[name=date]", "")):
        page.evaluate("history.back()")
        expect(page.locator(selector)).to_have_count(0) if value is None else expect(
            page.locator(selector)
        ).to_have_value(value)


def test_time_filter_includes_overlapping_visits_and_cards_that_start_earlier(open_tab, scanned_archive):
    actors = (synthetic_video.create_walker(2, 14), synthetic_video.create_fire(7, 13, x=0.2))
    synthetic_video.write_video(scanned_archive / "archive" / "shed_20260315_215951.mp4", 18, *actors, noise=2)
    vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out")
    expected = vadscan.visits(out=scanned_archive / "out", cameras=["shed"], hours="22:00-06:00")
    assert expected[0].started_at[11:16] == "21:59"
    page = open_tab(f"{(scanned_archive / 'out' / 'report.html').as_uri()}#camera=shed&from=22:00&to=06:00")
    expect(page.locator(VISIBLE_CARD_SELECTOR).first).to_contain_text("21:59")
    page.get_by_role("tab", name="Visits").click()
    assert page.locator(".visit").count() == len(expected)
    page.fill("[name=from]", "22:01")
    assert page.locator(".visit").count() == 0
    for fragment, start, end, is_expected in [
        ("date=2026-03-15", "14T23:59:50", "15T00:00:10", True),
        ("date=2026-03-15", "14T23:59:50", "15T00:00:00", False),
        ("from=12:00&to=12:30", "14T11:00:00", "14T13:00:00", True),
        ("from=12:00&to=12:30", "14T12:30:00", "15T11:59:00", False),
        ("date=2026-03-14&from=22:00&to=06:00", "15T05:59:59", "15T06:10:00", True),
        ("date=2026-03-14&from=22:00&to=06:00", "14T05:00:00", "14T05:10:00", False),
    ]:
        page.evaluate("(hash) => { location.hash = hash; urlState.notifySubscribers(); }", fragment)
        assert page.evaluate(f"urlState.overlapsTimeFilter('2026-03-{start}-04:00', '2026-03-{end}')") == is_expected

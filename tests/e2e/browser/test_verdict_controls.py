"""Setting verdicts with the keyboard and the mouse, and the guards against accidental ones."""

import pytest
from helpers import synthetic_video
from helpers.browser import (
    IS_FIREFOX,
    MARKUP,
    VISIBLE_CARD_SELECTOR,
    download_verdicts,
    get_action_button,
    get_card_states,
    needs_browser,
    wait_for_video,
)
from helpers.server import run_server
from helpers.verdicts import load_reviews
from playwright.sync_api import expect

import vadscan

pytestmark = needs_browser


def test_keyboard_verdicts_are_imported_into_the_database(page, scanned_archive):
    page.keyboard.press("j")
    page.keyboard.press("Space")
    wait_for_video(page, page.locator("#incident-1"), "video.currentTime > 0")
    page.keyboard.type("cdkn")
    page.keyboard.type(MARKUP)
    page.keyboard.press("Escape")
    page.reload()
    expect(page.locator("#incident-1 .actions [data-verdict=confirmed]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#incident-2 .note")).to_have_value(MARKUP)
    page.select_option("[name=verdict]", "dismissed")
    assert page.locator(VISIBLE_CARD_SELECTOR).count() == 1
    vadscan.rerank(out=scanned_archive / "out", verdicts=download_verdicts(page, scanned_archive / "v.json"))
    assert load_reviews(scanned_archive / "out") == [
        ("confirmed", ""),
        ("dismissed", MARKUP),
    ]
    page.evaluate("localStorage.clear()")
    page.click("text=Clear")
    page.reload()
    expect(page.locator(".card[data-state=dismissed] .note-text")).to_have_text(MARKUP)
    expect(page.locator("#download")).to_be_hidden()
    expect(page.locator("#learned")).to_contain_text("Behind most dismissals")


def test_verdicts_work_without_local_storage(page):
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('no'); } })")
    page.reload()
    page.locator("#incident-1").get_by_text("Confirm").click()
    expect(page.locator("#saving")).to_contain_text("1 verdict, lost if this page closes")


def test_similar_incidents_are_grouped_under_the_top_rank_sorted_by_time_printed_and_dismissed_together(
    open_tab, scanned_archive
):
    fires = [synthetic_video.create_fire(start_s, start_s + 3, x=0.2) for start_s in (5, 25, 45)]
    synthetic_video.write_video(scanned_archive / "archive" / "shed_20260315_090000.mp4", 52, *fires, noise=2)
    shed_incidents = [
        incident
        for incident in vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out").standing_out
        if incident.camera == "shed"
    ]
    page = open_tab(
        f"{(scanned_archive / 'out' / 'report.html').as_uri()}#camera=shed&sort=time&kind=fire+or+explosion"
    )
    assert page.locator(VISIBLE_CARD_SELECTOR).get_attribute("id") == f"incident-{shed_incidents[0].rank}"
    if not IS_FIREFOX:  # Playwright cannot emulate print media in the system Firefox.
        page.emulate_media(media="print")
        assert page.locator(".card:visible").count() == 3
        page.emulate_media(media="screen")
    page.click(f"{VISIBLE_CARD_SELECTOR} .fold")
    assert page.locator(f"{VISIBLE_CARD_SELECTOR} .rank").all_text_contents() == [
        str(incident.rank) for incident in sorted(shed_incidents, key=lambda incident: incident.peak_s)
    ]
    initial_count = int(page.inner_text("#headline").split()[0])
    page.locator(VISIBLE_CARD_SELECTOR).get_by_role("button", name="All false").click()
    assert (page.locator(".card[data-state=dismissed]").count(), int(page.inner_text("#headline").split()[0])) == (
        3,
        initial_count - 3,
    )
    page.click("#undo")
    button = page.locator(f"#incident-{shed_incidents[1].rank} .actions").get_by_text("Confirm")
    button.click()
    page.click(f"{VISIBLE_CARD_SELECTOR} .fold:visible")
    page.locator(VISIBLE_CARD_SELECTOR).get_by_role("button", name="All false").click()
    assert [state for state in sorted(get_card_states(page), key=str) if state] == [
        "confirmed",
        "dismissed",
        "dismissed",
    ]
    expect(page.locator(f"{VISIBLE_CARD_SELECTOR} .fold")).to_have_text("Show 2 look-alikes, 1 confirmed")


def test_space_after_a_click_and_newline_in_a_note_change_no_verdict(page):
    get_action_button(page, 1, "Confirm").click()
    page.keyboard.press("Space")
    page.keyboard.press("n")
    page.keyboard.type("seen\ncalled dad")
    assert (set(get_card_states(page)[1:]), get_card_states(page)[0]) == ({None}, "confirmed")
    expect(page.locator("#incident-1 .note")).to_have_value("seen\ncalled dad")


def test_key_repeat_sets_one_verdict_and_undo_reverts_the_last_actions(page):
    page.keyboard.press("j")
    for _ in range(4):
        page.keyboard.down("d")
    page.keyboard.up("d")
    page.keyboard.press("c")
    assert get_card_states(page)[:3] == ["dismissed", "confirmed", None]
    page.keyboard.press("u")
    assert get_card_states(page)[:2] == ["dismissed", None]
    page.click("#undo")
    assert set(get_card_states(page)) == {None}


def test_shortcut_sets_no_verdict_on_a_card_outside_the_viewport(page):
    page.set_viewport_size({"width": 400, "height": 500})
    page.keyboard.press("j")
    page.locator("#coverage").scroll_into_view_if_needed()
    page.keyboard.press("d")
    assert set(get_card_states(page)) == {None}
    expect(page.locator("#incident-1")).to_be_in_viewport()


@pytest.mark.parametrize("fragment", ["", "#verdict=open"])
def test_a_double_click_dismisses_one_card(open_tab, scanned_archive, fragment):
    page = open_tab((scanned_archive / "out" / "report.html").as_uri() + fragment)
    get_action_button(page, 1, "Dismiss").dblclick()
    assert (get_card_states(page)[0], set(get_card_states(page)[1:])) == ("dismissed", {None})


def test_rapid_key_presses_are_all_saved(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url:
        page = open_tab(url)
        page.keyboard.type("jccc")
        expect(page.locator("#saving")).to_have_text("Saved.")
    assert load_reviews(scanned_archive / "out") == [("confirmed", "")] * 3
    assert get_card_states(open_tab()).count("confirmed") == 3

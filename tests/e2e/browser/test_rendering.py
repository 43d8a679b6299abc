"""Escaping, layout and the visits tab of the report page."""

from helpers.browser import MARKUP, needs_browser, wait_for_video
from helpers.scans import SPECIAL_CHARACTERS_FILE_NAME
from playwright.sync_api import expect

import vadscan

pytestmark = needs_browser


def test_markup_in_names_prompts_and_queries_is_escaped(page, scanned_archive):
    (scanned_archive / "out" / "prompts.toml").write_text(
        f'normal = ["a street"]\n[abnormal]\n"{MARKUP}" = ["a fire {MARKUP}"]'
    )
    (scanned_archive / "out" / "settings.toml").write_text(f'[cameras.gate]\nname = "{MARKUP}"')
    vadscan.rerank(out=scanned_archive / "out")
    page.reload()
    assert all(
        text in page.locator("#cards").text_content() for text in (SPECIAL_CHARACTERS_FILE_NAME, f"a fire {MARKUP}")
    )
    assert MARKUP in page.locator("#lanes").text_content()
    assert not page.locator("img[src=x]").count()
    vadscan.search(f"a fire {MARKUP}", out=scanned_archive / "out", report=True, top=2)
    page.goto((scanned_archive / "out" / "search.html").as_uri())
    assert MARKUP in page.inner_text("h1")
    page.locator("#incident-1 .frame").click()
    wait_for_video(page, page.locator("#incident-1"), "video.currentTime > 0")


def test_narrow_viewport_has_no_horizontal_overflow(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_visits_tab_lists_all_visits_by_hour_with_thumbnails(page, scanned_archive):
    visits = vadscan.visits(out=scanned_archive / "out")
    page.get_by_role("tab", name="Visits").click()
    assert (page.locator(".visit").count(), page.locator("#cards").is_visible()) == (len(visits), False)
    page.select_option("[name=camera]", "yard")
    assert page.locator("#visit-groups h3").first.inner_text().startswith("Sun 15 Mar, 07:00 to 08:00 · yard")
    page.locator(".visit").first.click()
    expect(page.locator("#dialog")).to_contain_text("vadscan export V")
    sprite_sheet_path = (
        page.locator("#dialog .thumbnail").evaluate("element => element.style.backgroundImage").split('"')[1]
    )
    assert (scanned_archive / "out" / sprite_sheet_path).read_bytes().startswith(b"\xff\xd8")

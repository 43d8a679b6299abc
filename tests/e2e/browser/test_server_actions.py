"""Login, search and export on the served page."""

from helpers.browser import needs_browser, wait_for_video
from helpers.server import run_server
from playwright.sync_api import expect

from vadscan.commands.authentication import create_redirect_file

pytestmark = needs_browser


def test_a_served_page_searches_finds_similar_and_exports(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url:
        page = open_tab(url)
        page.locator("#incident-1 .export").click()
        page.check("[name=timestamp]")
        page.locator("#dialog").get_by_role("button", name="Export").click()
        expect(page.locator("#dialog code")).to_contain_text("evidence", timeout=60_000)
        page.locator("#dialog .close").click()
        page.locator("#incident-1 .similar").click()
        expect(page.locator("h1")).to_contain_text("most like", timeout=60_000)
        page.fill("[name=text]", "a fire with flames")
        page.press("[name=text]", "Enter")
        expect(page.locator("h1")).to_contain_text("a fire with flames", timeout=60_000)
        expect(page.locator("header")).to_contain_text("Not searched: Nothing was recorded")
        page.locator("#incident-1 .frame").click()
        wait_for_video(page, page.locator("#incident-1"), "video.currentTime > 0")
    assert len(list((scanned_archive / "out" / "evidence").glob("*/playable.mp4"))) == 1


def test_the_redirect_file_logs_in_and_another_port_receives_no_cookie(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url, create_redirect_file(scanned_archive / "out", url) as path:
        page = open_tab(path.as_uri())
        expect(page.locator("#incident-1")).to_be_visible()
        assert (len(page.context.cookies(page.url)), page.evaluate("document.cookie")) == (1, "")
        assert page.context.cookies("http://127.0.0.1:1/") == []
        page.goto(url.partition("?")[0])
        expect(page.locator("h1")).to_have_text("This report needs its token")

"""Fixtures and helpers for browser tests. They use Chromium, or the system Firefox if VADSCAN_TEST_BROWSER=firefox."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

IS_FIREFOX = os.environ.get("VADSCAN_TEST_BROWSER") == "firefox"
EXECUTABLE_NAMES = ("firefox-esr", "firefox") if IS_FIREFOX else ("chromium", "chromium-browser", "google-chrome")
BROWSER_PATH = next(filter(None, map(shutil.which, EXECUTABLE_NAMES)), None)
MARKUP = "</script><img src=x onerror=alert(1)>"
VISIBLE_CARD_SELECTOR = ".card:not([hidden])"

needs_browser = pytest.mark.skipif(not BROWSER_PATH and not os.environ.get("CI"), reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if IS_FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=BROWSER_PATH)
        else:
            yield playwright.chromium.launch(
                **{"executable_path": BROWSER_PATH} if BROWSER_PATH else {"channel": "chrome"}
            )


@pytest.fixture
def open_tab(browser, scanned_archive):
    """Yield a function that opens a tab. A script error, an alert or a request to an external URL fails the test."""
    contexts, errors = [browser.new_context()], []
    allowed_url_prefixes = ((scanned_archive / "out").as_uri(), "http://127.0.0.1:", "blob:", "data:")

    def open_tab(url=None, *, is_new_profile=False):
        if is_new_profile:
            contexts.append(browser.new_context())
        page = contexts[-1 if is_new_profile else 0].new_page()
        page.on("console", lambda message: "Failed to load resource" in message.text or errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "dialog", lambda dialog: (dialog.type == "beforeunload" or errors.append(dialog.message), dialog.accept())
        )
        page.on("request", lambda request: request.url.startswith(allowed_url_prefixes) or errors.append(request.url))
        page.goto(url or (scanned_archive / "out" / "report.html").as_uri())
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(open_tab):
    return open_tab()


def wait_for_video(page, card, condition):
    for _ in range(100):
        if card.locator("video").evaluate(f"video => {condition}"):
            return
        page.wait_for_timeout(50)
    pytest.fail(f"the video never reached {condition}")


def get_visible_cameras(page):
    return set(page.locator(f"{VISIBLE_CARD_SELECTOR} .body b").all_text_contents())


def get_card_states(page):
    return page.evaluate("[...document.querySelectorAll('.card')].map((card) => card.dataset.state || null)")


def download_verdicts(page, path):
    """Save the verdict file to `path`. Playwright cannot capture downloads in the system Firefox, so read the blob."""
    if IS_FIREFOX:
        page.evaluate("URL.createObjectURL = (blob) => ((window.saved = blob), '#')")
        page.click("#download")
        path.write_text(page.evaluate("window.saved.text()"))
    else:
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(path)
    return path


def get_action_button(page, rank, label):
    return page.locator(f"#incident-{rank} .actions").get_by_text(label)

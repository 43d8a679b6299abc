"""Playback of the report's clips."""

import shutil

from helpers.browser import (
    VISIBLE_CARD_SELECTOR,
    needs_browser,
    wait_for_video,
)
from playwright.sync_api import expect

pytestmark = needs_browser


def test_every_clip_plays(page):
    assert page.locator(VISIBLE_CARD_SELECTOR).count() >= 3
    for card in page.locator(VISIBLE_CARD_SELECTOR).all():
        card.locator(".frame").click()
        wait_for_video(page, card, "video.controls && video.currentTime > 0.1 && video.videoWidth === 320")
        assert card.locator("img").evaluate("image => image.naturalWidth") == 320


def test_hover_plays_a_preview_and_clicking_the_score_curve_seeks(page):
    card = page.locator(VISIBLE_CARD_SELECTOR).first
    card.locator(".frame").hover()
    wait_for_video(page, card, "!video.hidden && !video.paused && !video.controls")
    width = card.locator(".curve").bounding_box()["width"]
    card.locator(".curve").click(position={"x": 0.8 * width, "y": 10})
    card.locator("video").evaluate("video => video.pause()")
    wait_for_video(page, card, "video.controls && Math.abs(video.currentTime / video.duration - 0.8) < 0.15")


def test_missing_clip_shows_a_message(page, scanned_archive):
    shutil.rmtree(scanned_archive / "out" / "media")
    page.reload()
    page.locator("#incident-1 .frame").dispatch_event("click")
    expect(page.locator("#incident-1")).to_contain_text("This clip is missing")

"""Generate synthetic video, scan it, and save the README's screenshot of the report: python docs/screenshot.py"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import vadscan

DOCS_DIRECTORY = Path(__file__).resolve().parent
sys.path.append(str(DOCS_DIRECTORY.parent / "tests"))
from helpers import synthetic_video  # noqa: E402


def draw_falling_person(image, time_s):
    if 20 < time_s < 40:
        synthetic_video.draw_person(
            image, min(0.45, 0.12 * (time_s - 20)), 0.85, 0.42, is_lying=time_s > 24, stride=6 * min(time_s, 24)
        )


EVENTS = {
    ("gate", 22): synthetic_video.create_fire(25, 31),
    ("street", 20): synthetic_video.create_walker(27, 30.5),
    ("yard", 19): draw_falling_person,
}

with tempfile.TemporaryDirectory() as temporary_directory:
    archive = Path(temporary_directory) / "drawn-footage"
    for scene, camera in enumerate(("gate", "street", "yard")):
        for hour in range(18, 24):
            actors = [
                synthetic_video.create_walker(start_s, start_s + 14, y=0.8 + hour % 3 / 15) for start_s in (2, 42)
            ]
            actors += [EVENTS[camera, hour]] if (camera, hour) in EVENTS else []
            path = archive / f"2026-03-14/{hour}/{camera}/{hour * 7 % 60:02}.00.mp4"
            synthetic_video.write_video(path, 60, *actors, scene=scene, size=(640, 360), noise=2)
    summary = vadscan.scan(archive, out=Path(temporary_directory) / "out", top=3)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 950})
        page.goto(summary.report.as_uri())
        page.screenshot(path=DOCS_DIRECTORY / "report.png")

"""Generate output.zip with the second release: python tests/format2/make.py COMMAND

COMMAND runs vadscan at commit b5775a4. The footage is synthetic. The verdicts are entered on that release's report page
in Chromium: download.json is imported, and local_storage.json is the browser's local storage afterward.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import synthetic_video
from playwright.sync_api import sync_playwright

ENCODING = {"fps": 5, "gop": 10, "options": synthetic_video.H264_OPTIONS | {"preset": "medium", "crf": "30"}}


def main(root, *command):
    archive, output_directory = root / "archive", root / "out"

    def run_cli(*arguments):
        subprocess.run([*command, *arguments, "--out", output_directory], check=True, env=os.environ | {"TZ": "UTC"})

    def find_card(camera):
        return page.locator(".card", has=page.locator("b", has_text=camera)).first

    def type_note(camera, *autosaves):
        for text in autosaves:
            find_card(camera).locator(".note").fill(text)
            find_card(camera).locator(".note").blur()

    def click_buttons(camera, *labels):
        for label in labels:
            find_card(camera).locator(".actions").get_by_text(label).click()

    for scene, camera in enumerate(("gate", "yard", "shed")):
        synthetic_video.write_video(
            archive / f"{camera}_20260314_140000.mp4", 8, synthetic_video.create_fire(3, 5), scene=scene, **ENCODING
        )
    run_cli("scan", archive, "--location", "street", "--jobs", "1")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((output_directory / "report.html").as_uri())
        click_buttons("gate", "Confirm")
        type_note("gate", "no", "no injuries", "no injuries\nsaid the café")
        click_buttons("yard", "Dismiss")
        type_note("yard", "a bonfire")
        click_buttons("shed", "Dismiss", "Dismiss")
        type_note("shed", "deleted", "")
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(root / "download.json")
        run_cli("report", "--verdicts", root / "download.json", "--jobs", "1")
        page.reload()
        click_buttons("shed", "Confirm")
        type_note("yard", "a bonfire, per", "a bonfire, permitted")
        (root / "local_storage.json").write_text(page.evaluate("JSON.stringify(localStorage)"), "utf-8")
    with sqlite3.connect(output_directory / "vadscan.db") as db:
        db.execute("update meta set value = replace(value, ?, 'ROOT')", [str(root)])
    db.execute("vacuum")
    (output_directory / ".lock").unlink(missing_ok=True)
    shutil.make_archive(Path(__file__).with_name("output"), "zip", root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory).resolve(), *sys.argv[1:])

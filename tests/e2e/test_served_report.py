"""The served report in a browser, with the real command line and with the output of an earlier release."""

import json
import subprocess

from helpers.browser import get_card_states, needs_browser, wait_for_video
from helpers.command_line import CLI_COMMAND
from helpers.outputs import query_database
from helpers.releases import unpack_output
from helpers.server import run_server
from helpers.verdicts import load_reviews
from playwright.sync_api import expect

import vadscan

pytestmark = needs_browser


def test_server_stores_verdicts_immediately(page, scanned_archive):
    with subprocess.Popen(
        [*CLI_COMMAND, "report", "--serve", "--out", scanned_archive / "out"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            page.goto(next(line for line in server.stdout if line.startswith("Serving at")).split()[2])
            page.locator("#incident-1 .frame").click()
            wait_for_video(page, page.locator("#incident-1"), "video.currentTime > 0")
            page.locator("#incident-1").get_by_text("Dismiss").click()
            expect(page.locator("#saving")).to_have_text("Saved.")
            assert query_database(scanned_archive / "out", "select verdict from verdicts") == [("dismissed",)]
            page.reload()
            expect(page.locator("#incident-1")).to_have_attribute("data-state", "dismissed")
        finally:
            server.terminate()


def test_unsent_changes_of_a_format_1_page_are_shown_edited_and_delivered(open_tab, tmp_path, in_process_workers):
    output_directory = unpack_output("format2", tmp_path / "released")
    vadscan.rerank(out=output_directory)
    with run_server(output_directory) as url:
        page = open_tab(url)
        page.route("**/verdicts", lambda route: route.abort())
        storage = json.loads((output_directory.parent / "local_storage.json").read_text("utf-8"))
        for key, changes in zip(storage, map(json.loads, storage.values()), strict=True):
            no_op = changes[0] | changes[0]["was"] | {"decided": 1.0}  # as after typing a letter and deleting it
            storage[key] = json.dumps([no_op, *changes])
        page.evaluate("(items) => Object.assign(localStorage, items)", storage)
        page.reload()
        yard_card = page.locator(".card", has=page.locator("b", has_text="yard")).first
        expect(yard_card.locator(".note")).to_have_value("a bonfire, permitted")
        assert (yard_card.locator(".note-text").count(), get_card_states(page).count("confirmed")) == (0, 2)
        yard_card.locator(".note").fill("a bonfire, permitted by the council")
        page.unroute("**/verdicts")
        expect(page.locator("#saving")).to_have_text("Saved.", timeout=10_000)
        assert [page.evaluate("(key) => localStorage.getItem(key)", key) for key in storage] == ["[]"]
    assert load_reviews(output_directory) == [
        ("confirmed", "no injuries\nsaid the café"),
        ("confirmed", ""),
        ("dismissed", "a bonfire, permitted by the council"),
    ]

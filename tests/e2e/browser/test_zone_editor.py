"""Drawing zones, saving rules and searching for changes on the served page."""

import tomllib

from helpers.browser import VISIBLE_CARD_SELECTOR, needs_browser
from helpers.outputs import query_database
from helpers.server import run_server
from playwright.sync_api import expect

from vadscan.utils import output_layout

pytestmark = needs_browser


def test_zone_editor_saves_a_line_and_rule_and_preserves_settings_comments(open_tab, scanned_archive):
    (scanned_archive / "out" / "settings.toml").write_text("# Ours\n[Cameras.GATE] # by the road\nclock_offset_s = 0\n")
    with run_server(scanned_archive / "out") as url:
        page = open_tab(f"{url}#camera=gate")
        page.click("#open-drawing")
        expect(page.locator("#drawing-status")).to_contain_text("Drag a box")
        box = page.locator("#canvas").bounding_box()
        page.mouse.move(box["x"] + 10, box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 60, box["y"] + 60)
        page.mouse.up()
        expect(page.locator("#drawing-status")).to_contain_text("No lasting change was found", timeout=30_000)
        page.select_option("[name=mode]", "line")
        for y_fraction in (0.5, 0.99):
            page.locator("#canvas").click(position={"x": 0.3 * box["width"], "y": y_fraction * box["height"]})
        for name, text in (("zone", "kerb"), ("name", "Over the kerb"), ("hours", "late")):
            page.fill(f"#drawing [name={name}]", text)
        page.click("text=Save to the settings")
        expect(page.locator("#drawing-status")).to_contain_text("cannot read 'late'")
        page.fill("#drawing [name=hours]", "")
        page.click("text=Save to the settings")
        expect(page.locator(f"{VISIBLE_CARD_SELECTOR} .kind", has_text="Over the kerb")).to_have_count(
            2, timeout=60_000
        )
    text = (scanned_archive / "out" / "settings.toml").read_text()
    assert text.startswith("# Ours\n[Cameras.GATE] # by the road\n")
    assert 'crosses = "kerb"' in text


def open_zone_editor(open_tab, url):
    page = open_tab(f"{url}#camera=gate")
    page.click("#open-drawing")
    expect(page.locator("#drawing-status")).to_contain_text("Drag a box")
    return page


def test_saving_a_zone_or_rule_discards_and_overwrites_nothing_without_confirmation(open_tab, scanned_archive):
    settings_path = scanned_archive / "out" / "settings.toml"
    rule = '[[rules]]\nname = "Over"\ncrosses = "kerb"\n'
    settings_path.write_text(original_text := f"[cameras.gate.zones]\nkerb = [[0.1, 0.1], [0.1, 0.9]]\n{rule}")
    with run_server(scanned_archive / "out") as url:
        page = open_zone_editor(open_tab, url)
        page.select_option("[name=mode]", "line")
        for y in (50, 150):
            page.locator("#canvas").click(position={"x": 100, "y": y})
        for fields, message in (
            ({"zone": "path", "hours": "22:00-06:00"}, "give the rule a name"),
            ({"name": "over"}, "already has a rule called 'over'"),
            ({"zone": "Kerb", "name": "At night"}, "already has a zone called 'Kerb'"),
        ):
            for name, text in fields.items():
                page.fill(f"#drawing [name={name}]", text)
            page.click("text=Save to the settings")
            expect(page.locator("#drawing-status")).to_contain_text(message)
            assert settings_path.read_text() == original_text
        with output_layout.lock_output_directory(scanned_archive / "out"):
            page.click("#replace-zone")
            expect(page.locator("#drawing-status")).to_contain_text("Saved, but this report does not use it yet")
    saved_settings = tomllib.loads(settings_path.read_text())
    assert [rule["name"] for rule in saved_settings["rules"]] == ["Over", "At night"]
    assert saved_settings["cameras"]["gate"]["zones"]["kerb"] != [[0.1, 0.1], [0.1, 0.9]]


def test_change_search_reports_missing_files_and_discards_results_when_the_camera_changes(open_tab, scanned_archive):
    def drag_box():
        page.locator("#canvas").drag_to(
            page.locator("#canvas"), source_position={"x": 10, "y": 10}, target_position={"x": 60, "y": 60}
        )

    def select_camera(name):
        page.select_option("#drawing [name=camera]", name)
        expect(page.locator("#drawing-status")).to_contain_text("Drag a box")

    query_database(scanned_archive / "out", "update videos set missing = 1 where path like '%59.10.mp4'")
    response = {"changes": [{"path": "a", "before": "data:,", "after": "data:,", "visits": []}], "conclusion": "1"}
    with run_server(scanned_archive / "out") as url:
        page, routes = open_zone_editor(open_tab, url), []
        drag_box()
        expect(page.locator("#drawing-status")).to_contain_text("1 file could not be looked at", timeout=30_000)
        page.route("**/changes", lambda route: routes.append(route))
        for is_response_first in (True, False):
            with page.expect_request("**/changes"):
                drag_box()
            page.wait_for_timeout(100)
            if is_response_first:
                routes.pop().fulfill(json=response)
                expect(page.locator(".change")).to_have_count(1)
            select_camera("yard" if is_response_first else "gate")
            for route in routes:
                route.fulfill(json=response)
            page.wait_for_timeout(100)
            assert page.locator(".change").count() == 0

"""Verdicts and notes persist and synchronize across tabs, reviewers and server restarts."""

import json
import re
from contextlib import nullcontext

import pytest
from helpers.browser import (
    download_verdicts,
    get_action_button,
    get_card_states,
    needs_browser,
)
from helpers.outputs import query_database
from helpers.server import run_server
from helpers.verdicts import load_reviews
from playwright.sync_api import expect

import vadscan

pytestmark = needs_browser


@pytest.mark.parametrize("is_served", [False, True])
def test_two_tabs_synchronize_verdicts_and_notes(open_tab, scanned_archive, is_served):
    with run_server(scanned_archive / "out") if is_served else nullcontext() as url:
        first_page, second_page = open_tab(url), open_tab(url)
        first_page.fill("#incident-1 .note", "rang the owner")
        get_action_button(second_page, 1, "Confirm").click()
        for page in (first_page, second_page):
            expect(page.locator("#incident-1")).to_have_attribute("data-state", "confirmed")
            expect(page.locator("#incident-1 .note")).to_have_value("rang the owner")
        if is_served:
            expect(first_page.locator("#saving")).to_have_text("Saved.")
        else:
            vadscan.rerank(
                out=scanned_archive / "out", verdicts=download_verdicts(first_page, scanned_archive / "v.json")
            )
    assert load_reviews(scanned_archive / "out") == [("confirmed", "rang the owner")]


def test_offline_verdicts_are_sent_after_the_server_restarts(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url:
        page = open_tab(url)
        page.wait_for_load_state("networkidle")
    get_action_button(page, 1, "Confirm").click()
    expect(page.locator("#saving")).to_contain_text("Not saved")
    expect(page.locator("#saving")).to_be_in_viewport()
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    with run_server(scanned_archive / "out") as restarted_url:
        expect(page.locator("#saving")).to_have_text("Saved.", timeout=10_000)
    assert (restarted_url.partition("?")[0], load_reviews(scanned_archive / "out")) == (
        url.partition("?")[0],
        [("confirmed", "")],
    )


def test_served_page_imports_a_verdict_file(page, open_tab, scanned_archive):
    get_action_button(page, 2, "Dismiss").click()
    with run_server(scanned_archive / "out") as url:
        served_page = open_tab(url)
        served_page.set_input_files("#bring", download_verdicts(page, scanned_archive / "v.json"))
        expect(served_page.locator("#incident-2")).to_have_attribute("data-state", "dismissed")


def test_note_typed_across_autosaves_keeps_newlines_and_is_one_entry(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url:
        page = open_tab(url)
        assert "token" not in page.url
        page.fill("#author-name", "Ann <b>")
        page.click("#incident-1 .note")
        for text in ("Flat 12", "\n", "3 witnesses"):
            page.keyboard.type(text)
            expect(page.locator("#saving")).to_have_text("Saved.")
        expect(page.locator("#incident-1 .note")).to_have_value("Flat 12\n3 witnesses")
    assert query_database(scanned_archive / "out", "select note, author_name from verdicts") == [
        ("Flat 12\n3 witnesses", "Ann <b>")
    ]
    file_page = open_tab()
    assert file_page.text_content("#incident-1 .note-text") == "Flat 12\n3 witnesses"
    expect(file_page.locator("#incident-1 .notes .muted")).to_contain_text(re.compile(r"Ann <b> · \d+ \w+ 20\d\d"))


def test_autosaves_do_not_grow_local_storage(page, scanned_archive):
    page.locator("#incident-1 .note").press_sequentially("a long note " * 3)
    assert len(json.loads(download_verdicts(page, scanned_archive / "v.json").read_text())["verdicts"]) == 1
    assert page.evaluate("Object.keys(localStorage).filter((key) => key.startsWith('vadscan:')).length") == 1


def test_merging_two_reviewers_files_preserves_all_notes_and_the_confirmation(open_tab, scanned_archive):
    first_page, second_page = open_tab(), open_tab(is_new_profile=True)
    first_page.fill("#incident-1 .note", "no injuries, rider walked away")
    first_page.fill("#incident-2 .note", "not a theft")
    get_action_button(first_page, 1, "Confirm").click()
    for rank, text in ((1, "no"), (2, "a theft"), (1, "")):
        second_page.fill(f"#incident-{rank} .note", text)
    second_page.keyboard.press("Escape")
    second_page.keyboard.type("du")
    with run_server(scanned_archive / "out") as url:
        served_page = open_tab(url)
        for page in (first_page, second_page, first_page):
            served_page.set_input_files("#bring", download_verdicts(page, scanned_archive / "v.json"))
            expect(served_page.locator("#dialog")).to_contain_text("They are stored.")
            served_page.click("#dialog .close")
    assert load_reviews(scanned_archive / "out") == [
        (None, "not a theft\na theft"),
        ("confirmed", "no injuries, rider walked away"),
    ]
    second_page.reload()
    expect(second_page.locator("#incident-2 .note")).to_have_value("a theft")
    assert (get_card_states(second_page)[0], second_page.text_content("#incident-2 .note-text")) == (
        "confirmed",
        "not a theft",
    )
    expect(second_page.locator("#download")).to_be_hidden()


def test_undo_restores_another_reviewer_s_verdict_and_edit_replaces_only_the_selected_note(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url:
        first_page = open_tab(url)
        first_page.fill("#incident-1 .note", "a privat matter")
        get_action_button(first_page, 1, "Confirm").click()
        expect(first_page.locator("#saving")).to_have_text("Saved.")
        second_page = open_tab(url, is_new_profile=True)
        for label, state in (("Dismiss", "dismissed"), ("Confirm", "")):
            get_action_button(second_page, 1, label).click()
            expect(second_page.locator("#saving")).to_have_text("Saved.")
            assert load_reviews(scanned_archive / "out") == [(state or None, "a privat matter")]
            second_page.click("#undo")
            expect(second_page.locator("#saving")).to_have_text("Saved.")
            assert get_card_states(second_page)[0] == "confirmed"
        second_page.locator("#incident-1").get_by_role("button", name="Edit").click()
        expect(second_page.locator("#incident-1 .note")).to_have_value("a privat matter")
        second_page.fill("#incident-1 .note", "corrected")
        expect(second_page.locator("#saving")).to_have_text("Saved.")
    assert load_reviews(scanned_archive / "out") == [("confirmed", "corrected")]
    assert "privat matter" not in (scanned_archive / "out" / "report.html").read_text("utf-8")


def test_offline_note_shows_a_warning_and_is_sent_by_the_next_tab(open_tab, scanned_archive):
    with run_server(scanned_archive / "out") as url:
        page = open_tab(url)
        get_action_button(page, 1, "Confirm").click()
        expect(page.locator("#saving")).to_have_text("Saved.")
    page.locator("#incident-1 .note").press_sequentially("ab")
    assert page.inner_text("#saving") != "Saved."
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    page.locator("#incident-1 .note").press_sequentially("cdefghijkl", delay=100)
    expect(page.locator("#saving")).to_contain_text("Not saved")
    page.close()
    with run_server(scanned_archive / "out") as url:
        page = open_tab(url)
        expect(page.locator("#saving")).to_have_text("")
    assert load_reviews(scanned_archive / "out") == [("confirmed", "abcdefghijkl")]


def test_unsent_entry_stays_on_its_incident_after_reranking(page, scanned_archive):
    card_id = page.evaluate("data.cards[0].id")
    page.fill("#incident-1 .note", "still mine")
    summary = vadscan.rerank(out=scanned_archive / "out", method="novelty")
    page.reload()
    rank = next(incident.rank for incident in summary.incidents if incident.id == card_id)
    expect(page.locator(f"#incident-{rank} .note")).to_have_value("still mine")

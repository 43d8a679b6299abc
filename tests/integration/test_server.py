"""The report server: access control, and verdict saves that run concurrently with each other or with a ranking."""

import hmac
import http.client
import json
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

import pytest
from helpers.outputs import read_page_data
from helpers.platforms import posix_only
from helpers.server import run_server

import vadscan
from vadscan.cli.serving import serve_report
from vadscan.commands.server import ReportServer
from vadscan.report import writer
from vadscan.storage import database, metadata


def send_request(url, path, body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


def get_token(url):
    return parse_qs(urlsplit(url).query)["token"][0]


def log_in(url):
    return send_request(url, f"/?token={get_token(url)}").getheader("Set-Cookie").partition(";")[0]


def create_body(data, card, note):
    entry = card["entry"] | {"id": note, "note": note, "decided": 1.0}
    return json.dumps({"format": 2, "archive": data["archive"], "verdicts": [entry]})


def load_page_notes(output_directory):
    return {line for verdict in read_page_data(output_directory)["verdicts"] for line in verdict["note"].splitlines()}


def test_server_accepts_only_same_origin_requests_and_serves_only_report_files(scanned_archive):
    output_directory = scanned_archive / "out"
    body = create_body(data := read_page_data(output_directory), data["cards"][0], "seen")
    clip = next((output_directory / "media").glob("*.mp4")).name
    with run_server(output_directory) as url:
        cookie, port = log_in(url), urlsplit(url).port

        def get_status(path, body=None, **headers):
            return send_request(url, path, body, Cookie=cookie, **headers).status

        assert urlsplit(url).hostname == "127.0.0.1"
        assert (get_status("/"), get_status(f"/media/{clip}", Range="bytes=5-9")) == (200, 206)
        private_paths = (
            "/vadscan.db",
            "/media/../vadscan.db",
            "/media/%2e%2e/vadscan.db",
            "/media/",
            "/.server-secret",
        )
        assert set(map(get_status, private_paths)) == {404}
        assert get_status("/", Host=f"elsewhere.example:{port}") == 403
        assert {get_status("/verdicts", body, Origin=origin) for origin in ("http://elsewhere.example", "null")} == {
            403
        }
        assert get_status("/verdicts", body, **{"Content-Type": "text/plain"}) == 404
        invalid = {"/verdicts": "{", "/search": '{"like": "/etc/passwd"}', "/export": '{"which": "../x"}'}
        assert {get_status(*request) for request in invalid.items()} == {400}
        assert not load_page_notes(output_directory)
        assert get_status("/verdicts", body, Origin=f"http://127.0.0.1:{port}") == 200
    assert load_page_notes(output_directory) == {"seen"}


def test_requests_without_token_are_rejected(scanned_archive):
    output_directory = scanned_archive / "out"
    body = create_body(data := read_page_data(output_directory), data["cards"][0], "seen")
    clip = next((output_directory / "media").glob("*.mp4")).name
    with run_server(output_directory) as url:
        login = send_request(url, f"/?token={get_token(url)}")
        base_path, cookie = login.getheader("Location"), login.getheader("Set-Cookie")
        assert all(part in cookie for part in ("HttpOnly", "SameSite=Lax", f"Path={base_path}"))
        invalid = {"Cookie": f"{cookie.partition('=')[0]}=wrong", "X-Signature": "é"}
        responses = [
            *(send_request(url, path) for path in ("/", "/?token=", "/?token=%C3%A9", f"/media/{clip}", base_path)),
            *(send_request(url, f"/{name}", body, **invalid) for name in ("verdicts", "export", "camera", "settings")),
        ]
    assert {response.status for response in responses} == {403}
    assert all(b"vadscan report --serve" in response.body for response in responses)
    assert not any(base_path.encode() in response.body for response in responses)
    assert not load_page_notes(output_directory)
    assert not [
        path for path in output_directory.rglob("*") if path.is_file() and get_token(url).encode() in path.read_bytes()
    ]


def test_credentials_from_previous_server_run_are_rejected(scanned_archive):
    body = json.dumps({"format": 2, "archive": "", "verdicts": []})
    with run_server(scanned_archive / "out") as url:
        cookie = log_in(url)
        key = json.loads(send_request(url, "/verdicts", body, Cookie=cookie).body)["resume_key"]
        message = f"{urlsplit(url).netloc} {json.loads(send_request(url, '/verdicts', body).body)['challenge']}"
        signed_headers = {"X-Signature": hmac.new(key.encode(), message.encode(), "sha256").hexdigest()}
        assert send_request(url, "/verdicts", body, **signed_headers).status == 204
    with run_server(scanned_archive / "out"):
        assert send_request(url, f"/?token={get_token(url)}", Cookie=cookie, **signed_headers).status == 403


@posix_only
def test_open_uses_private_redirect_file_and_world_readable_secret_is_replaced(scanned_archive, monkeypatch, capsys):
    output_directory, recorded_values = scanned_archive / "out", []

    def record_file(uri):
        path = Path(url2pathname(uri, require_scheme=True))
        recorded_values.extend([uri, path, stat.S_IMODE(path.stat().st_mode), path.read_text()])

    (secret := output_directory / ".server-secret").write_bytes(b"x" * 32)
    secret.chmod(0o644)
    monkeypatch.setattr("webbrowser.open", record_file)
    monkeypatch.setattr(ReportServer, "serve_forever", ReportServer.server_close)
    serve_report(0, {"out": output_directory}, as_json=False, open_page=True)
    token = get_token(capsys.readouterr().out.split()[2])
    uri, path, mode, text = recorded_values
    assert (token in uri, token in text, mode, path.exists()) == (False, True, 0o600, False)
    assert (stat.S_IMODE(secret.stat().st_mode), secret.read_bytes() == b"x" * 32) == (0o600, False)


def test_transaction_acquires_write_lock_before_reading(scanned_archive):
    with database.open_database(scanned_archive / "out") as db, db.atomic():
        metadata.GENERATION.load(db)
        with closing(sqlite3.connect(scanned_archive / "out" / "vadscan.db", timeout=0)) as other_connection:
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                other_connection.execute("begin immediate")
            metadata.SERVER_PORT.save(db, 1)


def test_concurrent_saves_during_ranking_are_all_written_to_page_and_backup(scanned_archive):
    output_directory, has_ranked = scanned_archive / "out", threading.Event()
    data = read_page_data(output_directory)

    def save_notes(thread_index):
        notes = []
        while not (notes and has_ranked.wait(0.2)):
            notes.append(f"{thread_index}-{len(notes)}")
            response = send_request(url, "/verdicts", create_body(data, data["cards"][0], notes[-1]), Cookie=cookie)
            assert response.status == 200, response.body
        return notes

    with run_server(output_directory) as url, ThreadPoolExecutor(5) as threads:
        cookie = log_in(url)
        results = threads.map(save_notes, range(5))
        try:
            vadscan.rerank(out=output_directory)
        finally:
            has_ranked.set()
        expected = {note for notes in results for note in notes}
    (backup_verdict,) = json.loads(next(output_directory.glob("verdicts-*.json")).read_text())["verdicts"]
    assert load_page_notes(output_directory) == set(backup_verdict["note"].splitlines()) == expected


def test_scoped_page_includes_verdict_saved_during_rendering_and_excludes_out_of_scope_verdicts(
    scanned_archive, monkeypatch
):
    output_directory, render_page = scanned_archive / "out", writer.render_page
    data = read_page_data(output_directory)

    def save_note(camera, note):
        card = next(card for card in data["cards"] if card["camera"] == camera)
        assert send_request(url, f"/verdicts?token={get_token(url)}", create_body(data, card, note)).status == 200

    monkeypatch.setattr(
        writer, "render_page", lambda *args, **kwargs: (save_note("gate", "late"), render_page(*args, **kwargs))
    )
    with run_server(output_directory) as url:
        vadscan.rerank(out=output_directory, cameras=["gate"])
        assert load_page_notes(output_directory) == {"late"}
        save_note("yard", "a private matter")
    assert "a private matter" not in (output_directory / "report.html").read_text("utf-8")

"""Digest content, and delivery to real SMTP and HTTP servers on the loopback interface."""

import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.scans import (
    SPECIAL_CHARACTERS_FILE_NAME,
)

import vadscan


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def parse_email(content):
    return email.message_from_bytes(content, policy=email.policy.default)


def list_content_types(message):
    return [part.get_content_type() for part in message.walk() if not part.is_multipart()]


def test_email_has_text_html_and_images_and_lists_visits_and_silent_cameras(scanned_archive):
    (scanned_archive / "out" / "settings.toml").write_text(
        "open = '09:00-17:00'\n[cameras.yard]\nname = '<b>Yard & co'"
    )
    vadscan.rerank(out=scanned_archive / "out", cameras=["gate"])
    result = invoke_cli(
        "digest",
        "--since",
        "2026-03-15",
        "--until",
        "2026-03-15",
        "--to",
        scanned_archive / "day.eml",
        "--out",
        scanned_archive / "out",
    )
    message = parse_email((scanned_archive / "day.eml").read_bytes())
    text, html_body = (message.get_body((subtype,)).get_content() for subtype in ("plain", "html"))
    assert text.splitlines() == result.stdout.splitlines()
    assert "- <b>Yard & co, Sun 15 Mar 2026, 07:00:0" in text.partition("Outside the usual hours")[2]
    assert "fire or explosion" in text.partition("What stood out")[2]
    assert "gate: no footage since Sat 14 Mar 2026" in text.partition("Silent cameras")[2]
    assert ("&lt;b&gt;Yard &amp; co" in html_body, SPECIAL_CHARACTERS_FILE_NAME in html_body) == (True, False)
    assert list_content_types(message).count("image/jpeg") == html_body.count("cid:") >= 2


def test_digest_claims_no_visits_only_with_full_coverage(tmp_path):
    synthetic_video.write_video(tmp_path / "a" / "gate_20260314_140000.mp4", 10)
    vadscan.scan(tmp_path / "a", out=tmp_path)
    assert vadscan.digest(out=tmp_path, to=tmp_path / "day.json").who_came == "Nobody came."
    assert json.loads((tmp_path / "day.json").read_text())["stood_out"] == []
    assert vadscan.digest(out=tmp_path, since="2026-03-14", until="2026-03-14").who_came.startswith(
        "Nobody was seen in"
    )


def test_digest_is_delivered_by_smtp_only_with_send_option(scanned_archive):
    received = []

    class RecordingSmtpHandler:
        async def handle_DATA(self, server, session, envelope):
            received.append(envelope)
            return "250 OK"

    server = Controller(RecordingSmtpHandler(), hostname="127.0.0.1", port=find_free_port())
    server.start()
    try:
        address = f"mailto://127.0.0.1:{server.port}?from=camera@example.org&to=owner@example.org"
        assert (
            invoke_cli(
                "digest", "--send", "env", "--out", scanned_archive / "out", env={"VADSCAN_SEND": address}
            ).returncode
            == 0
        )
        invoke_cli("digest", "--out", scanned_archive / "out", env={"VADSCAN_SEND": address})
    finally:
        server.stop()
    (envelope,) = received
    assert (envelope.rcpt_tos, "stand out" in parse_email(envelope.content)["Subject"]) == (["owner@example.org"], True)
    assert "image/jpeg" in list_content_types(parse_email(envelope.content))


@pytest.mark.parametrize("status", [200, 500])
def test_webhook_delivery_sets_exit_status_and_does_not_leak_password(scanned_archive, status):
    received = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        address = f"json://owner:hunter2@127.0.0.1:{server.server_port}/hook"
        result = invoke_cli(
            "digest",
            "--send",
            address,
            "--to",
            scanned_archive / "out" / "day.eml",
            "--out",
            scanned_archive / "out",
            "--verbose",
        )
        server.shutdown()
    assert (result.returncode, "fire or explosion" in received[0]["message"]) == (int(status != 200), True)
    assert "hunter2" not in result.stdout + result.stderr
    assert not [
        path for path in (scanned_archive / "out").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_invalid_address_is_rejected_without_being_echoed(scanned_archive):
    result = invoke_cli("digest", "--send", "nonsense://a:hunter2@127.0.0.1", "--out", scanned_archive / "out")
    assert_one_line_error(result, "no address that Apprise knows", status=2)
    assert "hunter2" not in result.stderr

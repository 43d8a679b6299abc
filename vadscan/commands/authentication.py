"""Authentication that denies other local users access to the served report.

- The token is random for each run. The browser exchanges it for a cookie.
- Browsers send cookies to every port of a host, so the cookie is limited to a path that other users cannot guess.
- A process that binds the port after the server stops receives only that run's expired token. An open tab gets the
  next run's cookie by signing that run's challenge with a key that it holds in memory and never sends.
"""

import hmac
import html
import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from werkzeug import Request, Response

SECRET_FILE = ".server-secret"
REDIRECT_FILE = "open-report.html"
SECRET_BYTES = 32
LOGIN_INSTRUCTION = "open the address that vadscan report --serve printed, with its token"
DENIED_PAGE = """<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1"><title>vadscan</title>
<body style="max-width: 36rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.45 system-ui, sans-serif">
<h1>This report needs its token</h1>
<p>Open the whole address that <code>vadscan report --serve</code> printed, including its token.
It changes each time the server starts. With <code>--open</code>, vadscan opens it for you.</p>
<p>Verdicts that this browser has not sent yet will be sent then.</p>
"""


class Authenticator:
    def __init__(self, output_directory: Path, port: int) -> None:
        secret = _load_secret(output_directory / SECRET_FILE)
        self.token, self._challenge = secrets.token_urlsafe(), secrets.token_hex()
        self.base_path = f"/{_compute_signature(secret, 'path')[:24]}/"
        self.resume_key = _compute_signature(secret, "resume")
        self._cookie_name = f"vadscan-{port}"

    def intercept_request(self, request: Request) -> Response | None:
        """Return the response that logs in or rejects `request`, or None if it is authenticated and may proceed."""
        if _compare_constant_time(request.args.get("token", ""), self.token):
            if request.method == "POST":
                return None
            relative_path = request.path.removeprefix(self.base_path).lstrip("/")
            response = Response(status=303)
            response.location = self.base_path + relative_path
            return self._set_cookie(response)
        signature = _compute_signature(self.resume_key.encode(), f"{request.host} {self._challenge}")
        if _compare_constant_time(request.headers.get("X-Signature", ""), signature):
            return self._set_cookie(Response(status=204))
        if any(_compare_constant_time(cookie, self.token) for cookie in request.cookies.getlist(self._cookie_name)):
            return None
        if request.method == "POST":
            body = json.dumps({"error": LOGIN_INSTRUCTION, "challenge": self._challenge})
            return Response(body, 403, mimetype="application/json")
        return Response(DENIED_PAGE, 403, mimetype="text/html")

    def _set_cookie(self, response: Response) -> Response:
        # With SameSite=Strict, a navigation that starts in the redirect file would not send the cookie.
        response.set_cookie(self._cookie_name, self.token, path=self.base_path, httponly=True, samesite="Lax")
        response.cache_control.no_store = True
        return response


@contextmanager
def create_redirect_file(output_directory: Path, url: str) -> Iterator[Path]:
    """Yield a private HTML file that redirects to `url`, keeping the token out of the browser's arguments."""
    path = output_directory.resolve() / REDIRECT_FILE
    page_content = f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">'.encode()
    with tempfile.TemporaryDirectory() as fallback_directory:
        # Prefer the output directory, because a sandboxed browser cannot read the system's temporary directory.
        if not _write_private_file(path, page_content):
            _write_private_file(path := Path(fallback_directory, REDIRECT_FILE), page_content)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


def _compute_signature(key: bytes, message: str) -> str:
    return hmac.new(key, message.encode(), "sha256").hexdigest()


def _compare_constant_time(received: str, expected: str) -> bool:
    return hmac.compare_digest(received.encode(errors="replace"), expected.encode())


def _is_private(status: os.stat_result) -> bool:
    """Return whether only the current user has access. Windows has no mode bits: the directory's ACL applies."""
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def _write_private_file(path: Path, content: bytes) -> bool:
    """Write `content` with mode 0600. Return False, and leave no file, if other users could still read it."""
    with suppress(OSError):
        path.unlink(missing_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if _is_private(os.fstat(file.fileno())):
                file.write(content)
                return True
        path.unlink()
    return False


def _load_secret(path: Path) -> bytes:
    """Return the secret at `path`, replacing it if it is invalid or other users could have read or written it."""
    with suppress(OSError), path.open("rb") as file:
        if _is_private(os.fstat(file.fileno())) and len(secret := file.read()) == SECRET_BYTES:
            return secret
    _write_private_file(path, secret := secrets.token_bytes(SECRET_BYTES))
    return secret

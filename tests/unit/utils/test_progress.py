from types import SimpleNamespace

from vadscan.utils.progress import create_progress_bar


def test_redirected_progress_is_logged_once_a_minute_without_escape_codes(capsys, monkeypatch):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.now_s)
    with create_progress_bar(is_shown=True, desc="Outer", total=1):
        for _ in create_progress_bar(range(200), is_shown=True, desc="Inner"):
            clock.now_s += 1
    stderr = capsys.readouterr().err
    assert stderr.count("Inner") == 3 and "\x1b" not in stderr

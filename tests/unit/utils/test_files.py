from pathlib import Path

from vadscan.utils import files


def test_atomic_write_retries_when_file_is_temporarily_locked(tmp_path, monkeypatch):
    pending_errors, original_replace = [PermissionError(13, "in use")] * 2, Path.replace

    def replace_with_sharing_violations(*paths):
        if pending_errors:
            raise pending_errors.pop()
        original_replace(*paths)

    monkeypatch.setattr(Path, "replace", replace_with_sharing_violations)
    files.write_text(tmp_path / "report.html", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]

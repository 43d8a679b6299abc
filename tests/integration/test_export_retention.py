"""Which exports `export --confirmed` retains, replaces and withdraws, and what a blurred export withholds."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import av
import pytest
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.outputs import query_database
from helpers.scans import scan_archive
from helpers.verdicts import write_verdict_file

import vadscan

NOTE = "the neighbor's son"
VIDEO_NAME = "gate_20260314_140000.mp4"


class Workspace:
    def __init__(self, root):
        self.root, self.out, self.drive, self.video = root, root / "out", root / "usb", root / "archive" / VIDEO_NAME
        self._timestamps = itertools.count(1_500_000_000)

    def set_verdict(self, verdict, note=NOTE):
        incident = vadscan.rerank(out=self.out).incidents[0]
        verdicts = write_verdict_file(self.out, (incident, verdict), note=note, decided=next(self._timestamps))
        vadscan.rerank(out=self.out, verdicts=verdicts)

    def export(self, **options):
        return vadscan.export(confirmed=True, out=self.out, to=self.drive, **options)

    def count_originals(self):
        """Return the counts of `original.*` files on the drive and in withdrawn/."""
        return tuple(len(list(directory.rglob("original.*"))) for directory in (self.drive, self.out / "withdrawn"))


def scan_and_export_confirmed_fire(root):
    synthetic_video.write_video(root / "archive" / VIDEO_NAME, 3, synthetic_video.create_fire(1, 2), sound="aac")
    incident = scan_archive(root).incidents[0]
    vadscan.rerank(out=root / "out", verdicts=write_verdict_file(root / "out", (incident, "confirmed"), note=NOTE))
    Workspace(root).export()


@pytest.fixture
def workspace(shared_scans):
    """One confirmed incident, already exported to the drive."""
    return Workspace(shared_scans.copy(scan_and_export_confirmed_fire))


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


def create_failing_stub(error):
    def raise_error(*args, **kwargs):
        raise error

    return raise_error


@pytest.mark.parametrize("options", [{"timestamp": True}, {"blur": True}], ids=str)
@pytest.mark.parametrize("loss", ["deleted", "unmounted", "overwritten"])
def test_only_copy_is_retained_when_source_footage_is_lost(workspace, caplog, options, loss):
    if loss == "overwritten":
        synthetic_video.write_video(workspace.video, 1, scene=1)
    elif loss == "deleted":
        workspace.video.unlink()
    else:
        shutil.rmtree(workspace.video.parent)
    with pytest.raises(vadscan.VadscanError, match="cannot export"):
        workspace.export(**options)
    assert workspace.count_originals() == (1, 0)
    assert ("still holds unblurred footage" in caplog.text) == ("blur" in options)
    assert workspace.export() == list(workspace.drive.iterdir())


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_export_is_retained_when_replacement_fails(workspace, monkeypatch, error):
    previous_exports = list(workspace.drive.iterdir())
    monkeypatch.setattr("vadscan.evidence.writer.encode_segments", create_failing_stub(error))
    with pytest.raises((vadscan.VadscanError, KeyboardInterrupt)):
        workspace.export(timestamp=True)
    assert list(workspace.drive.iterdir()) == previous_exports


def test_changed_note_replaces_the_export_across_file_systems(workspace, monkeypatch):
    (previous,), rename = workspace.drive.iterdir(), Path.rename
    contents = {path.name: path.read_bytes() for path in previous.iterdir()}

    def rename_within_device(path, target):
        if path.is_relative_to(workspace.drive) != target.is_relative_to(workspace.drive):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_within_device)
    workspace.set_verdict("confirmed", "told the police")
    with monkeypatch.context() as patch, pytest.raises(vadscan.VadscanError, match="cannot move"):
        patch.setattr(shutil, "copyfile", create_failing_stub(OSError(errno.ENOSPC, "No space left on device")))
        workspace.export()
    assert workspace.count_originals() == (2, 0)
    workspace.video.unlink()
    (current,) = workspace.export()
    assert "told the police" in read_manifest(current)["incident"]["note"]
    assert list(workspace.drive.iterdir()) == [current]
    assert {path.name: path.read_bytes() for path in workspace.out.glob("withdrawn/*/*/*")} == contents


def test_damaged_export_is_rewritten(workspace):
    (playable,) = workspace.drive.glob("*/playable.mp4")
    playable.write_bytes(b"")
    (current,) = workspace.export()
    assert (current / "playable.mp4").stat().st_size > 0
    assert workspace.count_originals() == (1, 1)


def test_blurred_export_replaces_reproducible_original(workspace):
    assert workspace.export(blur=True) == list(workspace.drive.iterdir())
    assert workspace.count_originals() == (0, 1)


def test_blurred_export_does_not_replace_last_original(workspace, caplog):
    (original,) = workspace.drive.iterdir()
    shutil.copytree(original, workspace.root / "saved")
    (blurred,) = workspace.export(blur=True)
    shutil.rmtree(workspace.out / "withdrawn")
    (workspace.root / "saved").rename(original)
    workspace.video.unlink()
    assert workspace.export(blur=True) == [blurred]
    assert workspace.count_originals() == (1, 0)
    assert f"still holds unblurred footage in {original.name}" in caplog.text


@pytest.mark.parametrize(("has_footage", "expected"), [(True, (0, 1)), (False, (1, 0))])
def test_dismissed_export_is_withdrawn_unless_it_is_the_last_copy(workspace, caplog, has_footage, expected):
    workspace.set_verdict("dismissed")
    if not has_footage:
        workspace.video.unlink()
    with pytest.raises(vadscan.VadscanError, match="no incident is confirmed"):
        workspace.export()
    assert workspace.count_originals() == expected
    assert ("may be the last copy" in caplog.text) != has_footage


def test_export_of_another_database_or_outside_scope_is_retained(workspace):
    with pytest.raises(vadscan.VadscanError, match="no incident is confirmed"):
        workspace.export(since="2026-03-15", timestamp=True)
    query_database(workspace.out, "update meta set value = ? where key = 'identity'", '"other"')
    workspace.export(timestamp=True)
    assert workspace.count_originals() == (2, 0)


def test_staging_directory_is_withdrawn_only_if_its_process_has_ended(workspace):
    for name in (".unfinished-k1lled_0", ".unfinished-999999999-killed", f".unfinished-{os.getpid()}-running"):
        (workspace.drive / name / "export").mkdir(parents=True)
        (workspace.drive / name / "export" / "original.mkv").write_bytes(b"frames")
    workspace.export()
    assert [path.name.rpartition("-")[2] for path in workspace.drive.glob(".*")] == ["running"]
    assert workspace.count_originals() == (2, 2)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], set()),
        (["--keep", "Sound"], {"sound"}),
        (["--keep", "NOTE, path"], {"note", "path"}),
        (["--keep", "path", "--keep", "sound"], {"path", "sound"}),
    ],
)
def test_blurred_export_contains_only_content_named_by_keep(workspace, arguments, expected):
    target = workspace.root / "shared"
    command = ["export", "1", "--confirmed", "--blur", "--out", workspace.out, "--to", target, *arguments]
    assert invoke_cli(*command).returncode == 0
    (unblurred_export,), directories = workspace.drive.iterdir(), list(target.iterdir())
    assert len(directories) == 2
    for directory in directories:
        text = json.dumps(manifest := read_manifest(directory)).encode() + (directory / "playable.mp4").read_bytes()
        with av.open(directory / "playable.mp4") as playable:
            presence = {"sound": playable.streams.audio, "note": NOTE.encode() in text}
        presence["path"] = workspace.root.name.encode() in text
        assert {name for name, is_present in presence.items() if is_present} == expected
        assert manifest.keys() == read_manifest(unblurred_export).keys()
        assert "note" in manifest["incident"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "sound"}, "only with --blur"),
        ({"keep": "sound,faces", "blur": True}, "not 'faces'"),
    ],
)
def test_invalid_keep_option_is_rejected(tmp_path, options, message):
    with pytest.raises(vadscan.UsageError, match=message):
        vadscan.export(1, out=tmp_path, **options)

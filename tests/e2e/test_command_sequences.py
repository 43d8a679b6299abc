"""Seeded random sequences of commands, kills and archive faults, checked against a model of the expected state.

VADSCAN_TEST_SEEDS sets the number of sequences.
"""

import os
import random
import shutil
import sqlite3
import warnings
from contextlib import suppress
from dataclasses import dataclass

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database, read_page_data
from helpers.platforms import posix_only
from helpers.verdicts import write_verdict_file

import vadscan
from vadscan.storage import database
from vadscan.storage.verdicts import load_verdicts

pytestmark = [posix_only, pytest.mark.usefixtures("stub_models")]

DURATION_S = 6  # of each recording
STEP_COUNT = 24  # random steps in each sequence
KILLED_STATUS = 9  # exit status of a child process that simulates a kill
SUPPRESSING_SETTINGS = '[cameras.{camera}]\nonly = ["corner"]\nzones.corner = [0, 0, 0.02, 0.02]\n'

ACTORS_BY_CONTENT = {
    "idle": [],
    "fire": [synthetic_video.create_fire(2, 5)],
    "person": [synthetic_video.create_walker(0.5, 5.5, height_fraction=0.5)],
}


@dataclass(frozen=True)
class Recording:
    camera: str
    minute: int
    content: str

    @property
    def name(self):
        return f"{self.camera}_20260314_14{self.minute:02}00.mp4"

    @property
    def scope(self):
        start = f"2026-03-14 14:{self.minute:02}"
        return {"cameras": [self.camera], "since": f"{start}:00", "until": f"{start}:{DURATION_S:02}"}


RECORDINGS = [
    Recording(camera, 5 * index, content)
    for index, contents in enumerate([("fire", "person"), ("person", "idle"), ("idle", "fire"), ("fire", "person")])
    for camera, content in zip(("gate", "yard"), contents, strict=True)
]


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    for recording in RECORDINGS:
        options = {"scene": int(recording.camera == "yard"), "noise": 1, "size": (192, 108), "fps": 4, "gop": 8}
        synthetic_video.write_video(
            directory / recording.name,
            DURATION_S,
            *ACTORS_BY_CONTENT[recording.content],
            **options | {"noise": 1 + recording.minute / 20},
        )
    return directory


def run_until_killed(command, step_count):
    """Run `command` in a child process that exits without cleanup after `step_count` commits or file changes."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The child uses no inherited thread.
        process_id = os.fork()
    if process_id:
        assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) in (0, KILLED_STATUS)
        return
    remaining_steps = iter(range(step_count))

    def count_step(*_):
        if next(remaining_steps, None) is None:
            os._exit(KILLED_STATUS)

    def connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda statement: statement.upper().startswith("COMMIT") and count_step())
        return connection

    def count_calls(function):
        return lambda *arguments, **options: count_step() or function(*arguments, **options)

    sqlite3.connect = connect
    for name in ("replace", "rename", "unlink"):
        setattr(os, name, count_calls(getattr(os, name)))
    try:
        with suppress(vadscan.VadscanError):
            command()
        os._exit(0)
    finally:
        os._exit(1)


class ArchiveStateMachine:
    """A state machine over an archive and its output directory, with their invariants."""

    def __init__(self, root, source_directory, seed):
        self.root, self.source_directory, self.random = root, source_directory, random.Random(seed)
        self.archive, self.out, self.export_directory = root / "archive", root / "out", root / "usb"
        self.recorded, self.deleted = [], set()
        self.verdicts = {}  # by file name: the verdict and the note
        self.last_clips = {}  # by recording: the contents of its clips when its footage was deleted
        self.exported_names = set()
        self.prune_limit_minute = 0
        self.history = []
        self.archive.mkdir()
        for _ in range(4):
            self.record()
        self.scan()

    @property
    def footage_directory(self):
        return self.root / "unmounted" if (self.root / "unmounted").exists() else self.archive

    def record(self):
        for recording in RECORDINGS[len(self.recorded) :][:1]:
            shutil.copy(self.source_directory / recording.name, self.footage_directory)
            self.recorded.append(recording)

    def choose_scope(self):
        recording = self.random.choice(self.recorded)
        key = self.random.choice(["cameras", "since", "until"])
        return {key: recording.scope[key]}

    def run(self, function, *arguments, **options):
        """Run a command, and sometimes kill it. It may fail only for an unmounted archive or missing footage."""
        if self.history and self.random.random() < 0.35:
            step_count = self.random.randrange(30)
            self.history.append(f"(killed at step {step_count})")
            run_until_killed(lambda: function(*arguments, out=self.out, **options), step_count)
            return
        try:
            function(*arguments, out=self.out, **options)
        except vadscan.VadscanError as error:
            allowed_messages = ("mounted", "no longer in the archive", "no footage lies within", "no camera is called")
            assert any(message in str(error) for message in allowed_messages), error

    def scan(self):
        self.run(vadscan.scan, self.archive)

    def run_scoped_scan(self):
        self.run(vadscan.scan, self.archive, **self.choose_scope())

    def report(self):
        self.run(vadscan.rerank, **self.random.choice([{}, {"top": 1}, self.choose_scope()]))

    def rerank_with_suppressing_settings(self):
        """Rerank once with settings that suppress every incident."""
        path = self.out / "settings.toml"
        path.write_text("".join(SUPPRESSING_SETTINGS.format(camera=camera) for camera in ("gate", "yard")))
        self.run(vadscan.rerank)
        path.unlink()

    def prune(self):
        minute = self.random.choice([1, 6])
        self.prune_limit_minute = max(self.prune_limit_minute, minute)
        self.run(vadscan.prune, f"2026-03-14 14:{minute:02}")

    def add_verdict(self):
        incidents = vadscan.rerank(out=self.out).incidents
        ranks = {card["rank"] for card in read_page_data(self.out)["cards"]}
        if unreviewed := [
            incident for incident in incidents if incident.rank in ranks and incident.path not in self.verdicts
        ]:
            incident, verdict = (
                self.random.choice(unreviewed),
                self.random.choice(["confirmed", "confirmed", "dismissed"]),
            )
            note = f"note {len(self.history)}"
            path = write_verdict_file(self.out, (incident, verdict), note=note, decided=1e9 + len(self.history))
            self.run(vadscan.rerank, verdicts=path)
            vadscan.rerank(out=self.out, verdicts=path)  # After a kill, the user imports the file again.
            self.verdicts[incident.path] = verdict, note

    def export(self):
        if any(verdict == "confirmed" for verdict, _ in self.verdicts.values()):
            self.run(vadscan.export, confirmed=True, to=self.export_directory, timestamp=self.random.random() < 0.5)

    def toggle_mount(self):
        if self.footage_directory == self.archive:
            self.archive.rename(self.root / "unmounted")
            self.archive.mkdir()
        else:
            self.archive.rmdir()
            (self.root / "unmounted").rename(self.archive)

    def delete_footage(self):
        """Delete a random recording, but never a camera's newest, as a recorder would."""
        if candidates := [recording for recording in self.recorded[:-2] if recording not in self.deleted]:
            recording = self.random.choice(candidates)
            (self.footage_directory / recording.name).unlink()
            self.deleted.add(recording)
            rows = query_database(
                self.out,
                "select c.name from saved_clips c join videos v on v.id = video_id where path = ?",
                recording.name,
            )
            self.last_clips[recording] = {
                path.read_bytes() for (name,) in rows for path in self.out.glob(f"*/{name}.mp4")
            }

    def get_scanned_names(self):
        return {path for (path,) in query_database(self.out, "select path from files where duration_s > 0")}

    def check_verdicts(self):
        paths = dict(query_database(self.out, "select id, path from videos"))
        with database.open_database(self.out) as db:
            stored = {paths[verdict.video_id]: (verdict.verdict, verdict.note) for verdict in load_verdicts(db)}
        assert stored == self.verdicts

    def check_last_copies(self):
        clips = {path.read_bytes() for path in self.out.glob("*/*.mp4")}
        for recording, expected in self.last_clips.items():
            assert expected <= clips or (
                recording.minute < self.prune_limit_minute and recording.name not in self.verdicts
            )
        manifests = [
            path.with_name("manifest.json").read_text() for path in self.export_directory.glob("[!.]*/original.*")
        ]
        names = {name for name in self.verdicts if any(name in manifest for manifest in manifests)}
        assert self.exported_names <= names
        self.exported_names = names

    def check_digests(self):
        """Check fires first, since only the first digest sees the stored ranking as the last command left it."""
        recordings = self.random.sample(RECORDINGS, len(RECORDINGS))
        scanned_names = self.get_scanned_names()
        for recording in sorted(recordings, key=lambda recording: recording.content != "fire"):
            self.check_digest(recording, recording.name in scanned_names)

    def check_digest(self, recording, is_scanned):
        """Check the digest of `recording`. Its interval may get an all-clear, but never if a gap is included."""
        digest = vadscan.digest(out=self.out, **recording.scope)
        is_dismissed = any(
            self.verdicts.get(other.name, ("",))[0] == "dismissed"
            for other in RECORDINGS
            if (other.camera, other.content) == (recording.camera, "fire")
        )
        if is_scanned and recording.content == "fire" and not is_dismissed:
            assert digest.stood_out or any("verification" in caveat for caveat in digest.caveats), digest
            assert "Nothing stands out" not in digest.subject
        if is_scanned and recording.content == "person":
            assert "by people" in digest.who_came, digest
        if is_scanned:
            until = f"2026-03-14 14:{recording.minute:02}:{2 * DURATION_S - 0.5}"
            digest = vadscan.digest(out=self.out, **recording.scope | {"until": until})
        assert digest.caveats and "Nothing stands out" not in digest.subject and "Nobody came" not in digest.who_came

    def take_step(self):
        weights = {
            self.record: 3,
            self.scan: 3,
            self.run_scoped_scan: 3,
            self.report: 2,
            self.prune: 1,
            self.add_verdict: 2,
            self.export: 2,
            self.toggle_mount: 1 if self.footage_directory == self.archive else 5,
            self.delete_footage: 2,
            self.rerank_with_suppressing_settings: 2,
            self.check_digests: 4,
        }
        (step,) = self.random.choices(list(weights), list(weights.values()))
        self.history.append(step.__name__)
        step()
        self.check_verdicts()
        self.check_last_copies()

    def check_equals_clean_scan(self):
        if self.footage_directory != self.archive:
            self.toggle_mount()
        actual = vadscan.scan(self.archive, out=self.out)
        names = self.get_scanned_names()
        retained = [recording for recording in self.recorded if recording.minute >= self.prune_limit_minute]
        assert names >= {recording.name for recording in retained if recording not in self.deleted} | set(self.verdicts)
        clean_archive, clean_output_directory = self.root / "clean-archive", self.root / "clean-out"
        clean_archive.mkdir()
        for name in names:
            shutil.copy(self.source_directory / name, clean_archive)
        expected = vadscan.scan(clean_archive, out=clean_output_directory)
        for path in self.out.glob("verdicts-*.json"):
            expected = vadscan.rerank(out=clean_output_directory, verdicts=path)
        # Footage that was deleted before its verification cannot be verified later.
        skipped_names = {recording.name for recording in self.deleted} - set(self.verdicts)

        def list_incidents(summary):
            return sorted(
                (incident.path, incident.kind, incident.grade, incident.verdict or "", incident.note)
                for incident in summary.incidents
                if incident.path not in skipped_names and (incident.grade != "faint" or incident.verdict)
            )

        assert (list_incidents(actual), actual.failures) == (list_incidents(expected), [])
        for statement in (
            "select path, camera, started_at, duration_s from files where duration_s > 0 order by 1",
            "select path, start_s, end_s, what from visits order by 1, 2",
            "select path, offset_s, idle from frame_scores order by 1, 2",
        ):
            assert query_database(self.out, statement) == query_database(clean_output_directory, statement)


@pytest.mark.parametrize("seed", range(int(os.environ.get("VADSCAN_TEST_SEEDS", 4))))
def test_random_sequence_loses_no_data_gives_no_false_all_clear_and_matches_clean_scan(
    source_directory, tmp_path, seed
):
    state_machine = ArchiveStateMachine(tmp_path, source_directory, seed)
    try:
        for _ in range(STEP_COUNT):
            state_machine.take_step()
        state_machine.check_equals_clean_scan()
    except Exception as error:
        error.add_note(f"steps: {', '.join(state_machine.history)}")
        raise

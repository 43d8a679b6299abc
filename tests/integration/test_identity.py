"""Tests that videos are identified by content, so that verdicts and exports never refer to other footage."""

import json
import os
import random
import shutil

import av
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database, read_manifest_sources
from helpers.scans import (
    scan_archive,
)
from helpers.stub_workers import InProcessWorkers, make_crash_predicate
from helpers.verdicts import write_verdict_file

import vadscan
from vadscan.extraction import planner

GRAY_LEVEL_COUNT = 12
TS_VIDEO_HEADER = b"\x47\x01\x00"  # of a transport packet that continues a video frame
TS_NULL_PACKET = b"\x47\x1f\xff\x10" + bytes(184)  # padding


def create_marker(recording_id):
    """Return an actor that encodes `recording_id` in two gray squares, to identify the source of an export."""

    def draw_marker(image, time_s):
        image[:24, :24], image[:24, 24:48] = (
            20 * (recording_id // GRAY_LEVEL_COUNT),
            20 * (recording_id % GRAY_LEVEL_COUNT),
        )

    return draw_marker


def read_markers(path):
    with av.open(path) as container:
        images = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return {
        GRAY_LEVEL_COUNT * round(image[4:20, 4:20].mean() / 20) + round(image[4:20, 28:44].mean() / 20)
        for image in images
    }


def write_recording(path, recording_id, duration_s=6, **options):
    return synthetic_video.write_video(
        path,
        duration_s,
        synthetic_video.create_fire(1, 2.5),
        create_marker(recording_id),
        size=(128, 72),
        fps=5,
        gop=5,
        **options,
    )


def write_confirmation(root, path, note="seen"):
    incident = next(incident for incident in vadscan.rerank(out=root / "out").incidents if incident.peak_path == path)
    return write_verdict_file(root / "out", (incident, "confirmed"), note=note)


def get_reviewed_paths(summary):
    return [incident.peak_path for incident in summary.incidents if incident.verdict]


def scan_and_confirm_recording(root):
    write_recording(root / "archive" / "cam.ts", 1)
    scan_archive(root)
    vadscan.rerank(out=root / "out", verdicts=write_confirmation(root, "cam.ts"))


@pytest.fixture
def root(shared_scans):
    """A scanned archive with one recording, whose fire incident is confirmed."""
    return shared_scans.copy(scan_and_confirm_recording)


@pytest.mark.parametrize("duration_s", [3, 12, "the same size and date"])
def test_overwriting_footage_inherits_no_verdict_and_is_not_exported(root, duration_s):
    path = root / "archive" / "cam.ts"
    old_stat = path.stat()
    write_recording(path, 2, 4 if isinstance(duration_s, str) else duration_s)
    if isinstance(duration_s, str):
        path.write_bytes((path.read_bytes() + TS_NULL_PACKET * 2000)[: old_stat.st_size])
        os.utime(path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    with pytest.raises(vadscan.VadscanError, match="has changed"):
        vadscan.export(confirmed=True, out=root / "out")
    assert get_reviewed_paths(scan_archive(root)) == ["cam.ts (overwritten, 1)"]
    assert query_database(root / "out", "select status from files order by path") == [("ok",), ("missing",)]
    with pytest.raises(vadscan.VadscanError, match="no longer in the archive"):
        vadscan.export(confirmed=True, out=root / "out")


def test_file_modified_between_fingerprint_blocks_is_not_exported(tmp_path):
    path = synthetic_video.write_video(
        tmp_path / "archive" / "a.ts", 20, synthetic_video.create_fire(2, 5), noise=6, size=(320, 180)
    )
    scan_archive(tmp_path)
    data = bytearray(path.read_bytes())
    assert len(data) > 300_000
    packet_offsets = range(len(data) // 6 // 188 * 188, len(data), 188)
    data[next(offset for offset in packet_offsets if data.startswith(TS_VIDEO_HEADER, offset)) + 187] ^= 1
    path.write_bytes(data)
    with pytest.raises(vadscan.VadscanError, match="has changed"):
        vadscan.export(1, out=tmp_path / "out")
    assert scan_archive(tmp_path).sum_coverage("files_missing") == 1


def test_rotated_file_keeps_its_verdict_and_is_not_rescanned(root):
    (root / "archive" / "cam.ts").rename(root / "archive" / "cam.1.ts")
    write_recording(root / "archive" / "cam.ts", 2, 4)
    summary = scan_archive(root)
    assert (get_reviewed_paths(summary), summary.new_s) == (["cam.1.ts"], pytest.approx(4))
    assert read_markers(vadscan.export(confirmed=True, out=root / "out")[0] / "playable.mp4") == {1}


@pytest.mark.parametrize("name", ["cam.mkv", "old/cam.1.mkv"])
def test_appended_file_keeps_its_identity_despite_new_header_and_name(tmp_path, name):
    write_recording(tmp_path / "archive" / "cam.mkv", 1)
    scan_archive(tmp_path)
    verdicts = write_confirmation(tmp_path, "cam.mkv")
    (tmp_path / "archive" / "cam.mkv").unlink()
    write_recording(tmp_path / "archive" / name, 1, 12)
    scan_archive(tmp_path)
    assert get_reviewed_paths(vadscan.rerank(out=tmp_path / "out", verdicts=verdicts)) == [name]
    assert query_database(tmp_path / "out", "select status, duration_s from files") == [("ok", pytest.approx(12))]


def test_mtime_change_alone_causes_no_rescan(root):
    os.utime(root / "archive" / "cam.ts", (1e9, 1e9))
    summary = scan_archive(root)
    assert (get_reviewed_paths(summary), summary.new_s) == (["cam.ts"], 0)


def test_copy_inherits_no_verdict_but_is_exported_after_original_is_deleted(root):
    shutil.copy(root / "archive" / "cam.ts", root / "archive" / "copy.ts")
    assert get_reviewed_paths(scan_archive(root)) == ["cam.ts"]
    (root / "archive" / "cam.ts").unlink()
    assert [
        source["path"] for source in read_manifest_sources(vadscan.export(confirmed=True, out=root / "out")[0])
    ] == ["copy.ts"]


def test_file_replaced_during_scan_is_not_stored_as_the_listed_video(root, monkeypatch):
    def replace_file(function, task):
        if function.__name__ == "extract_features":
            write_recording(root / "archive" / "cam.ts", 2, 9)

    monkeypatch.setattr(InProcessWorkers, "should_crash", staticmethod(replace_file))
    scan_archive(root, samples_per_second=1)
    assert query_database(root / "out", "select max(offset_s) < 6, count(*) from frame_scores") == [(1, 12)]


class RecorderSimulator:
    """Applies random changes to an archive, and tracks its ground truth."""

    NAMES = ("cam.ts", "cam.1.ts", "cam.2.ts", "old/a.ts")

    def __init__(self, root, seed, monkeypatch):
        self.root, self.random, self.monkeypatch = root, random.Random(seed), monkeypatch
        self.files, self.recordings = {}, []  # recording id by file name; bytes by recording id
        self.confirmed, self.downloads = set(), []
        (root / "archive" / "old").mkdir(parents=True)
        write_recording(root / "archive" / "steady.ts", GRAY_LEVEL_COUNT**2 - 1)

    def path(self, name):
        return self.root / "archive" / name

    def add_or_overwrite(self, name, _):
        recording_id = len(self.recordings)
        self.recordings.append(
            write_recording(self.root / "new.ts", recording_id, self.random.choice([8, 12])).read_bytes()
        )
        self.path(name).write_bytes(self.recordings[recording_id][: len(self.recordings[recording_id]) * 3 // 4])
        self.files[name] = recording_id

    def append_data(self, name, _):
        if name in self.files:
            with self.path(name).open("ab") as file:
                file.write(self.recordings[self.files[name]][file.tell() :][: self.random.choice([1000, 10**7])])

    def rename(self, name, target_name):
        if name in self.files:
            self.path(name).replace(self.path(target_name))
            self.files[target_name] = self.files.pop(name)

    def copy(self, name, target_name):
        if name in self.files:
            self.random.choice([shutil.copyfile, shutil.copy2])(self.path(name), self.path(target_name))
            self.files[target_name] = self.files[name]

    def delete(self, name, _):
        if self.files.pop(name, None) is not None:
            self.path(name).unlink()

    def change(self):
        changes = [self.add_or_overwrite, self.add_or_overwrite, self.append_data, self.rename, self.copy, self.delete]
        self.random.choice(changes)(*self.random.sample(self.NAMES, 2))

    def scan(self):
        """Scan with random options, and possibly a decoder crash on one file or an interrupt (which returns None)."""
        options = self.random.choice(
            [
                {},
                {},
                {"samples_per_second": self.random.choice([1, 2])},
                {"shortest_event": self.random.choice([0.5, 1, 2])},
            ]
        )
        failure_mode, crashing_path = (
            self.random.choice([None, None, "crash", "kill"]),
            self.path(self.random.choice(self.NAMES)),
        )
        store_result = planner.store_result

        def store_and_interrupt(db, video, *args):
            store_result(db, video, *args)
            if failure_mode == "kill" and video.name != "steady.ts" and self.random.random() < 0.5:
                raise KeyboardInterrupt

        with self.monkeypatch.context() as patch:
            patch.setattr(
                InProcessWorkers,
                "should_crash",
                make_crash_predicate(lambda segment: failure_mode == "crash" and segment.path == crashing_path),
            )
            patch.setattr(planner, "store_result", store_and_interrupt)
            try:
                return scan_archive(self.root, **options)
            except KeyboardInterrupt:
                return None

    def review(self, summary):
        """Write a verdict file now, to be imported after any number of changes."""
        unreviewed = [
            incident
            for incident in summary.incidents
            if self.files.get(incident.peak_path) not in {None, *self.confirmed}
        ]
        if unreviewed:
            incident = self.random.choice(unreviewed)
            self.confirmed.add(recording_id := self.files[incident.peak_path])
            verdict_path = write_verdict_file(self.root / "out", (incident, "confirmed"), note=str(recording_id))
            self.downloads.append((recording_id, verdict_path.rename(self.root / f"{recording_id}.json")))

    def check_ranking(self, summary):
        imported_ids = self.confirmed - {recording_id for recording_id, _ in self.downloads}
        assert {int(incident.note) for incident in summary.incidents if incident.verdict} == imported_ids
        for incident in (incident for incident in summary.incidents if incident.verdict):
            assert self.files.get(incident.peak_path) in (int(incident.note), None)

    def check_exports(self, *, is_scanned):
        shutil.rmtree(self.root / "evidence", ignore_errors=True)
        try:
            vadscan.export(confirmed=True, out=self.root / "out", to=self.root / "evidence")
        except vadscan.VadscanError as error:
            assert "no longer in the archive" in str(error) or "is confirmed" in str(error) or not is_scanned
        recording_ids = set()
        for manifest in (self.root / "evidence").glob("*/manifest.json"):
            recording_ids.add(recording_id := int(json.loads(manifest.read_text())["incident"]["note"]))
            assert (
                read_markers(manifest.with_name("original.mkv"))
                == read_markers(manifest.with_name("playable.mp4"))
                == {recording_id}
            )
        return recording_ids


@pytest.mark.parametrize("seed", range(int(os.environ.get("VADSCAN_TEST_SEEDS", "3"))))
def test_verdicts_stay_on_their_footage_under_random_archive_changes(tmp_path, monkeypatch, seed):
    recorder, exported_ids = RecorderSimulator(tmp_path, seed, monkeypatch), set()
    recorder.add_or_overwrite("cam.ts", None)
    recorder.review(scan_archive(tmp_path))
    vadscan.rerank(out=tmp_path / "out", verdicts=recorder.downloads.pop()[1])
    for _ in range(10):
        exported_ids |= recorder.check_exports(is_scanned=False)
        for _ in range(recorder.random.randint(1, 4)):
            recorder.change()
        recorder.check_exports(is_scanned=False)
        if summary := recorder.scan():
            if recorder.downloads and recorder.random.random() < 0.7:
                summary = vadscan.rerank(out=tmp_path / "out", verdicts=recorder.downloads.pop(0)[1])
            recorder.check_ranking(summary)
            recorder.check_exports(is_scanned=True)
            recorder.review(summary)
    assert exported_ids

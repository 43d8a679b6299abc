"""Extraction reads no more footage than necessary."""

import pytest
from helpers import synthetic_video
from helpers.extraction_probes import query_visits
from helpers.outputs import query_database
from helpers.scans import scan_archive

from vadscan.media.demuxer import Demuxer

FRAME_SIZE = (128, 72)  # (width, height) in pixels


@pytest.mark.parametrize("b_frame_count", ["0", "3"])
def test_long_mp4_is_demuxed_once_for_segments_frames_and_audio(tmp_path, monkeypatch, packet_counts, b_frame_count):
    monkeypatch.setattr("vadscan.archive.probe.SEGMENT_DURATION_S", 10.0)
    options = synthetic_video.H264_OPTIONS | {"bf": b_frame_count}
    synthetic_video.write_video(
        tmp_path / "archive" / "a.mp4",
        40,
        synthetic_video.create_walker(16, 26),
        sound="aac",
        options=options,
        size=FRAME_SIZE,
    )
    assert scan_archive(tmp_path, top=0, method="novelty").sum_coverage("scanned_s") == pytest.approx(40)
    assert packet_counts["read", FRAME_SIZE[1]] < 1.05 * 400
    audio_segments_sql = (
        "spans join extractions e on e.id = extraction_id join channels c on c.id = channel_id where name = 'sound'"
    )
    assert query_database(tmp_path / "out", f"select count(*), sum(end_s - start_s) from {audio_segments_sql}") == [
        (4, pytest.approx(40))
    ]
    assert query_visits(tmp_path) == [("a.mp4", pytest.approx(16, abs=1), pytest.approx(26, abs=1))]


@pytest.mark.parametrize("segment_duration_s", [10.0, 300.0])
def test_growing_file_resumes_from_its_previous_end(tmp_path, monkeypatch, segment_duration_s):
    monkeypatch.setattr("vadscan.archive.probe.SEGMENT_DURATION_S", segment_duration_s)
    complete_file = synthetic_video.write_video(
        tmp_path / "a.ts",
        60,
        synthetic_video.create_walker(18, 30),
        synthetic_video.create_walker(45, 55),
        sound="aac",
        burst_times_s=[38],
    )
    with Demuxer(complete_file) as demuxer:
        byte_offsets = [timed_packet.packet.pos for timed_packet in demuxer.iter_packets()]
    (tmp_path / "archive").mkdir()
    new_s = []
    for byte_count in (byte_offsets[245], byte_offsets[410], None):
        (tmp_path / "archive" / "a.ts").write_bytes(complete_file.read_bytes()[:byte_count])
        new_s.append((summary := scan_archive(tmp_path, top=0)).new_s)
    assert new_s == pytest.approx([24.5, 16.5, 19])
    assert (summary.sum_coverage("scanned_s"), summary.problems) == (pytest.approx(60), [])
    assert query_database(tmp_path / "out", "select count(*), count(distinct offset_s) from frame_scores")[
        0
    ] == pytest.approx((120, 120), abs=1)
    assert [row[1:] for row in query_visits(tmp_path)] == [
        pytest.approx(interval, abs=1) for interval in ((18, 30), (45, 55))
    ]
    assert [(incident.kind, round(incident.peak_s)) for incident in summary.standing_out] == [("sudden noise", 38)]


@pytest.mark.parametrize("extension", ["ts", "mkv"])
def test_growing_file_demuxes_few_previous_packets_again(tmp_path, monkeypatch, packet_counts, extension):
    monkeypatch.setattr("vadscan.archive.probe.SEGMENT_DURATION_S", 10.0)
    complete_file = synthetic_video.write_video(
        tmp_path / f"a.{extension}", 200, synthetic_video.create_walker(188, 198), size=FRAME_SIZE
    )
    with Demuxer(complete_file) as demuxer:
        byte_offsets = [timed_packet.packet.pos for timed_packet in demuxer.iter_packets()]
    (tmp_path / "archive").mkdir()
    for byte_count in (byte_offsets[1860], None):
        (tmp_path / "archive" / complete_file.name).write_bytes(complete_file.read_bytes()[:byte_count])
        packet_counts.clear()
        summary = scan_archive(tmp_path, top=0, method="novelty")
    assert (summary.sum_coverage("scanned_s"), summary.problems) == (pytest.approx(200), [])
    assert packet_counts["read", FRAME_SIZE[1]] < 700
    assert query_visits(tmp_path) == [(complete_file.name, pytest.approx(188, abs=1), pytest.approx(198, abs=1))]


def test_footage_scanned_with_stricter_min_event_duration_is_not_extracted_again(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 6, synthetic_video.create_walker(1, 5))
    option_sets = [
        {},
        {"shortest_event": 3},
        {"shortest_event": 0.7},
        {"shortest_event": 1},
        {"exhaustive": True},
        {"shortest_event": 0.5},
    ]
    summaries = [scan_archive(tmp_path, top=0, **options) for options in option_sets]
    assert [round(summary.new_s) for summary in summaries] == [6, 0, 6, 0, 6, 0]
    assert not any(summary.notes for summary in summaries)

"""No footage is dropped or counted twice in multi-track, fragmented, overlapping or damaged files."""

import av
import pytest
from helpers import synthetic_video
from helpers.outputs import query_database, read_manifest_sources
from helpers.scans import scan_archive

import vadscan

TIMESTAMP = "20260314_140000"


def test_each_video_track_is_a_camera(tmp_path):
    track_paths = [
        synthetic_video.write_video(tmp_path / "a.mp4", 10),
        synthetic_video.write_video(tmp_path / "b.mp4", 10, synthetic_video.create_fire(3, 7), scene=1),
    ]
    (tmp_path / "archive").mkdir()
    with av.open(path := tmp_path / "archive" / f"car_{TIMESTAMP}.mp4", "w") as output:
        sources = list(map(av.open, map(str, track_paths)))
        streams = [output.add_stream_from_template(source.streams.video[0]) for source in sources]
        for source, stream in zip(sources, streams, strict=True):
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = stream
                output.mux(packet)
    summary = scan_archive(tmp_path)
    assert [(camera.camera, round(camera.scanned_s)) for camera in summary.cameras] == [
        ("car", 10),
        ("car (track 2)", 10),
    ]
    (fire,) = summary.standing_out
    assert (fire.camera, fire.path) == ("car (track 2)", f"{path.name} (track 2)")
    with av.open(vadscan.export(fire.rank, out=tmp_path / "out")[0] / "playable.mp4") as clip:
        assert max((frame.to_ndarray(format="rgb24")[..., 0] > 240).mean() for frame in clip.decode(video=0)) > 0.02
    path.rename(path.with_name(f"car_{TIMESTAMP} kept.mp4"))
    assert scan_archive(tmp_path).new_s == 0
    assert query_database(
        tmp_path / "out", "select count(*), sum(path like '% kept%') from files where status = 'ok'"
    ) == [(2, 2)]


def test_fragments_are_read_using_their_init_file(tmp_path):
    source_path = synthetic_video.write_video(tmp_path / "a.mp4", 8, synthetic_video.create_fire(4, 8), gop=40)
    with (
        av.open(source_path) as source,
        av.open(tmp_path / "b.mp4", "w", options={"movflags": "frag_keyframe+empty_moov+default_base_moof"}) as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            output.mux(packet)
    content, directory = (tmp_path / "b.mp4").read_bytes(), tmp_path / "archive" / "hall"
    first_offset, second_offset = content.index(b"moof") - 4, content.rindex(b"moof") - 4
    directory.mkdir(parents=True)
    (directory / "1773513720.m4s").write_bytes(content[first_offset:second_offset])
    (directory / "1773513724.m4s").write_bytes(content[second_offset : content.index(b"mfra") - 4])
    assert ["init file" in problem.detail for problem in scan_archive(tmp_path).problems] == [True, True]
    (directory / "init.mp4").write_bytes(content[:first_offset])
    summary = scan_archive(tmp_path)
    assert (summary.problems, round(summary.cameras[0].scanned_s), summary.cameras[0].gaps) == ([], 8, [])
    assert [incident.peak_path for incident in summary.standing_out] == ["hall/1773513724.m4s"]
    assert read_manifest_sources(vadscan.export(1, out=tmp_path / "out")[0])


def test_overlapping_files_report_an_event_and_a_visit_once(tmp_path):
    actors = (synthetic_video.create_walker(8, 16, height_fraction=0.5), synthetic_video.create_fire(18, 21))
    synthetic_video.write_video(tmp_path / "archive" / "gate_20260314_140000.mp4", 24, *actors)
    synthetic_video.write_video(tmp_path / "archive" / "gate_20260314_140005.mp4", 24, *actors, start_offset_s=5)
    summary = scan_archive(tmp_path)
    assert (len(summary.standing_out), summary.visits["person"], summary.cameras[0].looked_at_s) == (
        1,
        1,
        pytest.approx(29),
    )


@pytest.mark.parametrize("zeroed_range", [(0.4, 0.6), (0.3, 0.7)])
def test_reading_resumes_after_zeroed_range_of_transport_stream(tmp_path, zeroed_range):
    path = synthetic_video.write_video(
        tmp_path / "archive" / f"gate_{TIMESTAMP}.ts", 40, synthetic_video.create_fire(34, 38), noise=3
    )
    content = bytearray(path.read_bytes())
    start_index, end_index = (int(fraction * len(content)) for fraction in zeroed_range)
    content[start_index:end_index] = bytes(end_index - start_index)
    path.write_bytes(content)
    summary = scan_archive(tmp_path)
    (camera,), lost_s = summary.cameras, 40 * (zeroed_range[1] - zeroed_range[0])
    assert (camera.looked_at_s, camera.unreadable_s) == (
        pytest.approx(40 - lost_s, abs=3),
        pytest.approx(lost_s, abs=3),
    )
    assert (camera.gaps, [problem.status for problem in summary.problems]) == ([], ["partial"])
    assert "14:00:3" in next(
        incident.started_at for incident in summary.standing_out if incident.kind == "fire or explosion"
    )

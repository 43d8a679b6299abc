"""Which parts of a requested scope count as analyzed, not scanned or not recorded."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.feature_set import StoredSegment
from vadscan.core.scope import Scope
from vadscan.core.video import CameraAssignment, MediaInfo, ScanState, StartTime, VideoRecord
from vadscan.report.coverage import ListedPeriod, compute_coverage

PARIS = ZoneInfo("Europe/Paris")
ORIGIN_TIMESTAMP = datetime(2026, 3, 28, tzinfo=UTC).timestamp()  # Daylight saving time starts the next night.
DURATION_FIELDS = ("looked_at_s", "black_or_frozen_s", "not_scanned_s", "unreadable_s", "not_recorded_s")
MINUTE_OFFSETS = st.integers(0, 3 * 1440)


def compute_camera_coverage(files, scope=Scope(), now=ORIGIN_TIMESTAMP + 1e8, listed_period=ListedPeriod()):  # noqa: B008
    """Return each camera's Coverage. Each of `files` is (camera, start in minutes, duration in minutes, state)."""
    videos, segments_by_video = [], {}
    for video_id, (camera, start_minute, duration_minutes, state) in enumerate(files):
        duration_s, status = 60.0 * duration_minutes, "ok" if state in ("black", "idle", "guessed") else state
        start_source = "guessed: the file's tags" if state == "guessed" else "name"
        covered_s = {"ok": duration_s, "partial": duration_s / 2}.get(status, 0.0)
        video = VideoRecord(
            video_id,
            f"{video_id}.mp4",
            media=MediaInfo(expected_duration_s=duration_s * (state != "unreadable")),
            assignment=CameraAssignment(camera),
            start=StartTime(ORIGIN_TIMESTAMP + 60 * start_minute, start_source, timezone_name="Europe/Paris"),
            scan=ScanState(status, covered_s=covered_s),
        )
        if status in ("ok", "partial"):
            signal_losses_json = json.dumps([["black", 0, duration_s]] * (state == "black"))
            segments_by_video[video_id] = [
                StoredSegment(video_id, video_id, "", 0, covered_s, 9, 1 + (state != "idle"), 0, 0, signal_losses_json)
            ]
        videos.append(video)
    return [camera for camera, _ in compute_coverage(videos, PARIS, segments_by_video, scope, now, listed_period)]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            MINUTE_OFFSETS,
            st.integers(1, 600),
            st.sampled_from(["ok", "ok", "black", "pending", "partial", "unreadable"]),
        ),
        min_size=1,
        max_size=8,
    ),
    st.none() | MINUTE_OFFSETS,
    st.none() | MINUTE_OFFSETS,
    st.none() | st.tuples(st.integers(0, 47), st.integers(0, 47)).filter(lambda bounds: bounds[0] != bounds[1]),
)
def test_durations_sum_to_scope_and_match_brute_force_count(files, since, until, hours):
    since, until = sorted((since, until + 1)) if None not in (since, until) and since != until + 1 else (since, None)
    scope = Scope(
        (),
        *(minute and ORIGIN_TIMESTAMP + 60 * minute for minute in (since or None, until)),
        hours and tuple(1800 * half_hour for half_hour in hours),
    )
    timestamps = ORIGIN_TIMESTAMP + 15 + 30 * np.arange(4 * 2880)
    is_in_scope = scope.contains_timestamps(timestamps, PARIS)
    for camera in compute_camera_coverage(files, scope):
        assert sum(getattr(camera, field_name) for field_name in DURATION_FIELDS) == pytest.approx(camera.scope_s)
        assert min(getattr(camera, field_name) for field_name in DURATION_FIELDS) >= 0
        is_analyzed = np.zeros(len(timestamps), bool)
        for camera_name, start_minute, duration_minutes, state in files:
            is_analyzed[
                2 * start_minute : 2 * start_minute + duration_minutes * {"ok": 2, "partial": 1}.get(state, 0)
            ] |= camera_name == camera.camera
        assert camera.looked_at_s == pytest.approx(30 * (is_analyzed & is_in_scope).sum())
        if scope.since and scope.until:
            assert camera.scope_s == pytest.approx(30 * is_in_scope.sum())


def create_hourly_files(camera, hours, state="ok"):
    return [(camera, 60 * hour, 60, state) for hour in hours]


def test_hours_filter_creates_no_gaps():
    night_scope = Scope(hours=(22 * 3600, 6 * 3600))
    (camera,) = compute_camera_coverage(create_hourly_files("a", [*range(5), *range(20, 29)]), night_scope)
    assert (camera.gaps, camera.not_recorded_s, camera.looked_at_s) == ([], 0, 12 * 3600)


def test_gap_or_unreadable_file_at_scope_boundary_is_counted():
    scope = Scope(since=ORIGIN_TIMESTAMP + 5400, until=ORIGIN_TIMESTAMP + 5 * 3600)
    (camera,) = compute_camera_coverage(
        [*create_hourly_files("a", [0, 2, 3]), *create_hourly_files("a", [1], "unreadable")], scope
    )
    assert (camera.unreadable_s, [gap.duration_s for gap in camera.gaps], len(camera.problems)) == (1800, [3600], 1)
    (camera,) = compute_camera_coverage(create_hourly_files("a", [0, 2, 3, 4]), scope)
    assert [gap.duration_s for gap in camera.gaps] == [1800]


def test_motion_triggered_camera_is_offline_only_after_timeout():
    clips = [("door", start_minute, 1, "ok") for start_minute in (0, 50, 300, 320, 900)]
    door, _ = compute_camera_coverage([*clips, *create_hourly_files("hall", range(24))])
    assert (door.records_on_motion, door.gaps, door.silent_since, door.unseen_s) == (True, [], None, 0)
    door, _ = compute_camera_coverage([*clips, *create_hourly_files("hall", range(72))])
    assert door.silent_since == "2026-03-28T16:01:00+01:00"


def test_single_clips_from_different_days_are_not_reported_offline():
    assert [
        (camera.silent_since, camera.gaps)
        for camera in compute_camera_coverage([("a", 0, 1, "ok"), ("b", 4000, 1, "ok")])
    ] == [(None, [])] * 2


def test_camera_is_offline_only_after_write_delay_and_timeout():
    scope = Scope(since=ORIGIN_TIMESTAMP)
    assert [
        (camera.silent_since, camera.gaps)
        for camera in compute_camera_coverage(create_hourly_files("a", range(9)), scope, ORIGIN_TIMESTAMP + 9.9 * 3600)
    ] == [(None, [])]
    assert (
        compute_camera_coverage(create_hourly_files("a", range(9)), scope, ORIGIN_TIMESTAMP + 12 * 3600)[0].silent_since
        == "2026-03-28T10:00:00+01:00"
    )


@pytest.mark.parametrize(
    "files",
    [
        [("a", 0, 60, "ok"), *(("a", start_minute, 1, "ok") for start_minute in (65, 70, 75, 970))],
        [("a", start_minute, 1, "idle") for start_minute in (0, 5, 10, 15, 970)],
    ],
    ids=["after continuous footage", "without activity"],
)
def test_reconnects_are_not_classified_as_motion_triggered_recording(files):
    (camera,) = compute_camera_coverage(files)
    assert not camera.records_on_motion
    assert max(gap.duration_s for gap in camera.gaps) > 14 * 3600


def test_outage_of_motion_triggered_camera_is_gap_and_does_not_mask_next_outage():
    clips = [("door", start_minute, 1, "ok") for start_minute in (0, 50, 300, 320, 3200, 3300)]
    door, _ = compute_camera_coverage([*clips, *create_hourly_files("hall", range(80))])
    assert (door.records_on_motion, bool(door.silent_since)) == (True, True)
    assert [round(gap.duration_s / 3600) for gap in door.gaps] == [48, 25]


@pytest.mark.parametrize(
    ("running_state", "stopped_state"), [("guessed", "guessed"), ("ok", "guessed"), ("guessed", "ok")]
)
def test_offline_camera_is_detected_from_guessed_timestamps(running_state, stopped_state):
    cameras = compute_camera_coverage(
        [*create_hourly_files("a", range(9), running_state), *create_hourly_files("b", range(3), stopped_state)]
    )
    assert [camera.silent_since for camera in cameras] == [None, "2026-03-28T04:00:00+01:00"]
    assert cameras[1].silent_since_is_guess == (stopped_state == "guessed")


def test_outlier_timestamp_neither_hides_nor_causes_outage():
    cameras = compute_camera_coverage(
        [
            *create_hourly_files("a", range(9)),
            *create_hourly_files("b", range(3)),
            *create_hourly_files("b", [9000], "guessed"),
        ]
    )
    assert [camera.silent_since for camera in cameras] == [None, "2026-03-28T04:00:00+01:00"]


def test_time_outside_listed_period_counts_as_not_scanned():
    clips = [("door", start_minute, 1, "ok") for start_minute in (100, 150, 300, 320)]
    scope = Scope(since=ORIGIN_TIMESTAMP, until=ORIGIN_TIMESTAMP + 600 * 60)
    (door,) = compute_camera_coverage(
        clips, scope, listed_period=ListedPeriod(ORIGIN_TIMESTAMP + 60 * 60, ORIGIN_TIMESTAMP + 400 * 60)
    )
    assert (door.not_scanned_s, door.pause_s, door.silent_since) == (260 * 60, 336 * 60, None)


def test_camera_starting_after_scope_has_gap():
    _, late_camera = compute_camera_coverage(
        [*create_hourly_files("a", range(9)), *create_hourly_files("b", [8])],
        Scope(since=ORIGIN_TIMESTAMP, until=ORIGIN_TIMESTAMP + 3600),
    )
    assert late_camera.gap_s == 3600


def test_open_ended_scope_reports_its_end_and_counts_long_outage_as_gap():
    (current,) = compute_camera_coverage(
        create_hourly_files("a", range(9)), Scope(since=ORIGIN_TIMESTAMP), ORIGIN_TIMESTAMP + 9.5 * 3600
    )
    (clips,) = compute_camera_coverage([("a", 0, 1, "ok")], Scope(since=ORIGIN_TIMESTAMP), ORIGIN_TIMESTAMP + 9 * 3600)
    assert (current.current_until, clips.gap_s) == ("2026-03-28T10:00:00+01:00", 9 * 3600 - 60)

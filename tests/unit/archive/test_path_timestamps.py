"""Tests of parsing cameras and times from paths, and of validating them against file metadata."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from helpers.databases import open_empty_database
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vadscan.archive.assignment import assign_cameras
from vadscan.archive.catalog import Catalog
from vadscan.archive.path_parser import parse_path
from vadscan.archive.start_times import resolve_local_time
from vadscan.config.settings import Settings
from vadscan.core.video import FileState, MediaInfo, VideoRecord

NEW_YORK = ZoneInfo("America/New_York")
SETTINGS = Settings(timezone="America/New_York")
COPY_MTIME = datetime(2026, 12, 30, 12, tzinfo=UTC).timestamp()


def to_timestamp(text):
    return datetime.fromisoformat(text).replace(tzinfo=NEW_YORK).timestamp()


def assign_videos(*files, root="/mnt/cctv"):
    """Assign cameras and start times to videos that cannot be opened, and return them.

    Each of `files` is a name, (name, duration_s) or (name, duration_s, mtime).
    """
    with open_empty_database() as db:
        catalog = Catalog(db)
        catalog.roots[False] = Path(root)
        for video_id, file in enumerate(files, 1):
            name, duration_s, mtime = (file, 10, COPY_MTIME) if isinstance(file, str) else (*file, COPY_MTIME)[:3]
            catalog.videos[video_id] = VideoRecord(
                video_id, name, file=FileState(is_missing=True, mtime_ns=int(mtime * 1e9)), media=MediaInfo(duration_s)
            )
        assign_cameras(db, SETTINGS, catalog, SimpleNamespace(map=lambda *_: ()), False)
    return list(catalog.videos.values())


def resolve_times(*files):
    return [((video.format_iso() or "")[5:19], video.start.source) for video in assign_videos(*files)]


# (path, camera, local start) in the naming formats of real recorders. The local time zone is UTC-4.
PATH_CASES = [
    ("recordings/2026-03-14/19/gate/05.20.mp4", "gate", "15:05:20"),
    ("recordings/2026-03/14/19/gate/05.20.mp4", "gate", "15:05:20"),
    ("recordings/2026-03-14/19/gate@sub/05.20.mp4", "gate", "15:05:20"),
    ("clips/previews/gate/1773513720.0-1773513730.0.mp4", "gate", "14:42:00"),
    ("exports/gate_20260314_030000-20260314_030010_abc123.mp4", "gate", "03:00:00"),
    ("ch01_00000000072000000.mp4", "ch01", None),
    ("yard/datadir0/hiv00007.mp4", "yard", None),
    ("SERIAL/2026-03-14/001/dav/14/14.05.20-14.06.02[M][0@0][0].dav", "SERIAL", "14:05:20"),
    ("SERIAL/2026-03-14/002/dav/14/14.05.20-14.06.02[M][0@0][0].dav", "002", "14:05:20"),
    ("NVR_ch1_main_20260314140000_20260314140010.dav", "NVR_ch1", "14:00:00"),
    ("door/Mp4Record/2026-03-14/RecM02_DST20260314_140520_140544_6732828_983366.mp4", "door", "14:05:20"),
    ("2026/03/14/Gate_00_20260314140520.mp4", "Gate", "14:05:20"),
    ("2026/03/14/Gate_01_20260314140520.mp4", "Gate_01", "14:05:20"),
    ("2026/03/14/AABBCCDDEEFF_0_rotating_1773515120000.ubv", "AABBCCDDEEFF", "15:05:20"),
    ("New/gate.20260314_190520Z.bvr", "gate", "15:05:20"),
    ("videos/GROUP/MONITOR/2026-03-14T14-00-00.mp4", "MONITOR", "14:00:00"),
    ("Camera2/2026-03-14/14-05-20.mp4", "Camera2", "14:05:20"),
    ("Gate/20260314PM/Gate-20260314-140520-1773515120000-7.mp4", "Gate", "15:05:20"),
    ("porch/record/20260314/14/05.mp4", "porch", "14:05:00"),
    ("SentryClips/2026-03-14_14-15-00/2026-03-14_14-05-20-front.mp4", "front", "14:05:20"),
    ("1/26/03/14/12/03/10/7-video.mp4", "1", "12:03:10"),
    ("1/123/123-video.mp4", "1", None),
    ("01-20260314140000.mp4", "cctv", "14:00:00"),
    ("shed/0-01-20260314140000.mp4", "shed", "14:00:00"),
    ("Front Door - 3-14-2026, 11.21.12pm.mp4", "Front Door", "23:21:12"),
    ("G4 Pro 3-14-2026, 14.05.00 PDT - 3-14-2026, 14.05.10 PDT.mp4", "G4 Pro", "17:05:00"),
    ("Gate/2026-03-14/2026-03-14T14-00-10 motion.mp4", "Gate", "14:00:00"),
    ("porch/2026-03-14/10hour/mp4/10.22.28-10.22.38[M][0@0][0].mp4", "porch", "10:22:28"),
    ("Cam120260314-084321-1773477801.mp4", "Cam1", "04:43:21"),
    ("hall/1773513720.m4s", "hall", "14:42:00"),
    ("hall/2026Y03M14D14H/E122M37S02.mp4", "hall", "14:22:37"),
    ("2026-03-14T12_06_04+00_00.mp4", "cctv", "08:06:04"),
    ("Porch_2026-03-14T10_30_54-0800.mp4", "Porch", "14:30:54"),
    ("dock_20260314_140000_UTC.mp4", "dock", "10:00:00"),
    ("unifi/Gate a1b2 - 2026-03-14 - 14.42.03-0400.mp4", "Gate a1b2", "14:42:03"),
    ("tapo/1773513723-1773513733.mp4", "tapo", "14:42:03"),
    ("MIJIA_RECORD_VIDEO/2026031414/42M03S_1773513723.mp4", "MIJIA_RECORD_VIDEO", "14:42:03"),
    ("aqara/20260314/144203.mp4", "aqara", "14:42:03"),
    ("viseron/2026-03-14/14:42:03.mp4", "viseron", "14:42:03"),
    ("dmy/lane_14-03-2026_14-42-03.mp4", "lane", "14:42:03"),
    ("garden/00_20260314140000_20260314140010.mp4", "garden", "14:00:00"),
    ("north/MDalarm_20260314_140000.mp4", "north", "14:00:00"),
    ("hall/2026-03-14T14:00:00 #1 100%.mp4", "hall", "14:00:00"),
    ("hall/2026-03-14T14:00:00+01:00.mp4", "hall", "09:00:00"),
    ("phone/VID_20260314_140520.mp4", "phone", "14:05:20"),
    ("Front Door 2026-03-14 14.05.20.mp4", "Front Door", "14:05:20"),
    ("hall/2026-03-14 02.05.20 PM.mp4", "hall", "14:05:20"),
    ("hall/Screen 2026-03-14 at 12.05.20\u202fAM.mov", "Screen", "00:05:20"),
    ("hall/20260314_140000_Europe_Berlin.mp4", "hall", "09:00:00"),
    ("hall/20260314_140000 GMT+2.mp4", "hall", "08:00:00"),
    ("hall/14-05-20_2026-03-14.mp4", "hall", "14:05:20"),
    ("hall/20260314_0900-0901.mp4", "hall", "09:00:00"),
    ("gate_2026-03-14/140520.mp4", "gate", "14:05:20"),
    ("hall/2026-03-14_14-05-20/video.mp4", "hall", "14:05:20"),
    ("hall/2026/March/14/2pm/05.20.mp4", "hall", "14:05:20"),
    ("hall/20261399_140520.mp4", "hall", None),
    ("hall/Assault018_x264.mp4", "hall", None),
    ("hall/1234567890.mp4", "hall", None),
    ("hall/clip-1773513720af.mp4", "hall", None),
]


@pytest.mark.parametrize(("name", "camera", "start"), PATH_CASES)
def test_camera_and_start_are_parsed_from_recorder_path(name, camera, start):
    (video,) = assign_videos(name)
    assert (video.camera, video.format_iso()) == (camera, start and f"2026-03-14T{start}-04:00")
    assert not video.is_time_guessed()


def test_date_is_parsed_from_archive_root():
    (video,) = assign_videos("14-05-20.mp4", root="/mnt/gate/2026-03-14")
    assert (video.camera, video.format_iso()) == ("gate", "2026-03-14T14:05:20-04:00")
    for root, start in (
        ("/mnt/2026-03-14", "2026-03-14"),
        ("/mnt/backup-2026-03-14", None),
        ("/2026-03-14/gate", None),
    ):
        assert assign_videos("a.mp4", root=root)[0].format_iso() == start


DATE_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%Y_%m_%d", "%Y.%m.%d", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d%m%Y", "%m%d%Y"]
DATE_FORMATS += ["%d %b %Y", "%B %d, %Y", "%Y-%b-%d", "%d%b%Y"]
TIME_FORMATS = ["%H-%M-%S", "%H%M%S", "%H.%M.%S", "%H:%M:%S", "%Hh%Mm%Ss", "%I.%M.%S %p", "%I-%M-%S%p", "%H_%M_%S"]

PATH_FORMATS = st.one_of(
    st.tuples(
        st.sampled_from(DATE_FORMATS),
        st.sampled_from(["_", " ", "-", "T", " at "]),
        st.sampled_from(TIME_FORMATS),
        st.sampled_from(["", "%z", " %Z", "_event"]),
    )
    .map("".join)
    .flatmap(lambda stem: st.sampled_from([f"@/{stem}", f"@_{stem}", f"site/@ - {stem}", f"@/%Y-%m/rec_{stem}"])),
    st.tuples(
        st.sampled_from([*DATE_FORMATS, "%Y/%m/%d", "%Y-%m/%d", "%Y%m/%d"]),
        st.sampled_from([*TIME_FORMATS, "%H/%M-%S", "%H/%H%M%S", "%H/%MM%SS"]),
    ).map(lambda formats: "@/{}/{}".format(*formats)),
    st.sampled_from(["@/!", "@_!000", "@/%Y%m%d/!", "@/%Y%m%d%H%M%S", "@-%Y%m%d%H%M%S"]),
)

CAMERAS = st.lists(
    st.sampled_from(["gate", "Back door", "cam2", "ch_03", "Küche", "Door 1", "north_yard"]),
    min_size=1,
    max_size=3,
    unique=True,
)

TIME_STEPS = st.lists(st.integers(0, 60 * 86_400 // 97), min_size=1, max_size=4, unique=True)


@given(CAMERAS, st.lists(PATH_FORMATS, min_size=3, max_size=3), TIME_STEPS)
@settings(max_examples=400)
@example(["gate", "cam2"], ["@_%d_%m_%Y_%H_%M_%S", "@_%d-%m-%Y_%H-%M-%S"], [1])
def test_camera_and_start_round_trip_through_any_path_format(cameras, path_formats, steps):
    # Day 13 disambiguates the order of day and month.
    starts = [datetime(2026, 4, 13, 7, 0, 1, tzinfo=NEW_YORK) + timedelta(seconds=97 * step) for step in {0, *steps}]
    expected = {
        start.strftime(path_format).replace("@", camera).replace("!", f"{start.timestamp():.0f}") + ".mp4": (
            camera,
            start.timestamp(),
        )
        for camera, path_format in zip(cameras, path_formats, strict=False)
        for start in starts
    }
    videos = assign_videos(*expected)
    assert {video.name: (video.camera, video.start.timestamp) for video in videos} == expected


@given(st.text(alphabet="0123456789-_./TZ+ :apmM", max_size=60))
@settings(max_examples=500)
def test_arbitrary_name_parses_to_none_or_a_plausible_time(name):
    time = parse_path("/mnt", f"{name}.mp4", ()).time
    assert time is None or all(1900 <= start.year < 2100 for start in time.starts.values())


GUESSED_ORDER = "guessed: day and month may be the other way round"


def test_date_order_is_resolved_by_other_files_or_mtime_or_marked_as_guessed():
    ambiguous_name = "a/03-04-2026_10-00-00.mp4"
    assert resolve_times(ambiguous_name) == [("03-04T10:00:00", GUESSED_ORDER)]
    assert resolve_times(ambiguous_name, "a/13-04-2026_10-00-00.mp4")[0] == ("04-03T10:00:00", "name")
    assert resolve_times(ambiguous_name, "a/03-14-2026_10-00-00.mp4")[0] == ("03-04T10:00:00", "name")
    assert resolve_times(ambiguous_name, "b/13-04-2026_10-00-00.mp4")[0][1] == GUESSED_ORDER
    assert resolve_times((ambiguous_name, 10, to_timestamp("2026-04-03 10:00:10"))) == [("04-03T10:00:00", "name")]
    assert resolve_times(*(f"a/0{day}-04-2026_10-00-00.mp4" for day in (1, 2, 3)))[2] == ("04-03T10:00:00", "name")
    assert resolve_times("a/04-04-2026_10-00-00.mp4") == [("04-04T10:00:00", "name")]
    assert resolve_times("a/260314_100000.mp4")[0] == ("03-14T10:00:00", GUESSED_ORDER)
    assert resolve_times(("a/140326_100000.mp4", 10, to_timestamp("2026-03-14 10:00:10"))) == [
        ("03-14T10:00:00", "name")
    ]


def test_ambiguous_timezone_abbreviation_is_marked_as_guessed():
    assert resolve_times("a/20260314_100000 IST.mp4")[0][1] == "guessed: several zones are called IST"


def test_repeated_daylight_saving_hour_is_resolved_by_mtime_or_marked_as_guessed():
    wall_time, first_timestamp, paris = (
        datetime(2026, 10, 25, 2, 30),
        datetime(2026, 10, 25, 0, 30, tzinfo=UTC).timestamp(),
        ZoneInfo("Europe/Paris"),
    )
    assert resolve_local_time(wall_time, paris, first_timestamp + 3660, 60) == (first_timestamp + 3600, False)
    assert resolve_local_time(wall_time, paris, first_timestamp + 60, 60) == (first_timestamp, False)
    assert resolve_local_time(wall_time, paris, first_timestamp + 1e6, 60) == (first_timestamp, True)


def test_end_time_in_name_is_detected_from_neighbors_or_mtime():
    end_named_files = [("a/20260314_100010.mp4", 10), ("a/20260314_100040.mp4", 30), ("a/20260314_100100.mp4", 20)]
    assert [start for start, _ in resolve_times(*end_named_files)] == [
        "03-14T10:00:00",
        "03-14T10:00:10",
        "03-14T10:00:40",
    ]
    start_named_files = [("a/20260314_100000.mp4", 10), ("a/20260314_100010.mp4", 30), ("a/20260314_100040.mp4", 20)]
    assert {source for _, source in resolve_times(*start_named_files)} == {"name"}
    (video,) = assign_videos(("a/20260314_100100.mp4", 60, to_timestamp("2026-03-14 10:01:00.4")))
    assert (video.start.timestamp, video.is_time_guessed(), video.is_hour_guessed()) == (
        to_timestamp("2026-03-14 10:00"),
        True,
        False,
    )
    assert resolve_times(("a/20260314_100100.mp4", 60, to_timestamp("2026-03-14 10:02:00"))) == [
        ("03-14T10:01:00", "name")
    ]


def test_timelapse_is_detected_and_scales_the_clock():
    hourly_files = [(f"a/20260314_{hour}0000.mp4", 10, to_timestamp(f"2026-03-14 {hour + 1}:00")) for hour in (10, 11)]
    for videos in (assign_videos(*hourly_files), assign_videos("a/20260314_110000-20260314_120000.mp4")):
        assert (videos[-1].format_iso(5), videos[-1].start.source) == (
            "2026-03-14T11:30:00-04:00",
            "guessed: a time-lapse",
        )
    assert {source for _, source in resolve_times(*(name for name, _, _ in hourly_files))} == {"name"}


def test_date_without_time_is_retained():
    assert resolve_times("1/2026-03-14/7/7-video.mp4") == [("03-14", "date")]
    assert resolve_times(("1/2026-03-14/7/7-video.mp4", 10, to_timestamp("2026-03-14 09:00:10"))) == [
        ("03-14T09:00:00", "guessed: the file's date")
    ]


def test_counters_are_not_parsed_as_times_or_utc_offsets():
    assert resolve_times("a/2026-03-14/000001.mp4", "a/2026-03-14/000002.mp4") == [("03-14", "date")] * 2
    numbered_names = [f"a/20260314_10{minute:02}00-{98 + minute:04}.mp4" for minute in range(4)]
    assert resolve_times(*numbered_names)[2] == ("03-14T10:02:00", "name")


def test_files_sharing_a_directory_timestamp_are_consecutive():
    first, second = assign_videos("a/2026-03-14_10-00-00/part1.mp4", "a/2026-03-14_10-00-00/part2.mp4")
    assert (second.start.timestamp - first.start.timestamp, first.is_time_guessed(), second.is_time_guessed()) == (
        10,
        False,
        True,
    )


@pytest.mark.parametrize("year", [1970, 2000, 2021])
def test_start_is_derived_from_mtime_after_clock_reset(year):
    valid_file, reset_file = (
        ("a/20260314_100000.mp4", 10, to_timestamp("2026-03-14 10:00:10")),
        (f"a/{year}0101_000500.mp4", 10, to_timestamp("2026-03-15 08:00:10")),
    )
    assert resolve_times(valid_file, reset_file)[1] == (
        "03-15T08:00:00",
        "guessed: the camera's clock seems to have been reset",
    )

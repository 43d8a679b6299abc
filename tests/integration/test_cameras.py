"""Files are grouped into the right cameras, and a camera is found under each of its names."""

import unicodedata

import cv2
import numpy as np
import pytest
from helpers import synthetic_video
from helpers.scans import scan_archive

import vadscan


def draw_infrared(image, _):
    """Simulate infrared, which changes the relative brightness of surfaces."""
    image[:] = np.roll(255 - cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 40, axis=0)[..., None] // 2


def draw_no_video_screen(image, _):
    image[:] = (0, 0, 160)
    cv2.putText(image, "NO VIDEO", (80, 100), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)


EFFECTS = {
    "n": (draw_infrared,),
    "v": (draw_no_video_screen,),
    "k": (synthetic_video.create_effect(0, 99, np.zeros_like),),
}


def count_files_by_camera(root, files):
    """Write `files`, which maps names to a scene number or a key of EFFECTS, and return each camera's file count."""
    for name, scene in files.items():
        synthetic_video.write_video(
            root / "cctv" / name,
            4,
            *EFFECTS.get(scene, ()),
            scene=0 if scene in EFFECTS else scene,
            fps=2,
            size=(320, 180),
        )
    return {camera.camera: camera.files for camera in vadscan.plan(root / "cctv", out=root / "out").cameras}


TIMESTAMPS = [f"20260314_14{minute:02}00" for minute in range(0, 60, 7)]

GROUPING_CASES = {
    "a prefix that cameras share": (
        {f"{directory}/ipcv_{TIMESTAMPS[0]}.mp4": scene for scene, directory in enumerate(("hall", "shop"))},
        {"hall": 1, "shop": 1},
    ),
    "the same names at two sites": (
        {
            f"{site}/{name}_{TIMESTAMPS[0]}.mp4": 2 * site_index + index
            for site_index, site in enumerate(("a", "b"))
            for index, name in enumerate(("gate", "yard"))
        },
        {"a/gate": 1, "a/yard": 1, "b/gate": 1, "b/yard": 1},
    ),
    "one camera in two folders": (
        {f"New/gate.{TIMESTAMPS[0]}.mp4": 1, f"Stored/gate.{TIMESTAMPS[1]}.mp4": 1},
        {"gate": 2},
    ),
    "a counter of events": (
        {f"0{index + 1}-{TIMESTAMPS[index]}.mp4": scene for index, scene in enumerate((0, "n", 0))},
        {"cctv": 3},
    ),
    "cameras and counters": (
        {f"{camera}-{index + 7:02}-{TIMESTAMPS[index]}.mp4": camera for camera in (0, 1) for index in range(3)},
        {"0": 3, "1": 3},
    ),
    "a counter after the camera": ({f"gate_{index:04}_{TIMESTAMPS[index]}.mp4": 1 for index in range(3)}, {"gate": 3}),
    "a folder for each event": ({f"gate/{index:04}/{TIMESTAMPS[index]}.mp4": 1 for index in range(3)}, {"gate": 3}),
    "hour folders": ({f"gate/2026-03-14/{hour}hour/mp4/{hour}.22.28.mp4": 1 for hour in (10, 11)}, {"gate": 2}),
    "kinds of event": (
        {f"gate/alarm_{TIMESTAMPS[0]}.mp4": 0, f"gate/rec_{TIMESTAMPS[1]}_person.mp4": "n"},
        {"gate": 2},
    ),
    "the camera after the time": (
        {
            f"{TIMESTAMPS[index]}_{name}.mp4": scene
            for scene, name in enumerate(("front", "rear"))
            for index in range(2)
        },
        {"front": 2, "rear": 2},
    ),
    "two scenes at once under one name": (
        {"gate/x_20260314_140000.mp4": 1, "gate/x_20260314_140001.mp4": 2, "gate/x_20260314_150000.mp4": 2},
        {"x": 1, "x (view 2)": 2},
    ),
    "night, black and a caption": (
        {f"room/{TIMESTAMPS[index]}.mp4": scene for index, scene in enumerate((0, "n", "k", "v", 0))},
        {"room": 5},
    ),
    "the same at the top": (
        {f"{TIMESTAMPS[index]}.mp4": scene for index, scene in enumerate((0, "n", "k", "v", 0))},
        {"cctv": 5},
    ),
    "a patrol": ({f"20260314_1400{4 * index:02}.mp4": index % 3 for index in range(6)}, {"cctv": 6}),
    "a pile of exports": (
        {f"{TIMESTAMPS[index]}.mp4": index % 2 + 1 for index in range(3)},
        {"cctv": 2, "cctv (view 2)": 1},
    ),
    "a caption without a clock": ({"a.mp4": 1, "b.mp4": "v"}, {"cctv": 2}),
}


@pytest.mark.parametrize(("files", "expected"), GROUPING_CASES.values(), ids=GROUPING_CASES)
def test_files_are_grouped_into_expected_cameras(tmp_path, files, expected):
    assert count_files_by_camera(tmp_path, files) == expected


def test_settings_and_options_accept_previous_name_of_renamed_camera(tmp_path):
    synthetic_video.write_video(
        tmp_path / "archive" / "hall" / f"ipcv_{TIMESTAMPS[0]}.mp4",
        6,
        synthetic_video.create_walker(1, 5, height_fraction=0.5),
    )
    assert [camera.camera for camera in scan_archive(tmp_path).cameras] == ["ipcv"]
    (tmp_path / "out" / "settings.toml").write_text(
        "[cameras.ipcv]\nclock_offset_s = 60\n[[rules]]\nname = 'Any'\ncamera = 'ipcv'"
    )
    synthetic_video.write_video(tmp_path / "archive" / "shop" / f"ipcv_{TIMESTAMPS[0]}.mp4", 2, scene=1)
    summary = scan_archive(tmp_path, cameras=["ipcv"])
    assert [(camera.camera, camera.first[11:19]) for camera in summary.cameras] == [
        ("hall", "14:01:00"),
        ("shop", "14:01:00"),
    ]
    assert [(incident.camera, incident.kind) for incident in summary.standing_out] == [("hall", "Any")]
    assert not [note for note in summary.notes if "ipcv" in note]


def test_names_match_across_unicode_normalization_forms(tmp_path):
    synthetic_video.write_video(tmp_path / "archive" / unicodedata.normalize("NFD", f"Küche_{TIMESTAMPS[0]}.mp4"), 2)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "settings.toml").write_text(
        unicodedata.normalize("NFD", "[cameras.'KÜCHE']\nclock_offset_s = 5"), "utf-8"
    )
    assert [(camera.camera, camera.first[11:19]) for camera in scan_archive(tmp_path, cameras=["küche"]).cameras] == [
        ("Küche", "14:00:05")
    ]
    (tmp_path / "labels.csv").write_text(f"video,start_s,end_s\nKüche_{TIMESTAMPS[0]}.mp4,0,1", "utf-8")
    assert vadscan.evaluate(tmp_path / "labels.csv", tmp_path / "out").videos == 1

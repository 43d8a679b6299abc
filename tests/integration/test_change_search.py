"""Change search in a region of interest."""

import json
from datetime import datetime

import cv2
import pytest
from helpers import synthetic_video
from helpers.command_line import invoke_cli
from helpers.outputs import query_database
from helpers.scans import scan_archive

import vadscan

PARCEL_BOX = "0.55,0.6,0.7,0.9"


def draw_parcel(image, time_s):
    if 50 <= time_s < 400:
        cv2.rectangle(image, (182, 120), (216, 152), (170, 120, 60), -1)
        cv2.line(image, (199, 120), (199, 152), (230, 220, 190), 3)


def apply_dimming(image, time_s):
    """Darken `image` gradually, with an abrupt drop at 250 s."""
    image[:] = cv2.convertScaleAbs(image, alpha=(1 - time_s / 1500) * (0.6 if time_s > 250 else 1))


def scan_porch(root):
    """Scan footage with a parcel from 50 s to 400 s, five walkers and fading light."""
    walkers = [
        synthetic_video.create_walker(start_s, start_s + 8, height_fraction=0.5) for start_s in (20, 120, 180, 300, 440)
    ]
    for start_s in (0, 240):
        name = f"porch_20260314_14{start_s // 60:02}00.mp4"
        synthetic_video.write_video(
            root / "archive" / name,
            240,
            draw_parcel,
            *walkers,
            apply_dimming,
            start_offset_s=start_s,
            size=(320, 180),
            fps=2,
            gop=4,
            noise=2,
        )
    scan_archive(root, top=0)


@pytest.fixture
def porch_output(shared_scans):
    return shared_scans.copy(scan_porch) / "out"


def test_changes_detects_parcel_and_ignores_occlusion_and_illumination(porch_output):
    changes = json.loads(invoke_cli("changes", "--box", PARCEL_BOX, "--json", "--out", porch_output).stdout)
    times = [datetime.fromisoformat(change["at"]) for change in changes]
    assert [60 * time.minute + time.second for time in times] == [
        pytest.approx(50, abs=1.5),
        pytest.approx(400, abs=1.5),
    ]
    before, after = (cv2.imread(changes[0][name])[125:150, 185:195, 2].mean() for name in ("before", "after"))
    assert after > before + 20
    assert vadscan.changes(out=porch_output, box=(0.1, 0.6, 0.3, 0.9)) == []


def test_changes_detects_object_that_only_partly_overlaps_box(porch_output):
    changes = vadscan.changes(out=porch_output, box=(0.56, 0.66, 0.62, 0.75))
    assert [change.offset_s for change in changes] == [pytest.approx(50, abs=1.5), pytest.approx(160, abs=1.5)]


def test_changes_accepts_zone_and_scope(porch_output):
    (porch_output / "settings.toml").write_text("[cameras.porch.zones]\nmat = [0.55, 0.6, 0.7, 0.9]")
    (removal,) = vadscan.changes(out=porch_output, zone="Mat", since="2026-03-14 14:03")
    assert (removal.path, removal.earliest <= removal.at <= removal.latest) == ("porch_20260314_140400.mp4", True)


def test_changes_reports_unsearchable_footage_in_caveats_and_conclusion(porch_output):
    output_directory = porch_output
    assert vadscan.changes(out=output_directory, box="0.1,0.6,0.3,0.9").caveats == []
    query_database(output_directory, "update videos set missing = 1 where path like '%140400.mp4'")
    result = vadscan.changes(out=output_directory, box="0.1,0.6,0.3,0.9")
    assert (result, result.caveats) == ([], ["1 file could not be looked at, being gone from the archive."])
    assert (
        invoke_cli("changes", "--box", PARCEL_BOX, "--out", output_directory)
        .stdout.splitlines()[-1]
        .endswith(result.caveats[0])
    )
    query_database(output_directory, "update videos set missing = 0, status = 'unreadable' where missing")
    assert "1 file could not be read." in vadscan.changes(out=output_directory, box="0.1,0.6,0.3,0.9").conclusion

"""Evaluation of a scan against labels."""

import json

import numpy as np
import pytest
from helpers.command_line import assert_one_line_error, invoke_cli

import vadscan

VALID_CSV = "video,duration_s,start_s,end_s\n05.00.mp4,10,4.0,7.0\n00.00.mp4,10,,\n"


def test_csv_ucf_and_mask_labels_give_equal_results(scanned_archive, tmp_path):
    (tmp_path / "a.csv").write_text(VALID_CSV)
    (tmp_path / "ucf.txt").write_text("05.00.mp4  Arson  41  70  -1  -1  \n00.00.mp4  Normal  -1  -1  -1  -1  \n")
    np.save(tmp_path / "05.00.npy", np.repeat([0, 1, 0], [40, 30, 30]))
    np.save(tmp_path / "00.00.npy", np.zeros(100))
    csv_result, ucf_result, mask_result = (
        vadscan.evaluate(tmp_path / name, scanned_archive / "out", [3]) for name in ("a.csv", "ucf.txt", "")
    )
    assert csv_result == ucf_result == mask_result
    assert csv_result.measures["micro_auc"] > 95
    assert (csv_result.reviews[0].found, 0.3 < csv_result.reviews[0].minutes < 0.6) == (1, True)


def test_incorrect_labels_give_low_auc(scanned_archive, tmp_path):
    (tmp_path / "a.csv").write_text("video,start_s,end_s\nyard/05.00.mp4,0,2\n")
    result = json.loads(invoke_cli("evaluate", tmp_path / "a.csv", "--out", scanned_archive / "out", "--json").stdout)
    assert result["measures"]["micro_auc"] < 40
    assert result["measures"]["video_auc"] is None


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("other.mp4,10,1,2", "not among the scanned"),
        ("05.00.mp4,10,7,4", "line 4"),
        ("05.00.mp4,10,four,7", "'four'"),
        ("05.00.mp4,10,4,5,7,5", "decimal comma"),
        ("05.00.mp4,10,400,700", "lasts 10.0 s"),
    ],
)
def test_invalid_label_row_raises_descriptive_error(scanned_archive, tmp_path, row, expected_message):
    (tmp_path / "a.csv").write_text(VALID_CSV + row)
    with pytest.raises(vadscan.VadscanError, match=expected_message):
        vadscan.evaluate(tmp_path / "a.csv", scanned_archive / "out")


def test_csv_without_header_row_is_rejected(scanned_archive, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    assert_one_line_error(invoke_cli("evaluate", tmp_path / "a.csv", "--out", scanned_archive / "out"), "no header row")


def test_evaluate_reports_detected_incidents_and_false_alarms_per_day(scanned_archive, tmp_path):
    (tmp_path / "labels.csv").write_text("video,start_s,end_s\n59.20.mp4,8,10\nyard/00.00.mp4,1,2\nyard/05.00.mp4,,")
    lines = invoke_cli("evaluate", tmp_path / "labels.csv", "--out", scanned_archive / "out").stdout.splitlines()
    assert lines[1:3] == [
        "Incidents found: 1 of 2",
        "False alarms: 1 in 10 s of normal footage, or 8,640.0 per camera-day",
    ]

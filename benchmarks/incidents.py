"""Print detections and false alarms per dataset, and tune MARGIN_UNIT: python benchmarks/incidents.py FOOTAGE WORK"""

import shutil
from collections import Counter

import numpy as np
from labelled import Datasets, is_expected_kind
from timing import print_row, print_table_header

import vadscan
from vadscan.utils.formatting import format_duration
from vadscan.verification import zero_shot

MIXED_DATASETS = ("streets", "falls", "crimes", "ordinary")
MARGIN_UNITS = np.arange(0.012, 0.0301, 0.001).round(3)  # candidates for ZeroShotConfig.margin_unit
FALSE_ALARM_COST = 2  # One false alarm cancels this many detected incidents.


def count_outcomes(name, ground_truths, summary, path_prefix=""):
    counts = Counter()
    for truth in ground_truths:
        incidents = [incident for incident in summary.incidents if incident.peak_path == path_prefix + truth.video.path]
        alarms = [incident for incident in incidents if incident.grade != "faint"]
        if truth.intervals_s:
            hits = [
                incident
                for incident in alarms
                if any(incident.start_s <= end_s and start_s <= incident.end_s for start_s, end_s in truth.intervals_s)
            ]
            has_expected_kind = bool(hits) and is_expected_kind(name, truth.video.path, hits[0].kind)
            counts.update(incidents=1, found=bool(hits), fitting=has_expected_kind)
        else:
            strong_count = sum(incident.grade == "strong" for incident in incidents)
            accusation_count = sum(
                incident.signal == "description" and incident.kind not in ("visit", "activity")
                for incident in incidents
            )
            counts.update(
                normal_s=truth.video.scan.covered_s, false=len(alarms), strong=strong_count, accused=accusation_count
            )
    return counts


def print_counts(title, counts, has_comparable_kinds=True):
    """Print one table row. The paper's prompt set has different kinds, so its kind columns are left empty."""
    detection_cells = (
        (f"{counts['found']} of {counts['incidents']}", str(counts["fitting"]) * has_comparable_kinds)
        if counts["incidents"]
        else ("", "")
    )
    false_alarm_cells = (
        f"{counts['false']} in {format_duration(counts['normal_s'])}",
        str(counts["strong"]),
        str(counts["accused"]) * has_comparable_kinds,
    )
    print_row(title, *detection_cells, *(false_alarm_cells if counts["normal_s"] else [""] * 3))


def main(datasets):
    column_titles = ("found", "under a fitting kind", "false alarms", "strong", "accusations")
    scans = {name: datasets.scan_dataset(name) for name in (*MIXED_DATASETS, "home", "fights", "walkway")}
    ground_truths = {
        name: datasets.load_ground_truths(name, output_directory) for name, (output_directory, _) in scans.items()
    }
    print_table_header("set", *column_titles)
    for name, (_, summary) in scans.items():
        print_counts(name, count_outcomes(name, ground_truths[name], summary))
    for name in (name for name in MIXED_DATASETS if not (datasets.work_directory / "mixed" / name).exists()):
        shutil.copytree(datasets.footage_directory / name, datasets.work_directory / "mixed" / name)
    mixed_summary = vadscan.scan(datasets.work_directory / "mixed", out=datasets.work_directory / "mixed-out", top=0)
    print_counts(
        "the first four as one archive",
        sum(
            (
                count_outcomes(dataset, ground_truths[dataset], mixed_summary, f"{dataset}/")
                for dataset in MIXED_DATASETS
            ),
            Counter(),
        ),
    )
    for name in (*MIXED_DATASETS, "home"):
        summary = vadscan.rerank(out=scans[name][0], method="paper", location="paper", top=0)
        print_counts(
            f"{name}, `--method paper`", count_outcomes(name, ground_truths[name], summary), has_comparable_kinds=False
        )
        vadscan.rerank(out=scans[name][0], method="default", location="house" if name == "home" else "general", top=0)

    half_counts, default_margin_unit = {}, zero_shot.CONFIG.margin_unit
    for margin_unit in [*MARGIN_UNITS.tolist(), default_margin_unit]:
        zero_shot.CONFIG = zero_shot.ZeroShotConfig(margin_unit=margin_unit)
        summaries = {name: vadscan.rerank(out=scans[name][0], top=0) for name in MIXED_DATASETS}
        half_counts[margin_unit] = [
            sum(
                (
                    count_outcomes(dataset, ground_truths[dataset][half::2], summaries[dataset])
                    for dataset in MIXED_DATASETS
                ),
                Counter(),
            )
            for half in (0, 1)
        ]
    print_table_header("the bar", *column_titles)
    for half, name in enumerate(("odd", "even")):
        utilities = np.array(
            [
                half_counts[margin_unit][half]["found"] - FALSE_ALARM_COST * half_counts[margin_unit][half]["false"]
                for margin_unit in MARGIN_UNITS
            ]
        )
        best_units = MARGIN_UNITS[utilities == utilities.max()].tolist()
        print_counts(
            f"{best_units[len(best_units) // 2]}, chosen on the {name} videos, on the others",
            half_counts[best_units[len(best_units) // 2]][1 - half],
        )


if __name__ == "__main__":
    main(Datasets(__doc__))

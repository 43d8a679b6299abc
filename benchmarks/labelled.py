"""The labeled datasets that docs/accuracy.md describes, and their scans, which are cached in WORK."""

import argparse
import re
from pathlib import Path

import vadscan
from vadscan.archive.catalog import Catalog
from vadscan.evaluation.evaluate import load_ground_truths
from vadscan.storage import database

LOCATIONS = {"walkway": "walkway", "home": "house"}
PHYSICAL_SCENES = ("candle", "magnets", "pendulum")
# Maps a regex for "dataset/path" to a regex for correct incident kinds. Model-labeled from the datasets' class names.
EXPECTED_KIND_PATTERNS = {
    "Assault|Fight|fights/": "fight",
    "BKU|Road": "crash",
    "Explosion": "fire",
    "falls/": "fall|lying",
    "Robbery": "theft|weapon|fight",
    "walkway/": "vehicle|cycling|skating|running",
}


def is_expected_kind(dataset_name, path, kind):
    return any(
        re.search(path_pattern, f"{dataset_name}/{path}") and re.search(kind_pattern, kind)
        for path_pattern, kind_pattern in EXPECTED_KIND_PATTERNS.items()
    )


class Datasets:
    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("footage", type=Path)
        parser.add_argument("work", type=Path)
        self.footage_directory, self.work_directory = vars(parser.parse_args()).values()

    def get_labels_path(self, dataset_name):
        return self.footage_directory / dataset_name / "labels.csv"

    def scan_dataset(self, dataset_name, output_suffix="", **options):
        """Scan a dataset, and return the output directory and the summary."""
        directory = self.footage_directory / dataset_name
        output_directory = self.work_directory / f"{Path(dataset_name).name}{output_suffix}"
        if dataset_name.startswith("physical/"):
            directory, options = directory / "test", options | {"normal": directory / "train"}
        return output_directory, vadscan.scan(
            directory, out=output_directory, top=0, location=LOCATIONS.get(dataset_name), **options
        )

    def load_ground_truths(self, dataset_name, output_directory):
        """Return the abnormal videos, then the normal ones, each sorted by path, so `[half::2]` halves both groups."""
        with database.open_database(output_directory) as db:
            ground_truths = load_ground_truths(Catalog(db).list_videos(), self.get_labels_path(dataset_name))
        return sorted(ground_truths, key=lambda truth: (not truth.intervals_s, truth.video.path))

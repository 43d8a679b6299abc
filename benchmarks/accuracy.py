"""Print ROC-AUC for vadscan, the papers' methods and each ablation: python benchmarks/accuracy.py FOOTAGE WORK"""

import functools
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from labelled import LOCATIONS, PHYSICAL_SCENES, Datasets
from timing import print_row, print_table_header
from wiseft import train_wiseft

from vadscan.archive.catalog import Catalog
from vadscan.config.settings import NoveltySettings
from vadscan.models.registry import embed_texts
from vadscan.prompts import builtin
from vadscan.scoring import adaptation, fusion, methods, metrics, signals
from vadscan.scoring.inputs import load_scoring_inputs
from vadscan.scoring.partitions import Partition
from vadscan.storage import database, results

BOOTSTRAP_SAMPLE_COUNT = 300  # resamples per confidence interval
VIDEO_MODEL = "microsoft/xclip-base-patch32"


def compute_frame_auc(videos):
    return metrics.compute_micro_average(metrics.compute_roc_auc, videos)


def compute_abnormal_auc(videos):
    return compute_frame_auc([video for video in videos if video[0].any()])


def compute_video_auc(videos):
    return compute_frame_auc([(np.array([labels.any()]), np.array([scores.mean()])) for labels, scores in videos])


METRICS_BY_DATASET = {
    "streets": (compute_frame_auc, compute_abnormal_auc),
    "falls": (compute_frame_auc,),
    "fights": (compute_video_auc,),
    "walkway": (compute_frame_auc,),
}
PAPER_METHODS = {
    "first paper, untrained": functools.partial(methods.fit_paper, trainer=lambda images, initial_model: initial_model),
    "first paper, trained (`--method paper`)": methods.fit_paper,
    "first paper, WiseFT at 0.4": functools.partial(
        methods.fit_paper, trainer=functools.partial(train_wiseft, mix=0.4)
    ),
    "second paper (`--method novelty`)": methods.fit_novelty,
}


def create_patched_method(module, name, value):
    """Return the default method, with attribute `name` of `module` set to `value` while it fits."""

    def fit_patched(inputs):
        with patch.object(module, name, value):
            return methods.fit_default(inputs)

    return fit_patched


def _fit_without_z_score_floor(inputs):
    patched_signals = [
        replace(signal, min_z_score=-np.inf) if signal is signals.FLOW_IRREGULARITY_SIGNAL else signal
        for signal in signals.SIGNALS
    ]
    with patch.object(fusion, "SIGNALS", patched_signals), patch.object(methods, "SIGNALS", tuple(patched_signals)):
        return methods.fit_default(inputs)


ABLATIONS = {
    "all of it": methods.fit_default,
    **{
        f"without `{signal.name}`": create_patched_method(
            fusion, "SIGNALS", [other for other in signals.SIGNALS if other is not signal]
        )
        for signal in signals.SIGNALS
    },
    "without the learned A": create_patched_method(
        adaptation, "CONFIG", adaptation.AdaptationConfig(min_crop_count_for_scale=10**9)
    ),
    "speed and novelty count from the start": create_patched_method(
        fusion, "CONFIG", fusion.FusionConfig(learned_signal_prior_count=1e-3)
    ),
    "stillness counts against": _fit_without_z_score_floor,
}


def load_stored_scores(datasets, name, **options):
    """Scan dataset `name`, and return (labels, scores) for each labeled video, as stored in the database."""
    output_directory, _ = datasets.scan_dataset(name, **options)
    with database.open_database(output_directory) as db:
        return [
            truth.align_scores(*results.load_video_scores(db, truth.video.id)[:2])
            for truth in datasets.load_ground_truths(name, output_directory)
        ]


def compute_method_scores(datasets, name, method, location, /, **options):
    """Score the features of dataset `name` with `method`, and return (labels, scores) for each labeled video."""
    output_directory, _ = datasets.scan_dataset(name, **options)
    with database.open_database(output_directory) as db:
        (inputs,) = load_scoring_inputs(
            db, NoveltySettings(), Catalog(db), builtin.load_prompt_set(location), embed_texts
        )
        scores_by_video = {}
        for partition_scores in (
            scorer.score_partition(Partition(scorer.timeline, range(len(scorer.timeline.stored_segments))))
            for scorer in method(inputs)
        ):
            for video, sample_slice, offsets_s in partition_scores.timeline.split_by_segment(
                partition_scores.series.times_s
            ):
                scores_by_video.setdefault(video.id, []).append((offsets_s, partition_scores.scores[sample_slice]))
    return [
        truth.align_scores(*np.hstack(scores_by_video[truth.video.id]))
        for truth in datasets.load_ground_truths(name, output_directory)
    ]


def format_confidence_interval(metric, scenes):
    """Format the 5th and 95th percentiles of the mean of `metric` over `scenes`, by bootstrapping the videos."""
    rng, bootstrap_means = np.random.default_rng(0), []
    for _ in range(BOOTSTRAP_SAMPLE_COUNT):
        scene_values = [
            metric([videos[index] for index in rng.integers(len(videos), size=len(videos))]) for videos in scenes
        ]
        bootstrap_means += [] if None in scene_values else [np.mean(scene_values)]
    return "({:.0f}-{:.0f})".format(*np.percentile(bootstrap_means, [5, 95]))


def format_cell(metric_functions, *scenes):
    return " / ".join(
        f"{np.mean([metric(videos) for videos in scenes]):.1f} {format_confidence_interval(metric, scenes)}"
        for metric in metric_functions
    )


def format_halves(metric, *scenes):
    return " / ".join(f"{np.mean([metric(videos[half::2]) for videos in scenes]):.1f}" for half in (0, 1))


def main(datasets):
    physical_datasets = [f"physical/{scene}" for scene in PHYSICAL_SCENES]
    print_table_header("", "streets: frame / abnormal", "falls: frame", "fights: video", "walkway: frame")
    print_row(
        "vadscan",
        *(
            format_cell(metric_functions, load_stored_scores(datasets, name))
            for name, metric_functions in METRICS_BY_DATASET.items()
        ),
    )
    for title, method in PAPER_METHODS.items():
        locations = {name: "paper walkway" if name == "walkway" else "paper" for name in METRICS_BY_DATASET}
        print_row(
            title,
            *(
                format_cell(METRICS_BY_DATASET[name], compute_method_scores(datasets, name, method, location))
                for name, location in locations.items()
            ),
        )

    print_table_header("`--method novelty`", *PHYSICAL_SCENES, "mean")
    for title, options in (("CLIP ViT-B/32", {}), ("X-CLIP", {"output_suffix": "-video", "model": VIDEO_MODEL})):
        scenes = [load_stored_scores(datasets, name, method="novelty", **options) for name in physical_datasets]
        print_row(
            title, *(f"{compute_video_auc(videos):.1f}" for videos in scenes), format_cell([compute_video_auc], *scenes)
        )

    print_table_header("odd / even videos", *METRICS_BY_DATASET, "physical")
    for title, method in ABLATIONS.items():
        cells = [
            format_halves(
                metric_functions[0], compute_method_scores(datasets, name, method, LOCATIONS.get(name, "general"))
            )
            for name, metric_functions in METRICS_BY_DATASET.items()
        ]
        scenes = [
            compute_method_scores(datasets, name, method, "general", method="novelty") for name in physical_datasets
        ]
        print_row(title, *cells, format_halves(compute_video_auc, *scenes))


if __name__ == "__main__":
    main(Datasets(__doc__))

"""The three scoring methods. Each fits its models to a bounded subsample, and can then score any partition."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vadscan.core.features import CropType, Features, SampleFlag
from vadscan.core.timeline import FeatureBlock, Timeline
from vadscan.scoring import fusion, novelty, statistics
from vadscan.scoring.adaptation import AdaptationResult, compute_typicality, fit_adaptation, shrink_toward_static_scene
from vadscan.scoring.fusion import SampleSeries
from vadscan.scoring.inputs import ScoringInputs
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.partitions import Partition
from vadscan.scoring.samples import CameraModels, NoveltyModel, SampleBatch, get_active_crop_indexes, get_crop_indexes
from vadscan.scoring.signals import (
    CROWD_RUNNING_SIGNAL,
    NOVELTY_SIGNAL,
    SIGNALS,
    ZERO_SHOT_SIGNAL,
    Signal,
    SignalValues,
)
from vadscan.scoring.similarity import SimilarityModel
from vadscan.scoring.speed_model import SpeedModel
from vadscan.utils.errors import VadscanError

SUBSAMPLE_SIZE = 6000  # in samples
MIN_PAPER_MAD = 0.01  # floor of the MAD of the paper method's scores, which range from 0 to 1

Trainer = Callable[[np.ndarray, SimilarityModel], SimilarityModel]


@dataclass(frozen=True)
class NoveltyModelConfig:
    """Origin: set by judgment, so that repetitive footage gives no incident."""

    # The exclusion radius, as a fraction of the camera's active time. It keeps an event from matching itself.
    exclusion_fraction: float = 0.1
    min_exclusion_radius_s: float = 5.0  # lower bound of that radius
    max_exclusion_radius_s: float = 120.0  # upper bound of that radius
    min_self_reference_s: float = 20.0  # A camera with less activity is compared with the rest of the archive.
    # Floor of the median k-NN distance. In repetitive footage normal windows nearly coincide, and any variation would
    # get a huge z-score.
    min_distance_median: float = 1.2
    min_distance_mad: float = 0.15  # floor of the MAD of k-NN distances, for the same reason
    idle_novelty_score: float = -1.0  # z-score of samples that have no novelty value


CONFIG = NoveltyModelConfig()


class Measurements(NamedTuple):
    series: SampleSeries
    is_idle: np.ndarray
    values: SignalValues


def _measure_signals(blocks: Iterable[FeatureBlock], models: CameraModels, signals: Iterable[Signal]) -> Measurements:
    times_s, flags, values = [], [], defaultdict(list)
    for block in blocks:
        samples = SampleBatch(block.features, block.times_s, models)
        times_s.append(block.times_s)
        flags.append(block.features.samples["flags"].copy())
        for signal in signals:
            values[signal].append(signal.compute_values(samples).astype(np.float32))
    all_flags = np.concatenate(flags)
    is_changed, is_black, is_idle = (
        (all_flags & int(flag)) > 0 for flag in (SampleFlag.CHANGED, SampleFlag.BLACK, SampleFlag.IDLE)
    )
    signal_values = {signal: np.concatenate(parts) for signal, parts in values.items()}
    return Measurements(SampleSeries(np.concatenate(times_s), is_changed & ~is_black, is_black), is_idle, signal_values)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The models that a method has fitted to one camera."""

    timeline: Timeline
    models: CameraModels
    signals: tuple[Signal, ...]  # those that contribute to the score
    auxiliary_signals: tuple[Signal, ...]
    # Returns (contributions, scores, z-scores).
    fuse_signals: Callable[[Measurements], tuple[SignalValues, np.ndarray, np.ndarray]]

    def score_partition(self, partition: Partition) -> PartitionScores:
        measurements = _measure_signals(
            self.timeline.iter_blocks(partition.segment_indexes), self.models, (*self.signals, *self.auxiliary_signals)
        )
        zero_shot_log_odds, crowd_running = (
            statistics.smooth_gaussian(
                measurements.values[signal], measurements.series.times_s, statistics.SMOOTHING_SIGMA_S
            )
            if signal in measurements.values
            else np.zeros(0)
            for signal in (ZERO_SHOT_SIGNAL, CROWD_RUNNING_SIGNAL)
        )
        return PartitionScores(
            partition,
            self.models,
            measurements.series,
            measurements.is_idle,
            *self.fuse_signals(measurements),
            zero_shot_log_odds,
            crowd_running,
        )


def _fit_crop_adaptation(
    features: Features, crop_type: CropType, inputs: ScoringInputs, archive_result: AdaptationResult | None = None
) -> AdaptationResult:
    crop_indexes = get_active_crop_indexes(features, crop_type)
    return fit_adaptation(
        features.get_embeddings(crop_indexes),
        features.crops["lighting_mode"][crop_indexes],
        inputs.text_embeddings,
        inputs.is_abnormal,
        archive_result,
    )


class _NoveltyModelFactory:
    """Fits each camera's novelty model to the --normal footage if there is any, or else to its own footage."""

    def __init__(self, inputs: ScoringInputs) -> None:
        self._inputs, self._period_s = inputs, inputs.space.period_s
        self._get_shared_model = functools.cache(
            lambda timeline: self._fit_model(timeline, timeline.load_subsample(SUBSAMPLE_SIZE))
        )

    def _fit_model(self, timeline: Timeline, subsample: FeatureBlock) -> NoveltyModel | None:
        inputs, features = self._inputs, subsample.features
        windows = novelty.build_windows(
            features, features.get_embeddings(slice(None)), subsample.times_s, inputs.window_config
        )
        if not len(windows.sample_indexes):
            return None
        exclusion_radius_s = min(
            max(CONFIG.min_exclusion_radius_s, CONFIG.exclusion_fraction * timeline.active_count * self._period_s),
            CONFIG.max_exclusion_radius_s,
        )
        memory_bank = novelty.MemoryBank(windows, inputs.neighbor_count)
        distances = memory_bank.compute_self_distances(exclusion_radius_s)
        stats = statistics.RobustStats.from_values(distances[np.isfinite(distances)], CONFIG.min_distance_mad)
        stats = replace(stats, median=max(stats.median, CONFIG.min_distance_median))
        return NoveltyModel(memory_bank, stats, inputs.window_config, exclusion_radius_s)

    def build_model(self, camera: str, subsample: FeatureBlock) -> NoveltyModel | None:
        inputs, timeline = self._inputs, self._inputs.camera_timelines[camera]
        if camera in inputs.normal_timelines:
            return (model := self._get_shared_model(inputs.normal_timelines[camera])) and replace(
                model, exclusion_radius_s=0.0
            )
        if timeline.active_count * self._period_s >= CONFIG.min_self_reference_s or len(inputs.camera_timelines) == 1:
            return self._fit_model(timeline, subsample)
        # A few seconds of activity are too few for a memory bank, so the whole archive's is used.
        timeline_offset_s = float(
            inputs.archive_timeline.starts_s[inputs.archive_timeline.stored_segments.index(timeline.stored_segments[0])]
        )
        return (model := self._get_shared_model(inputs.archive_timeline)) and replace(
            model, timeline_offset_s=timeline_offset_s
        )


def _fit_camera_models(
    inputs: ScoringInputs,
    camera: str,
    archive_results: dict[CropType, AdaptationResult],
    novelty_factory: _NoveltyModelFactory,
) -> tuple[CameraModels, Measurements]:
    """Return the models of `camera`, and their signal values on its subsample."""
    timeline = inputs.camera_timelines[camera]
    subsample = timeline.load_subsample(SUBSAMPLE_SIZE)
    features, is_active = subsample.features, subsample.features.get_active_mask()
    similarity_models = {
        crop_type: _fit_crop_adaptation(features, crop_type, inputs, archive_results[crop_type]).similarity
        for crop_type in CropType
    }
    static_crop_indexes = features.samples["full_frame"][~features.has_flag(SampleFlag.CHANGED | SampleFlag.BLACK)]
    typicality = compute_typicality(subsample.times_s[is_active], timeline.active_count / timeline.sample_count)
    if typicality < 1 and len(static_crop_indexes):
        static_embedding = features.get_embeddings(static_crop_indexes).mean(axis=0)
        similarity_models = {
            crop_type: shrink_toward_static_scene(model, static_embedding, typicality)
            for crop_type, model in similarity_models.items()
        }
    models = CameraModels(
        similarity_models,
        SpeedModel.from_flow_vectors(features.flow_vectors),
        novelty_factory.build_model(camera, subsample),
    )
    measurements = _measure_signals([subsample], models, SIGNALS)
    sampling_fraction = max(1, is_active.sum()) / max(1, timeline.active_count)
    return models, measurements._replace(
        series=replace(measurements.series, typicality=typicality, sampling_fraction=sampling_fraction)
    )


def _fuse_default(
    fusion_model: fusion.FusionModel, measurements: Measurements
) -> tuple[SignalValues, np.ndarray, np.ndarray]:
    contributions = fusion_model.compute_contributions(measurements.values)
    scores = fusion_model.compute_scores(contributions, measurements.series)
    return contributions, scores, scores


def fit_default(inputs: ScoringInputs) -> list[Scorer]:
    archive_features = inputs.archive_timeline.load_subsample(SUBSAMPLE_SIZE).features
    archive_results = {crop_type: _fit_crop_adaptation(archive_features, crop_type, inputs) for crop_type in CropType}
    novelty_factory = _NoveltyModelFactory(inputs)
    camera_models, camera_measurements = zip(
        *(_fit_camera_models(inputs, camera, archive_results, novelty_factory) for camera in inputs.camera_timelines),
        strict=True,
    )
    fusion_models = fusion.fit_fusion_models(
        [measurements.values for measurements in camera_measurements],
        [measurements.series for measurements in camera_measurements],
        bool(inputs.normal_timelines),
    )
    return [
        Scorer(
            timeline,
            models,
            SIGNALS,
            (ZERO_SHOT_SIGNAL, CROWD_RUNNING_SIGNAL),
            functools.partial(_fuse_default, fusion_model),
        )
        for timeline, models, fusion_model in zip(
            inputs.camera_timelines.values(), camera_models, fusion_models, strict=True
        )
    ]


def _fuse_novelty(measurements: Measurements) -> tuple[SignalValues, np.ndarray, np.ndarray]:
    distances = np.nan_to_num(measurements.values[NOVELTY_SIGNAL], nan=CONFIG.idle_novelty_score)
    scores = statistics.smooth_gaussian(distances, measurements.series.times_s, statistics.SMOOTHING_SIGMA_S)
    return measurements.values, scores, scores


def fit_novelty(inputs: ScoringInputs) -> list[Scorer]:
    if inputs.normal_timelines:
        # The normal footage shows which illumination changes are normal, so any other may be the anomaly.
        inputs = replace(inputs, window_config=replace(inputs.window_config, includes_global_changes=True))
    novelty_factory, scorers, has_distances = _NoveltyModelFactory(inputs), [], False
    for camera, timeline in inputs.camera_timelines.items():
        subsample = timeline.load_subsample(SUBSAMPLE_SIZE)
        models = CameraModels(novelty_model=novelty_factory.build_model(camera, subsample))
        has_distances = has_distances or bool(
            np.isfinite(_measure_signals([subsample], models, [NOVELTY_SIGNAL]).values[NOVELTY_SIGNAL]).any()
        )
        scorers.append(Scorer(timeline, models, (NOVELTY_SIGNAL,), (), _fuse_novelty))
    if not has_distances and inputs.archive_timeline.has_activity and inputs.is_current:
        raise VadscanError("--method novelty has too little footage to compare: scan more, or give --normal DIR")
    return scorers


def _compute_paper_probabilities(crop_type: CropType, samples: SampleBatch) -> np.ndarray:
    log_odds = samples.models.similarity_models[crop_type].compute_log_odds(
        samples.embeddings, samples.features.crops["lighting_mode"]
    )
    # The appended 0 is indexed by NO_CROP, for frames without an object.
    probabilities = np.concatenate([np.exp(-np.logaddexp(0, -log_odds)), [0.0]])
    crop_indexes = get_crop_indexes(samples.features, crop_type)
    return probabilities[crop_indexes[:, :-1] if crop_type == CropType.OBJECT else crop_indexes].max(axis=1, initial=0)


def _compute_paper_differences(samples: SampleBatch) -> np.ndarray:
    """Return Eq. 11 per sample. Consecutive samples that share an embedding also share its difference to the next."""
    full_frame_indexes = samples.features.samples["full_frame"]
    is_contiguous = np.diff(samples.times_s) <= novelty.MAX_SAMPLE_GAP_S
    is_run_start = np.append(True, (np.diff(full_frame_indexes) != 0) | ~is_contiguous)
    differences = statistics.compute_temporal_difference(
        samples.embeddings[full_frame_indexes[is_run_start]], is_contiguous[is_run_start[1:]]
    )
    return differences[is_run_start.cumsum() - 1] * samples.features.has_flag(SampleFlag.CHANGED)


def _compute_min_max(arrays: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum over all `arrays`, along their last axis."""
    minima, maxima = zip(*((array.min(axis=-1), array.max(axis=-1)) for array in arrays), strict=True)
    return np.min(minima, axis=0), np.max(maxima, axis=0)


def fit_paper(inputs: ScoringInputs, trainer: Trainer | None = None) -> list[Scorer]:
    """Fit the first paper's method: full frames with Eq. 11, as on UCF-Crime.

    With a detector, it scores object crops without Eq. 11, as on ShanghaiTech.
    """
    from vadscan.scoring import paper

    crop_type = CropType.OBJECT if inputs.space.has_objects else CropType.FULL_FRAME
    subsample = inputs.archive_timeline.load_subsample(SUBSAMPLE_SIZE)
    image_embeddings = subsample.features.get_embeddings(get_active_crop_indexes(subsample.features, crop_type))
    models = CameraModels(
        {
            crop_type: (trainer or paper.train_model)(
                image_embeddings, paper.create_untrained_model(inputs.text_embeddings, inputs.is_abnormal)
            )
        }
    )
    probability_signal = Signal(
        "probability",
        functools.partial(_compute_paper_probabilities, crop_type),
        1.0,
        None,
        crop_type=CropType.FULL_FRAME,
    )
    auxiliary_signals = (
        (Signal("temporal_difference", _compute_paper_differences, 1.0, None),)
        if crop_type == CropType.FULL_FRAME
        else ()
    )

    def iter_measurements() -> Iterable[Measurements]:
        """Measure the whole archive. Z normalizes by its extremes, so these passes precede any scoring."""
        blocks = (block for timeline in inputs.camera_timelines.values() for block in timeline.iter_blocks())
        return (_measure_signals([block], models, (probability_signal, *auxiliary_signals)) for block in blocks)

    def multiply_signals(measurements: Measurements) -> np.ndarray:
        return np.prod(
            list(
                map(
                    statistics.normalize_min_max,
                    measurements.values.values(),
                    signal_minima,
                    signal_maxima,
                    strict=False,
                )
            ),
            axis=0,
        )

    def compute_scores(measurements: Measurements) -> np.ndarray:
        normalized = statistics.normalize_min_max(
            multiply_signals(measurements), float(min_product), float(max_product)
        )
        return statistics.smooth_gaussian(normalized, measurements.series.times_s, statistics.PAPER_SMOOTHING_SIGMA_S)

    def fuse_signals(measurements: Measurements) -> tuple[SignalValues, np.ndarray, np.ndarray]:
        return (
            {probability_signal: measurements.values[probability_signal]},
            (scores := compute_scores(measurements)),
            stats.compute_z_scores(scores),
        )

    signal_minima, signal_maxima = _compute_min_max(
        np.array(list(measurements.values.values())) for measurements in iter_measurements()
    )
    min_product, max_product = _compute_min_max(map(multiply_signals, iter_measurements()))
    subsample_measurements = _measure_signals([subsample], models, (probability_signal, *auxiliary_signals))
    (stats,) = fusion.estimate_camera_stats(
        [compute_scores(subsample_measurements)],
        [subsample_measurements.series],
        statistics.NormalizationConfig(MIN_PAPER_MAD),
    )
    return [
        Scorer(timeline, models, (probability_signal,), auxiliary_signals, fuse_signals)
        for timeline in inputs.camera_timelines.values()
    ]


FIT_FUNCTIONS: dict[str, Callable[[ScoringInputs], list[Scorer]]] = {
    "default": fit_default,
    "paper": fit_paper,
    "novelty": fit_novelty,
}


def fit_scorers(inputs: ScoringInputs, method: str) -> list[Scorer]:
    return FIT_FUNCTIONS[method if len(inputs.text_embeddings) else "novelty"](inputs)

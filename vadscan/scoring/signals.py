"""The anomaly signals. Each is one record of its computation, weight and label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vadscan.core.features import GRID_COLUMNS, CropType
from vadscan.scoring import novelty
from vadscan.scoring.samples import SampleBatch
from vadscan.scoring.speed_model import SpeedModel, compute_top_cell_means
from vadscan.scoring.statistics import NormalizationConfig

RUNNING_Z_SCORE_THRESHOLD = 1.5  # speed z-score above which a flow vector counts as fast
RUNNING_REGION_COUNT = 6  # regions with fast flow, of 40 in the frame, at which the crowd running signal is 1
LOG_ODDS_NORMALIZATION = NormalizationConfig(0.3)
MOTION_Z_SCORE_FLOOR = -1.0  # `min_z_score` of the motion signals

FlowScorer = Callable[[SpeedModel, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Signal:
    name: str
    compute_values: Callable[[SampleBatch], np.ndarray]
    weight: float
    normalization: NormalizationConfig | None  # None if the values are z-scores already
    # Floor of the z-score. Absence of motion does not imply a normal scene: a person may be lying there.
    min_z_score: float = -np.inf
    z_score_offset: float = 0.0  # subtracted from the z-score before the floor is applied
    is_learned: bool = False  # whether it is reliable only with enough footage from the camera
    label: tuple[str, str] | None = None  # (kind, description); None if the best prompt supplies them
    crop_type: CropType | None = None  # the crops that choose the best prompt, if `label` is None
    flow_scorer: FlowScorer | None = None  # scores each flow vector, to locate the anomaly


def _make_flow_signal_function(flow_scorer: FlowScorer) -> Callable[[SampleBatch], np.ndarray]:
    def compute_values(samples: SampleBatch) -> np.ndarray:
        assert samples.models.speed_model
        z_scores = flow_scorer(samples.models.speed_model, samples.features.flow_vectors)
        return compute_top_cell_means(z_scores, samples.flow_sample_indexes, len(samples.times_s))

    return compute_values


def _compute_novelty(samples: SampleBatch) -> np.ndarray:
    """Return each sample's k-NN distance as a z-score of the memory bank's own distances.

    It is NaN where nothing changed or no neighbor exists.
    """
    if not (model := samples.models.novelty_model):
        return np.full(len(samples.times_s), np.nan)
    windows = novelty.build_windows(
        samples.features, samples.embeddings, samples.times_s + model.timeline_offset_s, model.window_config
    )
    z_scores = model.distance_stats.compute_z_scores(
        model.memory_bank.compute_distances(windows, model.exclusion_radius_s)
    )
    return novelty.average_onto_samples(z_scores, windows.sample_indexes, len(samples.times_s))


def _compute_crowd_running(samples: SampleBatch) -> np.ndarray:
    """Return each sample's count of regions with fast flow over RUNNING_REGION_COUNT, or 0 unless most flow is fast."""
    assert samples.models.speed_model
    flow_vectors = samples.features.flow_vectors
    sample_indexes = samples.flow_sample_indexes
    sample_count = len(samples.times_s)
    is_fast = samples.models.speed_model.compute_z_scores(flow_vectors) > RUNNING_Z_SCORE_THRESHOLD
    rows, columns = np.divmod(flow_vectors["cell"][is_fast].astype(int), GRID_COLUMNS)
    region_sample_indexes = np.unique(sample_indexes[is_fast] * 64 + rows // 4 * 8 + columns // 4) // 64
    is_majority_fast = 2 * np.bincount(sample_indexes[is_fast], minlength=sample_count) > np.bincount(
        sample_indexes, minlength=sample_count
    )
    return is_majority_fast * np.bincount(region_sample_indexes, minlength=sample_count) / RUNNING_REGION_COUNT


def _create_prompt_signal(name: str, crop_type: CropType, columns: slice = slice(None)) -> Signal:
    return Signal(
        name,
        lambda samples: samples.get_max_log_odds(crop_type, columns),
        1.0,
        LOG_ODDS_NORMALIZATION,
        crop_type=crop_type,
    )


FULL_FRAME_SIGNAL = _create_prompt_signal("scene", CropType.FULL_FRAME)
MOTION_REGION_SIGNAL = _create_prompt_signal("wide", CropType.MOTION_REGION)
OBJECT_SIGNAL = _create_prompt_signal("close", CropType.OBJECT, slice(-1))  # without the stationary object
FLOW_IRREGULARITY_SIGNAL = Signal(
    "turmoil",
    lambda samples: samples.features.samples["flow_irregularity"],
    weight=0.7,
    normalization=NormalizationConfig(0.6, camera_prior_count=10, min_median=1.0),
    min_z_score=MOTION_Z_SCORE_FLOOR,
    label=("unusual movement", "sudden, disorderly movement"),
)
SPEED_SIGNAL = Signal(
    "speed",
    _make_flow_signal_function(SpeedModel.compute_z_scores),
    weight=2.0,
    normalization=NormalizationConfig(0.5, min_median=0.8),
    min_z_score=MOTION_Z_SCORE_FLOOR,
    is_learned=True,
    label=("unusual movement", "unusually fast for this spot"),
    flow_scorer=SpeedModel.compute_z_scores,
)
NOVELTY_SIGNAL = Signal(
    "novelty",
    _compute_novelty,
    weight=1.0,
    normalization=None,
    min_z_score=0.0,
    z_score_offset=2.0,
    is_learned=True,
    label=("something new", "unlike anything else from this camera"),
)
SIGNALS = (
    FULL_FRAME_SIGNAL,
    MOTION_REGION_SIGNAL,
    OBJECT_SIGNAL,
    FLOW_IRREGULARITY_SIGNAL,
    SPEED_SIGNAL,
    NOVELTY_SIGNAL,
)

# CLIP's log-odds before adaptation. It has no weight in the score, but helps to select frames for verification.
ZERO_SHOT_SIGNAL = Signal(
    "zero-shot",
    lambda samples: (
        (
            samples.get_max_log_odds(CropType.FULL_FRAME, is_zero_shot=True)
            + samples.get_max_log_odds(CropType.MOTION_REGION, is_zero_shot=True)
        )
        / 2
    ),
    weight=0.0,
    normalization=None,
)

# Also has no weight in the score, and is thresholded separately: from 1, a crowd is running.
CROWD_RUNNING_SIGNAL = Signal("crowd running", _compute_crowd_running, weight=0.0, normalization=None)

SignalValues = dict[Signal, np.ndarray]

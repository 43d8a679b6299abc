"""Explanation of a score peak: the dominant signal, its description, and its location in the frame."""

from typing import NamedTuple

import numpy as np

from vadscan.core import geometry
from vadscan.core.features import GRID_COLUMNS, GRID_ROWS, NO_CROP, CropType, Features
from vadscan.core.geometry import Box
from vadscan.core.timeline import FeatureBlock
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.samples import get_crop_indexes
from vadscan.scoring.signals import Signal

PROMPT_SIGNAL_NAME = "description"
BOX_RADIUS_CELLS = 2.5  # radius of the neighborhood of grid cells that forms a motion box


class Explanation(NamedTuple):
    signal: str
    kind: str
    description: str
    box: Box | None


def explain_peak(
    partition_scores: PartitionScores, peak_index: int, window: FeatureBlock, prompts: PromptSet | None
) -> Explanation:
    """Return the explanation of the sample at `peak_index`. `window` holds the samples around it."""
    times_s = partition_scores.series.times_s
    start = np.searchsorted(times_s, window.times_s[0] - 1e-6)
    stop = np.searchsorted(times_s, window.times_s[-1] + 1e-6)
    contributions = {
        signal: float(np.nan_to_num(values[start:stop]).mean())
        for signal, values in partition_scores.contributions.items()
    }
    prompt_contributions = {signal: contribution for signal, contribution in contributions.items() if not signal.label}
    prompt_total = sum(max(contribution, 0) for contribution in prompt_contributions.values())
    signal = max((signal for signal in contributions if signal.label), key=contributions.__getitem__, default=None)
    peak_features = window.features.select_samples(
        np.arange(len(window.times_s)) == np.abs(window.times_s - times_s[peak_index]).argmin()
    )
    if prompt_contributions and prompts and (not signal or prompt_total > contributions[signal]):
        return _explain_by_prompt(partition_scores, window.features, peak_features, prompts, prompt_contributions)
    assert signal and signal.label
    if signal.flow_scorer and partition_scores.models.speed_model and len(peak_features.flow_vectors):
        box = find_peak_motion_box(
            peak_features.flow_vectors,
            signal.flow_scorer(partition_scores.models.speed_model, peak_features.flow_vectors),
        )
        return Explanation(signal.name, *signal.label, box)
    return Explanation(
        signal.name, *signal.label, get_crop_box(peak_features, peak_features.samples["motion_region"][0])
    )


def _explain_by_prompt(
    partition_scores: PartitionScores,
    window_features: Features,
    peak_features: Features,
    prompts: PromptSet,
    contributions: dict[Signal, float],
) -> Explanation:
    similarity_models = partition_scores.models.similarity_models

    def compute_crop_logits(features: Features, crop_type: CropType) -> tuple[np.ndarray, np.ndarray]:
        crop_indexes = get_crop_indexes(features, crop_type).ravel()
        crop_indexes = crop_indexes[crop_indexes != NO_CROP]
        return crop_indexes, similarity_models[crop_type].compute_logits(
            features.get_embeddings(crop_indexes), features.crops["lighting_mode"][crop_indexes]
        )

    weights = {
        signal.crop_type: max(contributions[signal], 1e-3)
        for signal in sorted(contributions, key=contributions.__getitem__)
    }
    prompt_scores = np.where(prompts.is_abnormal, 0.0, -np.inf)
    for crop_type in similarity_models:
        crop_indexes, crop_logits = compute_crop_logits(window_features, crop_type)
        if len(crop_indexes):
            prompt_scores += weights.get(crop_type, 1.0) * (
                crop_logits.max(axis=0) if crop_type == CropType.OBJECT else crop_logits.mean(axis=0)
            )
    prompt_index, crop_index = int(prompt_scores.argmax()), peak_features.samples["motion_region"][0]
    if CropType.OBJECT in similarity_models and (
        crop_index == NO_CROP or weights.get(CropType.OBJECT, 1) > weights.get(CropType.MOTION_REGION, 0)
    ):
        crop_indexes, crop_logits = compute_crop_logits(peak_features, CropType.OBJECT)
        crop_index = crop_indexes[crop_logits[:, prompt_index].argmax()] if len(crop_indexes) else crop_index
    return Explanation(
        PROMPT_SIGNAL_NAME,
        prompts.kinds[prompt_index],
        prompts.texts[prompt_index],
        get_crop_box(peak_features, crop_index),
    )


def get_crop_box(features: Features, crop_index: int) -> Box | None:
    if crop_index == NO_CROP or features.crops["crop_type"][crop_index] == CropType.FULL_FRAME:
        return None
    return geometry.round_box(features.crops["box"][crop_index], 3)


def find_peak_motion_box(flow_vectors: np.ndarray, z_scores: np.ndarray) -> Box:
    """Return the normalized box of the neighborhood of `flow_vectors` with the highest positive `z_scores`."""
    rows, columns = np.divmod(flow_vectors["cell"].astype(int), GRID_COLUMNS)
    is_neighbor = np.hypot(rows[:, None] - rows, columns[:, None] - columns) <= BOX_RADIUS_CELLS
    is_selected = is_neighbor[(is_neighbor @ np.maximum(z_scores, 0) ** 2).argmax()]
    x, y = columns[is_selected] / GRID_COLUMNS, rows[is_selected] / GRID_ROWS
    return float(x.min()), float(y.min()), float(x.max()) + 1 / GRID_COLUMNS, float(y.max()) + 1 / GRID_ROWS


def compute_appearance_embedding(features: Features) -> np.ndarray:
    """Return the normalized mean embedding of the motion regions, or else of the full frames, for similarity search."""
    region_indexes = features.samples["motion_region"]
    crop_indexes = (
        region_indexes[region_indexes != NO_CROP]
        if (region_indexes != NO_CROP).any()
        else features.samples["full_frame"]
    )
    mean_embedding = features.get_embeddings(crop_indexes).mean(axis=0)
    return mean_embedding / np.linalg.norm(mean_embedding)

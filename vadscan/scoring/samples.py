"""The input of every signal: a batch of one camera's samples, and the models fitted to that camera."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vadscan.core.features import NO_CROP, CropType, Features
from vadscan.scoring import novelty
from vadscan.scoring.similarity import SimilarityModel, compute_log_odds
from vadscan.scoring.speed_model import SpeedModel
from vadscan.scoring.statistics import RobustStats


def get_crop_indexes(features: Features, crop_type: CropType) -> np.ndarray:
    """Return one row per sample with the indexes of its crops of `crop_type`, padded with NO_CROP."""
    if crop_type == CropType.OBJECT:
        return features.get_object_crop_indexes()
    return features.samples["full_frame" if crop_type == CropType.FULL_FRAME else "motion_region"][:, None]


def get_active_crop_indexes(features: Features, crop_type: CropType) -> np.ndarray:
    crop_indexes = np.unique(get_crop_indexes(features, crop_type)[features.get_active_mask()])
    return crop_indexes[crop_indexes != NO_CROP]


@dataclass(frozen=True)
class NoveltyModel:
    memory_bank: novelty.MemoryBank
    distance_stats: RobustStats
    window_config: novelty.WindowConfig
    exclusion_radius_s: float  # 0 if the memory bank holds other footage
    timeline_offset_s: float = 0.0  # this camera's start on the memory bank's timeline


@dataclass(frozen=True)
class CameraModels:
    """The models fitted to one camera."""

    similarity_models: dict[CropType, SimilarityModel] = field(default_factory=dict)
    speed_model: SpeedModel | None = None
    novelty_model: NoveltyModel | None = None


@dataclass(frozen=True)
class SampleBatch:
    features: Features
    times_s: np.ndarray
    models: CameraModels

    @cached_property
    def embeddings(self) -> np.ndarray:
        return self.features.get_embeddings(slice(None))

    @cached_property
    def flow_sample_indexes(self) -> np.ndarray:
        return self.features.get_flow_sample_indexes()

    @cached_property
    def _log_odds(self) -> np.ndarray:
        """Each crop's log-odds of being abnormal, shape (2, crop_count + 1): adapted in row 0, zero-shot in row 1.

        NO_CROP indexes the last column, which holds -inf.
        """
        log_odds = np.full((2, len(self.features.crops) + 1), -np.inf, np.float32)
        for crop_type, model in self.models.similarity_models.items():
            crop_indexes = np.flatnonzero(self.features.crops["crop_type"] == crop_type)
            is_abnormal = model.is_abnormal
            image_embeddings, crops = self.embeddings[crop_indexes], self.features.crops[crop_indexes]
            # The log-odds that the numbers of abnormal and normal prompts alone would give.
            prior_log_odds = np.log(is_abnormal.sum() / (~is_abnormal).sum())
            log_odds[0, crop_indexes] = crops["weight"] * (
                model.compute_log_odds(image_embeddings, crops["lighting_mode"]) - prior_log_odds
            )
            if crop_type != CropType.OBJECT:
                logits = image_embeddings @ (model.text_embeddings / model.temperature).T
                log_odds[1, crop_indexes] = crops["weight"] * (compute_log_odds(logits, is_abnormal) - prior_log_odds)
        return log_odds

    def get_max_log_odds(
        self, crop_type: CropType, columns: slice = slice(None), *, is_zero_shot: bool = False
    ) -> np.ndarray:
        """Return each sample's highest log-odds among its crops of `crop_type`, or 0 if it has none."""
        crop_indexes = get_crop_indexes(self.features, crop_type)[:, columns]
        return np.nan_to_num(self._log_odds[int(is_zero_shot), crop_indexes].max(axis=1, initial=-np.inf), neginf=0.0)

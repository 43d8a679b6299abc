"""Selection of the frames to verify, within a budget per camera-hour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vadscan.core.features import NO_CROP
from vadscan.core.timeline import MAX_TIMELINE_GAP_S, FeatureBlock
from vadscan.scoring.explanations import find_peak_motion_box
from vadscan.scoring.partition_scores import PartitionScores
from vadscan.scoring.partitions import Partition
from vadscan.scoring.peaks import MAX_EVENT_GAP_S, PEAK_RADIUS_S
from vadscan.scoring.signals import SPEED_SIGNAL
from vadscan.scoring.statistics import SMOOTHING_SIGMA_S, smooth_gaussian
from vadscan.verification.crops import (
    CENTER_BOX,
    OBJECT_OFFSETS_S,
    SCENE_OFFSETS_S,
    CropSpec,
    VerificationRequest,
    build_object_crop_spec,
    build_scene_crop_specs,
)

HOUR_S = 3600.0


@dataclass(frozen=True)
class FrameSelectionConfig:
    """Origin: set by judgment, trading cost against benchmarks/incidents.py."""

    suspicious_margin: float = 0.0  # At this margin, a kind matches the frame as well as the normal prompts do.
    certain_margin: float = 1.4  # about that of a strong incident
    z_score_weight: float = 0.3  # weight of the z-score in a sample's priority, relative to the zero-shot log-odds
    min_separation_s: float = 2.4  # default minimum time between selected samples
    max_budget_factor: int = (
        3  # Other prompt sets may select other samples, up to this multiple of the budget in total.
    )
    max_follow_up_miss_count: int = 2  # An hour's follow-up ends after this many samples without an alarm.
    max_lying_delay_s: float = 5.0  # A person lying is verified soon after the fall, so that both form one incident.


CONFIG = FrameSelectionConfig()


class VerifiedSample(NamedTuple):
    """The verification result of one sample of a partition."""

    sample_index: int
    margins: np.ndarray  # per kind
    is_close_up: bool


class SelectionStage(NamedTuple):
    """A selection pass. Its budget per hour or shorter recording is `min_count`, plus one per `period_s`."""

    min_count: int
    period_s: float
    min_separation_s: float = CONFIG.min_separation_s
    is_per_visit: bool = False  # one sample for each visit that has none yet
    requires_suspicious_margin: bool = False
    is_close_up: bool = False  # whether it crops only the fastest object

    def get_budget(self, duration_s: float) -> int:
        return self.min_count + int(duration_s / self.period_s)


INITIAL_STAGE = SelectionStage(1, 600.0, min_separation_s=4 * CONFIG.min_separation_s)
VISIT_STAGE = SelectionStage(1, 240.0, is_per_visit=True)
SUSPICIOUS_STAGE = SelectionStage(5, 240.0, requires_suspicious_margin=True)
FASTEST_OBJECT_STAGE = SelectionStage(2, 20.0, is_close_up=True)


def iter_hour_intervals(partition: Partition) -> Iterator[tuple[float, float]]:
    """Yield timeline intervals of at most an hour. A long gap, or an undated file, starts a new interval."""
    starts_s, ends_s = (
        partition.timeline.starts_s[partition.segment_indexes],
        partition.timeline.ends_s[partition.segment_indexes],
    )
    start_indexes = np.flatnonzero(np.append(True, starts_s[1:] - ends_s[:-1] > MAX_TIMELINE_GAP_S - 1))
    for start, stop in pairwise([*start_indexes.tolist(), len(starts_s)]):
        start_s, end_s = float(starts_s[start]), float(ends_s[stop - 1])
        yield from pairwise([*np.arange(start_s, end_s, HOUR_S).tolist(), end_s])


@dataclass(frozen=True)
class FrameSelector:
    """Selects samples of one partition. It is deterministic, so repeating a ranking needs no new verification."""

    partition_scores: PartitionScores
    visit_intervals_s: np.ndarray  # timeline start and end of each visit, shape (visit_count, 2)
    lying_intervals_s: np.ndarray  # likewise for each person lying
    is_in_scope: np.ndarray  # per sample; the whole budget is spent on the samples in scope
    verified_samples: list[VerifiedSample]  # grows with each stage

    @cached_property
    def candidate_indexes(self) -> np.ndarray:
        return np.flatnonzero(self.partition_scores.series.is_active & self.is_in_scope)

    def _list_verified_in_scope(self, is_close_up: bool) -> list[VerifiedSample]:
        return sorted(
            (
                sample
                for sample in self.verified_samples
                if sample.is_close_up == is_close_up and self.is_in_scope[sample.sample_index]
            ),
            key=lambda sample: sample.sample_index,
        )

    def select_stage_indexes(self, stages: Sequence[SelectionStage]) -> list[int]:
        """Return the indexes of the samples that the last of `stages` selects and that are not verified yet."""
        times_s, current_stage = self.partition_scores.series.times_s, stages[-1]
        stages = [stage for stage in stages if stage.is_close_up == current_stage.is_close_up]
        verified, candidate_indexes = self._list_verified_in_scope(current_stage.is_close_up), self.candidate_indexes
        verified_times_s = times_s[[sample.sample_index for sample in verified]]
        # A sample this close to a strong alarm would only join its incident.
        skip_radii_s = np.array(
            [
                MAX_EVENT_GAP_S if sample.margins.max() >= CONFIG.certain_margin else CONFIG.min_separation_s / 2
                for sample in verified
            ]
        )
        times_s, priorities, selected_indexes = (
            times_s[candidate_indexes],
            self._compute_priorities(current_stage)[candidate_indexes],
            [],
        )
        for start_s, end_s in iter_hour_intervals(self.partition_scores.partition):
            bounds_s = np.array([start_s, end_s]) - 0.01
            candidate_slice, verified_slice = (
                slice(*np.searchsorted(sorted_times_s, bounds_s).tolist())
                for sorted_times_s in (times_s, verified_times_s)
            )
            if current_stage.requires_suspicious_margin and not any(
                sample.margins.max() >= CONFIG.suspicious_margin for sample in verified[verified_slice]
            ):
                continue
            budgets = [stage.get_budget(end_s - start_s) for stage in stages]
            visit_intervals_s = self.visit_intervals_s[
                (self.visit_intervals_s[:, 0] < end_s) & (self.visit_intervals_s[:, 1] > start_s)
            ]
            new_indexes = [
                int(candidate_indexes[candidate_slice.start + index])
                for index in _select_greedily(
                    priorities[candidate_slice],
                    times_s[candidate_slice],
                    list(zip(stages, budgets, strict=True)),
                    visit_intervals_s,
                )
                if not (
                    np.abs(verified_times_s[verified_slice] - times_s[candidate_slice.start + index])
                    <= skip_radii_s[verified_slice]
                ).any()
            ]
            selected_indexes += new_indexes[
                : max(0, CONFIG.max_budget_factor * sum(budgets) - len(verified[verified_slice]))
            ]
        return sorted(selected_indexes)

    def select_lying_indexes(self) -> list[int]:
        """Return a sample index for each interval in which a person lies, unless it is verified or has an alarm.

        The sample is the interval's midpoint, at most `max_lying_delay_s` after its start. Scores peak during the fall,
        which may be too early for a single frame to show it.
        """
        times_s = self.partition_scores.series.times_s
        verified = [
            (times_s[sample.sample_index], sample.margins.max() >= 1)
            for sample in self._list_verified_in_scope(is_close_up=False)
        ]
        selected_indexes = []
        for hour_start_s, hour_end_s in iter_hour_intervals(self.partition_scores.partition):
            intervals_s = self.lying_intervals_s[
                (hour_start_s <= self.lying_intervals_s[:, 0]) & (self.lying_intervals_s[:, 0] < hour_end_s)
            ]
            targets_s = np.minimum(intervals_s.mean(axis=1), intervals_s[:, 0] + CONFIG.max_lying_delay_s)
            candidates = [
                (start_s, end_s, sample_index)
                for (start_s, end_s), target_s in zip(intervals_s, targets_s, strict=True)
                if self.is_in_scope[sample_index := self.partition_scores.find_nearest_index(target_s)]
            ]
            for start_s, end_s, sample_index in candidates[: VISIT_STAGE.get_budget(hour_end_s - hour_start_s)]:
                if not any(
                    abs(time_s - times_s[sample_index]) <= CONFIG.min_separation_s / 2
                    or (is_alarm and start_s - CONFIG.min_separation_s <= time_s <= end_s)
                    for time_s, is_alarm in verified
                ):
                    selected_indexes.append(sample_index)
        return selected_indexes

    def select_follow_up_indexes(self, requested_indexes: set[int]) -> list[int]:
        """Return more samples to verify in each hour with an alarm, so that one alarm cannot exhaust the budget.

        The hour's best separate samples are verified in turn, until `max_follow_up_miss_count` of them raise no alarm.
        Call this until it returns an empty list. `requested_indexes` were returned by previous calls, and are skipped.
        """
        verified = self._list_verified_in_scope(is_close_up=False)
        times_s, candidate_indexes = self.partition_scores.series.times_s, self.candidate_indexes
        verified_times_s = times_s[[sample.sample_index for sample in verified]]
        if not len(
            alarm_times_s := verified_times_s[np.array([sample.margins.max() >= 1 for sample in verified], bool)]
        ):
            return []
        candidate_times_s, priorities, selected_indexes = (
            times_s[candidate_indexes],
            self._compute_priorities(INITIAL_STAGE)[candidate_indexes],
            [],
        )
        for start_s, end_s in iter_hour_intervals(self.partition_scores.partition):
            if not ((start_s - 0.01 <= alarm_times_s) & (alarm_times_s < end_s - 0.01)).any():
                continue
            hour_slice = slice(*np.searchsorted(candidate_times_s, [start_s - 0.01, end_s - 0.01]).tolist())
            max_count = CONFIG.max_budget_factor * sum(
                stage.get_budget(end_s - start_s) for stage in (INITIAL_STAGE, VISIT_STAGE, SUSPICIOUS_STAGE)
            )
            miss_count = 0
            for index in _select_greedily(
                priorities[hour_slice],
                candidate_times_s[hour_slice],
                [(INITIAL_STAGE, max_count)],
                self.visit_intervals_s,
            ):
                sample_index = int(candidate_indexes[hour_slice.start + index])
                if np.abs(alarm_times_s - times_s[sample_index]).min() < INITIAL_STAGE.min_separation_s:
                    continue
                if np.abs(verified_times_s - times_s[sample_index]).min() > CONFIG.min_separation_s / 2:
                    if sample_index in requested_indexes:
                        continue
                    # It counts as a miss until it is verified.
                    selected_indexes.append(sample_index)
                if (miss_count := miss_count + 1) == CONFIG.max_follow_up_miss_count:
                    break
        return sorted(selected_indexes)

    def _compute_priorities(self, stage: SelectionStage) -> np.ndarray:
        partition_scores = self.partition_scores
        if stage.is_close_up:
            return smooth_gaussian(
                partition_scores.contributions[SPEED_SIGNAL], partition_scores.series.times_s, SMOOTHING_SIGMA_S
            )
        return partition_scores.zero_shot_log_odds + CONFIG.z_score_weight * partition_scores.z_scores

    def build_request(self, sample_index: int, is_close_up: bool) -> VerificationRequest:
        time_s = float(self.partition_scores.series.times_s[sample_index])
        timeline = self.partition_scores.timeline
        window = timeline.load_window(time_s, PEAK_RADIUS_S)
        video, offset_s = timeline.to_video_offset(time_s)
        crop_specs = (
            self._build_fastest_object_crops(window, time_s)
            if is_close_up
            else _build_motion_region_crops(window, time_s)
        )
        return VerificationRequest(video.id, round(offset_s, 3), crop_specs)

    def _build_fastest_object_crops(self, window: FeatureBlock, time_s: float) -> tuple[CropSpec, ...]:
        model = self.partition_scores.models.speed_model
        flow_vectors = window.features.flow_vectors
        flow_sample_indexes = window.features.get_flow_sample_indexes()
        if not (model and len(flow_vectors)):
            return ()
        sample_indexes = _find_nearest_samples(window, np.unique(flow_sample_indexes), time_s, OBJECT_OFFSETS_S)
        offsets_s = (
            (window.times_s[sample_indexes] - time_s).clip(SCENE_OFFSETS_S[0], SCENE_OFFSETS_S[-1]).round(3).tolist()
        )
        fastest_boxes = (
            find_peak_motion_box(
                sample_flow := flow_vectors[flow_sample_indexes == sample_index], model.compute_z_scores(sample_flow)
            )
            for sample_index in sample_indexes
        )
        return tuple(map(build_object_crop_spec, offsets_s, fastest_boxes, strict=False))


def _select_greedily(
    priorities: np.ndarray,
    times_s: np.ndarray,
    stage_budgets: list[tuple[SelectionStage, int]],
    visit_intervals_s: np.ndarray,
) -> list[int]:
    """Return the indexes that the last stage selects. Each selection keeps its distance from all previous ones."""
    distances_s, selected_indexes = np.full(len(times_s), np.inf), list[int]()
    for stage, budget in stage_budgets:
        selected_indexes = []
        for _ in range(budget):
            is_eligible = (distances_s >= stage.min_separation_s) & (
                _is_in_intervals(times_s, visit_intervals_s) if stage.is_per_visit else True
            )
            if not is_eligible.any():
                break
            selected_indexes.append(best_index := int(np.where(is_eligible, priorities, -np.inf).argmax()))
            new_distances_s = np.abs(times_s - times_s[best_index])
            distances_s = np.minimum(distances_s, new_distances_s)
            visit_intervals_s = visit_intervals_s[
                (visit_intervals_s[:, 0] > times_s[best_index]) | (visit_intervals_s[:, 1] < times_s[best_index])
            ]
    return selected_indexes


def _is_in_intervals(times_s: np.ndarray, intervals_s: np.ndarray) -> np.ndarray:
    """Return, for each of `times_s`, whether it lies in any of `intervals_s`."""
    starts_s, ends_s = np.sort(intervals_s, axis=0).T
    return np.searchsorted(starts_s, times_s, "right") > np.searchsorted(ends_s, times_s)


def _find_nearest_samples(
    window: FeatureBlock, sample_indexes: np.ndarray, time_s: float, offsets_s: Sequence[float]
) -> list[int]:
    return [
        int(sample_indexes[np.abs(window.times_s[sample_indexes] - time_s - offset_s).argmin()])
        for offset_s in offsets_s
    ]


def _build_motion_region_crops(window: FeatureBlock, time_s: float) -> tuple[CropSpec, ...]:
    samples = window.features.samples
    crop_indexes = np.where(samples["motion_region"] != NO_CROP, samples["motion_region"], samples["stationary_object"])
    if not len(sample_indexes := np.flatnonzero(crop_indexes != NO_CROP)):
        return build_scene_crop_specs([CENTER_BOX] * len(SCENE_OFFSETS_S))
    return build_scene_crop_specs(
        list(
            map(
                tuple,
                window.features.crops["box"][
                    crop_indexes[_find_nearest_samples(window, sample_indexes, time_s, SCENE_OFFSETS_S)]
                ].tolist(),
            )
        )
    )

"""A partition's per-sample scores, and their serialization for the database."""

from dataclasses import dataclass

import numpy as np

from vadscan.core.run_lengths import expand_runs, find_runs
from vadscan.core.timeline import Timeline
from vadscan.core.verification import NO_VERIFICATIONS, VerificationResults
from vadscan.scoring.fusion import SampleSeries
from vadscan.scoring.partitions import Partition
from vadscan.scoring.samples import CameraModels
from vadscan.scoring.signals import Signal, SignalValues

SCORE_TOLERANCE = 1e-5  # rounding error from smoothing a constant in float32
NamedArrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class PartitionScores:
    partition: Partition
    models: CameraModels
    series: SampleSeries
    is_idle: np.ndarray
    contributions: SignalValues  # of each signal to the score
    scores: np.ndarray
    z_scores: np.ndarray  # the scores as robust z-scores
    zero_shot_log_odds: np.ndarray  # zero-shot log-odds; empty unless the default method scored the partition
    crowd_running: np.ndarray  # the crowd running signal; empty likewise
    verifications: VerificationResults = NO_VERIFICATIONS
    unverified_video_ids: tuple[int, ...] = ()  # Their selected frames could not be read.

    @property
    def timeline(self) -> Timeline:
        return self.partition.timeline

    def find_nearest_index(self, time_s: float) -> int:
        times_s = self.series.times_s
        next_index = min(int(np.searchsorted(times_s, time_s)), len(times_s) - 1)
        return min(max(0, next_index - 1), next_index, key=lambda index: abs(times_s[index] - time_s))

    def to_arrays(self) -> NamedArrays:
        """Return the columns run-length encoded: consecutive idle samples with equal values form one run.

        Times are relative to the partition's start, because pruning older footage shifts the timeline.
        """
        columns = {"idle": self.is_idle, "active": self.series.is_active, "black": self.series.is_black}
        columns |= {"scores": self.scores.astype(np.float32), "z_scores": self.z_scores.astype(np.float32)}
        if len(self.zero_shot_log_odds):
            columns |= {
                "zero_shot_log_odds": self.zero_shot_log_odds.astype(np.float16),
                "crowd_running": self.crowd_running.astype(np.float16),
            }
        columns |= {signal.name: values.astype(np.float16) for signal, values in self.contributions.items()}
        is_repeat = self.is_idle[1:].copy()
        offsets_s = self.series.times_s - self.partition.start_s
        for column in columns.values():
            is_repeat &= ~(np.abs(np.diff(column.astype(np.float32))) > SCORE_TOLERANCE)
        run_starts, run_lengths, steps_s = find_runs(offsets_s, np.append(False, is_repeat), tolerance_s=1e-6)
        runs = {
            "offsets_s": offsets_s[run_starts],
            "run_lengths": run_lengths.astype(np.uint16),
            "steps_s": steps_s[run_lengths > 1],
        }
        return runs | {name: column[run_starts] for name, column in columns.items()}

    @classmethod
    def from_arrays(
        cls, arrays: NamedArrays, partition: Partition, models: CameraModels, signals: tuple[Signal, ...]
    ) -> PartitionScores:
        run_lengths = arrays["run_lengths"].astype(int)
        steps_s = np.zeros(len(arrays["run_lengths"]))
        steps_s[run_lengths > 1] = arrays["steps_s"]

        def decode_column(name: str, dtype: type = np.float32) -> np.ndarray:
            return np.repeat(arrays[name].astype(dtype), run_lengths) if name in arrays else np.zeros(0)

        times_s = partition.start_s + expand_runs(arrays["offsets_s"], run_lengths, steps_s)
        series = SampleSeries(times_s, decode_column("active", bool), decode_column("black", bool))
        contributions = {signal: decode_column(signal.name) for signal in signals}
        return cls(
            partition,
            models,
            series,
            decode_column("idle", bool),
            contributions,
            decode_column("scores"),
            decode_column("z_scores"),
            decode_column("zero_shot_log_odds"),
            decode_column("crowd_running"),
        )

"""Audio loudness measurement and onset detection."""

from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np

from vadscan.core.audio import MIN_LEVEL_DB, ONSET_DTYPE, AudioFeatures
from vadscan.core.run_lengths import compute_max_by_key
from vadscan.media.demuxer import TimedPacket

FULL_SCALE = {"s16": 2.0**15, "s32": 2.0**31, "u8": 2.0**7}  # amplitude of each integer sample format


@dataclass(frozen=True)
class LoudnessConfig:
    """Origin: set by judgment."""

    loudness_step_s: float = 0.1  # time resolution of the levels
    baseline_window_s: float = 3.0  # The median level of this preceding window is the baseline.
    onset_merge_gap_s: float = 3.0  # maximum gap between level rises that are merged into one onset
    min_onset_rise_db: float = 15.0  # above the baseline


CONFIG = LoudnessConfig()


class LoudnessMeter:
    """Measures the audio packets that the demuxer appends to `pending_packets` while it reads the video."""

    def __init__(self, start_s: float) -> None:
        self.pending_packets: list[av.Packet] = []
        self._start_s, self._powers = start_s, list[tuple[float, float]]()

    def add_packets(self, video_packet: TimedPacket) -> None:
        """Decode `pending_packets`, which were demuxed with `video_packet`, and record the power of each frame."""
        for packet in self.pending_packets:
            # Audio may be stored apart from its video. After a discontinuity, its timestamps have another origin.
            offset_s = (
                float(packet.pts * packet.time_base) - video_packet.origin_s if packet.pts is not None else np.inf
            )
            offset_s = max(0.0, offset_s if abs(offset_s - video_packet.offset_s) < 30 else video_packet.offset_s)
            with suppress(av.FFmpegError):
                for frame in packet.decode() if offset_s >= self._start_s else ():
                    assert isinstance(frame, av.AudioFrame)
                    scale = FULL_SCALE.get(frame.format.name.removesuffix("p"), 1.0)
                    self._powers.append((offset_s, float(frame.to_ndarray().var(dtype=np.float32)) / scale**2))
        self.pending_packets.clear()

    def compute_loudness(self) -> AudioFeatures:
        """Return the seconds spent at each level, in 1 dB bins, and the onsets."""
        offsets_s, powers = np.reshape(self._powers, (-1, 2)).T
        step_indices, peak_powers = compute_max_by_key(offsets_s // CONFIG.loudness_step_s, np.nan_to_num(powers))
        levels_db = (10 * np.log10(peak_powers + 10 ** (MIN_LEVEL_DB / 10))).clip(MIN_LEVEL_DB, 0)
        histogram_s = CONFIG.loudness_step_s * np.bincount(
            (levels_db - MIN_LEVEL_DB).astype(int), minlength=1 - MIN_LEVEL_DB
        )
        return AudioFeatures(histogram_s.astype("<f4"), detect_onsets(step_indices * CONFIG.loudness_step_s, levels_db))


def detect_onsets(offsets_s: np.ndarray, levels_db: np.ndarray) -> np.ndarray:
    """Return an ONSET_DTYPE record, with its peak level, for each sudden rise in `levels_db`.

    The baseline before the start of the file is the file's median level.
    """
    if not len(levels_db):
        return np.zeros(0, ONSET_DTYPE)
    window_length = round(CONFIG.baseline_window_s / CONFIG.loudness_step_s)
    padded_db = np.append(np.full(window_length, np.median(levels_db)), levels_db)
    baseline_db = np.median(np.lib.stride_tricks.sliding_window_view(padded_db, window_length)[:-1], axis=1)
    rise_indices = np.flatnonzero(levels_db - baseline_db >= CONFIG.min_onset_rise_db)
    onset_starts = np.flatnonzero(np.diff(offsets_s[rise_indices], prepend=-np.inf) > CONFIG.onset_merge_gap_s)
    onsets = np.zeros(len(onset_starts), ONSET_DTYPE)
    if len(onset_starts):
        onsets["offset_s"] = offsets_s[rise_indices[onset_starts]]
        onsets["level_db"] = np.maximum.reduceat(levels_db[rise_indices], onset_starts)
    return onsets

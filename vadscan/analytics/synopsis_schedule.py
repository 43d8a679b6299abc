"""Scheduling of visits in a video synopsis, so that they play concurrently with little overlap."""

from dataclasses import dataclass

import numpy as np

from vadscan.core.features import GRID_COLUMNS, GRID_ROWS
from vadscan.core.visit import Visit

FRAME_DURATION_S = 0.1  # of one synopsis frame


@dataclass(frozen=True)
class SynopsisScheduleConfig:
    """Origin: set by judgment."""

    frames_per_step: int = 5  # frames per time step of the occupancy grid
    max_stop_duration_s: float = 1.5  # longer stops are trimmed to this
    # (playback speed, maximum overlapped fraction of a visit), tried in order until all visits fit.
    scheduling_attempts: tuple[tuple, tuple, tuple, tuple] = ((1.0, 0.05), (1.5, 0.1), (2.0, 0.15), (3.0, 0.35))
    max_candidate_count: int = 3000  # only this many of the most important visits are considered
    max_rejection_count: int = 100  # visits that may fail to fit before the final attempt stops


CONFIG = SynopsisScheduleConfig()


@dataclass(frozen=True)
class SynopsisSlot:
    visit: Visit
    start_frame_index: int
    elapsed_times_s: np.ndarray  # for each frame, the time since the visit's start


def compute_playback_times(visit: Visit, speed: float, max_frame_count: int) -> np.ndarray:
    """Return the time since the start of `visit` for each synopsis frame.

    Stops are trimmed to `max_stop_duration_s`. A visit that still exceeds `max_frame_count` frames is sped up.
    """
    length_s, time_ranges, resume_s = visit.footage_s, [], 0.0
    for stop in (stop for stop in visit.stops if stop.after_s < length_s):
        time_ranges.append(
            np.arange(resume_s, min(length_s, stop.after_s + CONFIG.max_stop_duration_s), FRAME_DURATION_S * speed)
        )
        resume_s = max(stop.after_s + CONFIG.max_stop_duration_s, stop.after_s + stop.for_s)
    elapsed_times_s = np.concatenate([*time_ranges, np.arange(resume_s, length_s, FRAME_DURATION_S * speed)])
    return elapsed_times_s[
        np.linspace(0, len(elapsed_times_s) - 1, min(len(elapsed_times_s), max_frame_count)).astype(int)
    ]


def _rasterize_boxes(boxes: np.ndarray) -> np.ndarray:
    """Return the grid cells that each of `boxes` (n, 4) covers, as a float32 mask of shape (n, cell_count)."""
    column_centers, row_centers = ((np.arange(count) + 0.5) / count for count in (GRID_COLUMNS, GRID_ROWS))
    column_mask = (boxes[:, :1] - 0.5 / GRID_COLUMNS <= column_centers) & (
        column_centers <= boxes[:, 2:3] + 0.5 / GRID_COLUMNS
    )
    row_mask = (boxes[:, 1:2] - 0.5 / GRID_ROWS <= row_centers) & (row_centers <= boxes[:, 3:] + 0.5 / GRID_ROWS)
    return (row_mask[:, :, None] & column_mask[:, None]).reshape(len(boxes), -1).astype(np.float32)


def schedule_visits(visits: list[Visit], frame_count: int) -> list[SynopsisSlot]:
    """Assign slots to `visits`, which are in descending order of importance. Visits that do not fit are omitted."""
    slots: list[SynopsisSlot] = []
    for speed, max_overlap_fraction in CONFIG.scheduling_attempts:
        is_final_attempt = (speed, max_overlap_fraction) == CONFIG.scheduling_attempts[-1]
        if len(
            slots := _assign_slots(
                visits[: CONFIG.max_candidate_count],
                frame_count,
                speed,
                max_overlap_fraction,
                CONFIG.max_rejection_count * is_final_attempt,
            )
        ) == len(visits):
            break
    return slots


def _assign_slots(
    visits: list[Visit], frame_count: int, speed: float, max_overlap_fraction: float, remaining_rejection_count: int
) -> list[SynopsisSlot]:
    """Greedily assign each visit the start that minimizes its overlap with the visits already scheduled."""
    occupancy = np.zeros((-(-frame_count // CONFIG.frames_per_step), GRID_ROWS * GRID_COLUMNS), np.float32)
    chronological_ranks = np.argsort(np.argsort([visit.start_timestamp or 0 for visit in visits], kind="stable"))
    slots = []
    for visit, chronological_rank in zip(visits, chronological_ranks, strict=True):
        elapsed_times_s = compute_playback_times(visit, speed, frame_count)
        cells = _rasterize_boxes(visit.interpolate_boxes(elapsed_times_s[:: CONFIG.frames_per_step]))
        start_steps = np.arange((frame_count - len(elapsed_times_s)) // CONFIG.frames_per_step + 1)
        overlap_counts, steps = occupancy @ cells.T, np.arange(len(cells))
        overlap_fractions = overlap_counts[start_steps[:, None] + steps, steps].sum(axis=1) / max(1.0, cells.sum())
        # A small penalty keeps visits in chronological order when overlaps are similar.
        order_errors = start_steps / max(1, len(start_steps) - 1) - chronological_rank / max(1, len(visits) - 1)
        start_step = int((overlap_fractions + 0.03 * np.abs(order_errors)).argmin())
        if overlap_fractions[start_step] <= max_overlap_fraction:
            occupancy[start_step : start_step + len(cells)] = np.maximum(
                occupancy[start_step : start_step + len(cells)], cells
            )
            slots.append(SynopsisSlot(visit, start_step * CONFIG.frames_per_step, elapsed_times_s))
        elif (remaining_rejection_count := remaining_rejection_count - 1) < 0:
            break
    return slots

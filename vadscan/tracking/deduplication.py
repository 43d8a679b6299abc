"""Detection of visits that appear in two files of the same camera."""

from vadscan.core import geometry
from vadscan.core.video import VideoRecord
from vadscan.core.visit import Visit

CLOCK_OFFSETS_S = (0.0, -1.0, 1.0)  # File names give the time only to the second.


def find_duplicate_visits(videos: dict[int, VideoRecord], visits: list[Visit]) -> set[int]:
    """Return the indices of `visits`, sorted by time, that duplicate a longer one or one in the main stream."""
    duplicate_indices, active_indices = set(), list[int]()
    for index, visit in enumerate(visits):
        if visit.start_timestamp is None or videos[visit.segments[0].video_id].is_hour_guessed(visit.start_s):
            continue
        active_indices = [
            other_index
            for other_index in active_indices
            if _get_end_timestamp(visits[other_index]) > visit.start_timestamp and other_index not in duplicate_indices
        ]
        if (
            matching_index := next(
                (other_index for other_index in active_indices if _is_same_visit(visits[other_index], visit)), None
            )
        ) is not None:
            priorities = {
                other_index: visits[other_index].duration_s
                - 2 * videos[visits[other_index].best_video_id].assignment.is_secondary_stream
                for other_index in (index, matching_index)
            }
            duplicate_indices.add(min(priorities, key=priorities.__getitem__))
        active_indices.append(index)
    return duplicate_indices


def _get_end_timestamp(visit: Visit) -> float:
    return (visit.start_timestamp or 0) + visit.duration_s


def _is_same_visit(first_visit: Visit, second_visit: Visit) -> bool:
    if first_visit.kind != second_visit.kind or {segment.video_id for segment in first_visit.segments} & {
        segment.video_id for segment in second_visit.segments
    }:
        return False
    midpoint_s = (
        min(_get_end_timestamp(first_visit), _get_end_timestamp(second_visit)) - (second_visit.start_timestamp or 0)
    ) / 2
    start_difference_s = (second_visit.start_timestamp or 0) - (first_visit.start_timestamp or 0)
    return any(
        geometry.compute_iou(
            first_visit.get_nearest_box(start_difference_s + midpoint_s + clock_offset_s),
            second_visit.get_nearest_box(midpoint_s),
        )
        > 0.2
        for clock_offset_s in CLOCK_OFFSETS_S
    )

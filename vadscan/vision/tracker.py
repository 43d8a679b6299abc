"""Multi-object tracking of foreground blobs across samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vadscan.core import geometry
from vadscan.core.geometry import Box
from vadscan.core.tracks import MIN_RELATIVE_DISPLACEMENT, MotionState, compute_box_sizes, has_steady_displacement
from vadscan.vision.background_subtraction import BackgroundSubtractor
from vadscan.vision.blobs import Blob
from vadscan.vision.optical_flow import OpticalFlow

Velocity = tuple[float, float]


@dataclass(frozen=True)
class TrackerConfig:
    """Origin: set by judgment."""

    max_age_s: float = 2.0  # since the last match, after which a confirmed track ends
    max_occluded_age_s: float = 6.0  # the same, while another track occludes it
    stationary_after_s: float = 4.0  # without motion, after which a track is stationary
    max_stationary_occlusion_s: float = 120.0  # after which an occluded track stops being stationary
    min_motion_fraction: float = 0.08  # of a blob's pixels that must change for it to be moving
    max_uncovered_fraction: float = 0.12  # of a stationary blob's pixels that may show the background
    gating_distance: float = 1.2  # maximum distance of a match from the predicted box, in object sizes
    large_object_side_fraction: float = (
        0.1  # of the image; from this size, two hits confirm a track if one has optical flow
    )
    max_track_count: int = 48  # concurrent tracks


CONFIG = TrackerConfig()


@dataclass(eq=False)
class Track:
    track_id: int
    blob: Blob
    box: Box
    velocity: Velocity | None
    start_s: float
    last_seen_s: float
    last_moved_s: float
    initial_box: Box
    hit_count: int = 1
    flow_hit_count: int = 0  # samples in which its box contained optical flow vectors
    has_traveled: bool = False
    is_stationary: bool = False
    mismatch_count: int = 0  # consecutive samples in which a stationary track's appearance differed
    was_visible: bool = True  # whether a stationary track was visible in the previous sample
    is_object: bool | None = None  # None until it is classified
    points: list[tuple[float, Box, MotionState]] = field(default_factory=list)

    @property
    def is_confirmed(self) -> bool:
        """Whether the track has enough hits to rule out insects, rain and flicker."""
        is_large = max(geometry.get_box_size(self.box)) >= CONFIG.large_object_side_fraction
        return self.hit_count >= 3 or (
            is_large and self.flow_hit_count > 0 and self.hit_count + self.flow_hit_count >= 3
        )

    def predict_box(self, time_s: float, velocity: Velocity | None = None) -> Box:
        """Extrapolate the box to `time_s`, at the mean of the track's velocity and `velocity`."""
        velocities = [estimate for estimate in (self.velocity, velocity) if estimate] or [(0.0, 0.0)]
        x, y = (
            sum(components) / len(velocities) * min(time_s - self.last_seen_s, CONFIG.max_age_s)
            for components in zip(*velocities, strict=True)
        )
        return geometry.translate_box(self.box, x, y)


def _has_departed_from(track: Track, stationary_track: Track) -> bool:
    """Return whether `track` began at `stationary_track` and moved away, so that the rest needs reclassifying."""
    has_started_there = (
        track.start_s > stationary_track.last_moved_s
        and geometry.compute_intersection_area(track.initial_box, stationary_track.box) > 0
    )
    return (
        has_started_there
        and track.has_traveled
        and not geometry.compute_intersection_area(track.box, stationary_track.box)
    )


def _gate_pairs(
    tracks: list[Track], velocities: dict[Blob, Velocity | None], time_s: float
) -> list[tuple[Track, Blob]]:
    """Return the (track, blob) pairs that are near enough to match.

    This gate is vectorized, since scoring every pair in a crowd would dominate the run time.
    """
    if not (tracks and (blobs := list(velocities))):
        return []
    track_boxes = np.array([track.box for track in tracks])[:, None]
    blob_boxes = np.array([blob.box for blob in blobs])
    track_sizes, blob_sizes = compute_box_sizes(track_boxes), compute_box_sizes(blob_boxes)
    displacements = (blob_boxes[:, :2] + blob_boxes[:, 2:] - track_boxes[..., :2] - track_boxes[..., 2:]) / 2
    sides = np.sqrt(np.maximum(track_sizes.prod(axis=-1), blob_sizes.prod(axis=-1)))
    speeds = np.maximum(
        np.abs([track.velocity or (0, 0) for track in tracks])[:, None],
        np.abs([velocities[blob] or (0, 0) for blob in blobs]),
    )
    max_travel = (
        speeds * np.array([min(time_s - track.last_seen_s, CONFIG.max_age_s) for track in tracks])[:, None, None]
    )
    gate_radii = max_travel + np.maximum(CONFIG.gating_distance * sides[..., None], (track_sizes + blob_sizes) / 2)
    is_near = (np.abs(displacements) <= gate_radii).all(axis=-1) & (
        np.linalg.norm(displacements, axis=-1) <= 6 * CONFIG.gating_distance * sides
    )
    return [(tracks[track_index], blobs[blob_index]) for track_index, blob_index in np.argwhere(is_near).tolist()]


class Tracker:
    def __init__(self, background: BackgroundSubtractor, track_ids: Iterator[int]) -> None:
        self.tracks: list[Track] = []
        self._background, self._track_ids = background, track_ids

    def update_tracks(self, blobs: list[Blob], flow: OpticalFlow | None, time_s: float) -> list[Track]:
        """Match `blobs` to tracks, start tracks for unmatched blobs, and return the tracks that have ended."""
        self._update_stationary_tracks(time_s)
        velocities = {blob: flow.estimate_velocity(blob.box) if flow else None for blob in blobs}
        active_tracks = [track for track in self.tracks if not track.is_stationary]
        matches = self._match_blobs(active_tracks, velocities, time_s)
        for track, track_blobs in matches.items():
            self._update_track(track, track_blobs, velocities[track_blobs[0]], time_s)
        ended_tracks = [
            track
            for track in active_tracks
            if track not in matches and not self._is_within_max_age(track, list(matches), time_s)
        ]
        matched_blobs = {blob for track_blobs in matches.values() for blob in track_blobs}
        self.tracks = [track for track in self.tracks if track not in ended_tracks]
        for blob in blobs:
            if (
                blob not in matched_blobs
                and len(self.tracks) < CONFIG.max_track_count
                and not self._is_inside_stationary_track(blob)
            ):
                velocity = velocities[blob]
                track = Track(next(self._track_ids), blob, blob.box, velocity, time_s, time_s, time_s, blob.box)
                track.flow_hit_count = velocity is not None
                track.points.append((time_s, blob.box, MotionState.MOVING))
                self.tracks.append(track)
        return ended_tracks

    def _match_blobs(
        self, tracks: list[Track], velocities: dict[Blob, Velocity | None], time_s: float
    ) -> dict[Track, list[Blob]]:
        """Assign blobs to tracks greedily by match score. Each list holds the best match, then its fragments."""
        pairs = []
        for track, blob in _gate_pairs(tracks, velocities, time_s):
            predicted_box = track.predict_box(time_s, velocities[blob])
            proximity = 1 - geometry.compute_center_distance(predicted_box, blob.box) / CONFIG.gating_distance
            areas = geometry.compute_area(track.box), geometry.compute_area(blob.box)
            size_similarity = math.sqrt(min(areas) / max(areas))
            is_moving_overlap = (
                blob.motion_fraction > CONFIG.min_motion_fraction
                and size_similarity > 0.2
                and geometry.compute_intersection_area(predicted_box, blob.box)
            )
            if is_moving_overlap or (proximity > 0 and size_similarity > 0.5):
                match_score = geometry.compute_iou(predicted_box, blob.box) + 0.5 * max(0, proximity) * size_similarity
                # When a person puts down a bag, the track follows the moving blob, not the static one.
                match_score *= (
                    1
                    if blob.motion_fraction > CONFIG.min_motion_fraction or track.last_moved_s < track.last_seen_s
                    else 0.3
                )
                pairs.append((match_score * (2 if track.is_object else 1.5 if track.is_confirmed else 1), track, blob))
        matches: dict[Track, list[Blob]] = {}
        unmatched_blobs = dict(velocities)
        for _, track, blob in sorted(pairs, key=lambda pair: -pair[0]):
            if track not in matches and blob in unmatched_blobs:
                matches[track] = [blob]
                del unmatched_blobs[blob]
        for blob in unmatched_blobs:
            for track, track_blobs in matches.items():
                padded_box = geometry.pad_box(
                    geometry.compute_union_box(track_blobs[0].box, track.predict_box(time_s)), 0.1
                )
                has_horizontal_overlap = min(blob.box[2], track_blobs[0].box[2]) > max(
                    blob.box[0], track_blobs[0].box[0]
                )
                if geometry.compute_ioa(blob.box, padded_box) > 0.7 and has_horizontal_overlap:
                    track_blobs.append(blob)
                    break
        return matches

    def _update_track(self, track: Track, blobs: list[Blob], flow_velocity: Velocity | None, time_s: float) -> None:
        box = blobs[0].box
        for blob in blobs[1:]:
            box = geometry.compute_union_box(box, blob.box)
        x, y = geometry.compute_center(box)
        previous_x, previous_y = geometry.compute_center(track.box)
        elapsed_s = max(time_s - track.last_seen_s, 0.1)
        is_moving = any(blob.motion_fraction > CONFIG.min_motion_fraction for blob in blobs[:1])
        track.velocity = (
            flow_velocity or ((x - previous_x) / elapsed_s / 2, (y - previous_y) / elapsed_s / 2) if is_moving else None
        )
        track.blob, track.box, track.last_seen_s = blobs[0], box, time_s
        track.hit_count, track.flow_hit_count = track.hit_count + 1, track.flow_hit_count + (flow_velocity is not None)
        track.last_moved_s = time_s if is_moving else track.last_moved_s

        if time_s - track.last_moved_s >= CONFIG.stationary_after_s:
            track.is_stationary = True
            self._background.add_stationary_blob(track.blob)
        state = (
            MotionState.STATIONARY if track.is_stationary else MotionState.MOVING if is_moving else MotionState.STILL
        )
        track.points.append((time_s, box, state))
        if (
            not track.has_traveled
            and track.flow_hit_count >= 2
            and geometry.compute_center_distance(track.initial_box, box) >= MIN_RELATIVE_DISPLACEMENT / 2
        ):
            track.has_traveled = has_steady_displacement(
                np.array([point_box for _, point_box, _ in track.points[-40:]])
            )

    def _is_within_max_age(self, track: Track, matched_tracks: list[Track], time_s: float) -> bool:
        """Return whether the unmatched `track` stays alive. An object occluded by another track has a longer limit."""
        predicted_box = track.predict_box(time_s)
        is_occluded = any(geometry.compute_ioa(predicted_box, other.box) > 0.5 for other in matched_tracks)
        if is_occluded and not track.is_object:
            return False
        is_outside_frame = geometry.compute_ioa(predicted_box, (0, 0, 1, 1)) < 0.2
        return not is_outside_frame and time_s - track.last_seen_s <= (
            CONFIG.max_occluded_age_s if is_occluded else CONFIG.max_age_s if track.is_confirmed else 0.6
        )

    def _update_stationary_tracks(self, time_s: float) -> None:
        """Reactivate each stationary track that has moved, changed appearance or been occluded for too long."""
        stationary_tracks = [track for track in self.tracks if track.is_stationary]
        for track in stationary_tracks:
            visible_fraction, uncovered_fraction = self._background.update_stationary_blob(track.blob)
            if visible_fraction >= 0.5 or track.was_visible:  # Nothing changed during the idle samples in between.
                track.last_seen_s = time_s
            track.was_visible = visible_fraction >= 0.5
            is_occluded = any(
                geometry.compute_intersection_area(track.box, other.box)
                for other in self.tracks
                if other.is_object and not other.is_stationary
            )
            track.mismatch_count = (
                0
                if is_occluded or visible_fraction > 1 - 2 * CONFIG.max_uncovered_fraction
                else track.mismatch_count + 1
            )
            has_departed = (
                uncovered_fraction > CONFIG.max_uncovered_fraction
                or track.mismatch_count > 2
                or any(_has_departed_from(other, track) for other in self.tracks)
            )
            if has_departed or time_s - track.last_seen_s > CONFIG.max_stationary_occlusion_s:
                track.points.append((time_s if has_departed else track.last_seen_s, track.box, MotionState.STATIONARY))
                track.is_stationary, track.last_moved_s, track.last_seen_s = False, time_s, time_s - 1e-3
                self._background.remove_stationary_blob(
                    track.blob, [other.blob for other in stationary_tracks if other.is_stationary]
                )

    def _is_inside_stationary_track(self, blob: Blob) -> bool:
        return any(
            track.is_stationary and geometry.compute_ioa(blob.box, geometry.pad_box(track.box, 0.1)) > 0.8
            for track in self.tracks
        )

    def absorb_track(self, track: Track) -> None:
        """Remove the stationary `track` and merge it into the background model."""
        self.tracks.remove(track)
        self._background.remove_stationary_blob(
            track.blob, [other.blob for other in self.tracks if other.is_stationary]
        )
        self._background.absorb_blob(track.blob)

    def list_moved_boxes(self) -> list[tuple[Box, Box]]:
        """Return the (current box, initial box) of each moving track. It can leave a ghost only at the latter."""
        return [(track.box, track.initial_box) for track in self.tracks if track.is_confirmed and track.flow_hit_count]

    def list_protected_boxes(self) -> list[Box]:
        """Return the boxes in which the background model must not be updated."""
        return [
            track.box
            for track in self.tracks
            if not track.is_stationary and (track.is_object is not False or track.last_moved_s < track.last_seen_s)
        ]

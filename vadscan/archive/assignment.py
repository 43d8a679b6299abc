"""Assign each video its camera and start time. Both depend on other files, so all are assigned together."""

import json
import time
from collections import defaultdict

from sqlite_utils import Database

from vadscan.archive.camera_grouping import Camera, infer_cameras
from vadscan.archive.catalog import Catalog
from vadscan.archive.file_groups import ArchiveFile
from vadscan.archive.path_parser import get_camera_directory, parse_path
from vadscan.archive.scenes import SceneIndex
from vadscan.archive.secondary_streams import CandidateStream, ComparisonCache, find_candidate_streams
from vadscan.archive.start_times import resolve_start_times
from vadscan.config.settings import Settings
from vadscan.core.video import NOT_VIDEO, CameraAssignment
from vadscan.storage import metadata
from vadscan.storage.videos import save_videos
from vadscan.storage.visits import invalidate_visits, rename_occupancy_camera
from vadscan.utils.formatting import escape_control_characters, hash_values, normalize_name
from vadscan.workers.pool import Workers

ASSIGNMENT_VERSION = 2  # part of the cache key: increment it to recompute stored assignments
MAX_ALIAS_COUNT = 16  # max previous names stored per camera


def update_assignments(db: Database, settings: Settings, catalog: Catalog, workers: Workers) -> None:
    """Reassign cameras and start times if the relevant settings have changed."""
    settings_hash = hash_values(
        ASSIGNMENT_VERSION,
        [(name, camera.name, camera.timezone, camera.clock_offset_s) for name, camera in settings.cameras.items()],
        [(layout.pattern.pattern, layout.clock, layout.holds) for layout in settings.layouts],
        str(settings.resolved_timezone or (time.tzname, time.timezone)),
    )
    if metadata.ASSIGNMENT_HASH.load(db) != settings_hash:
        with db.atomic():
            metadata.ASSIGNMENT_HASH.save(db, settings_hash)
            for is_normal in catalog.roots:
                assign_cameras(db, settings, catalog, workers, is_normal)


def assign_cameras(db: Database, settings: Settings, catalog: Catalog, workers: Workers, is_normal: bool) -> None:
    """Assign cameras and start times to the videos with this `is_normal` value, and save those that change."""
    videos = [
        video for video in catalog.videos.values() if video.is_normal == is_normal and video.scan.status != NOT_VIDEO
    ]
    previous_states = [(video.assignment, video.start, video.scene) for video in videos]
    root = catalog.roots[is_normal].as_posix()
    scene_index = SceneIndex(db, catalog, workers)
    files = [
        ArchiveFile(video, parse_path(root, video.name, settings.layouts))
        for video in sorted(videos, key=lambda video: video.name)
    ]
    streams, comparisons = find_candidate_streams(files, root, settings), ComparisonCache(db, catalog)
    # Frames are compared at equal times, which are known only once the cameras are assigned.
    streams = [stream for stream in streams if not comparisons.is_other_camera(stream)]
    renames = _assign_cameras(files, streams, scene_index, root, settings)
    if streams and not comparisons.update_comparisons(videos, workers):
        metadata.ASSIGNMENT_HASH.save(db, None)  # The next run compares the files that are unreachable now.
    confirmed_streams = [stream for stream in streams if not comparisons.is_other_camera(stream, scene_index)]
    if confirmed_streams != streams:
        for video, (assignment, _, _) in zip(videos, previous_states, strict=True):
            video.assignment = assignment  # The names from the first pass must not become aliases.
        renames = _assign_cameras(files, confirmed_streams, scene_index, root, settings)
    for old_name, new_name in () if is_normal else renames:
        rename_occupancy_camera(db, old_name, new_name)
    changed_videos = []
    for video, (assignment, start, scene) in zip(videos, previous_states, strict=True):
        if (video.assignment, video.start, video.scene) != (assignment, start, scene):
            changed_videos.append(video)
        if video.scan.covered_s and (video.camera, video.start) != (assignment.camera, start):
            invalidate_visits(db, video.id)
    save_videos(db, changed_videos)


def _assign_cameras(
    files: list[ArchiveFile], streams: list[CandidateStream], scene_index: SceneIndex, root: str, settings: Settings
) -> list[tuple[str, str]]:
    """Set camera names and start times, and return the (old, new) name of each renamed camera.

    The files of `streams` are assigned to their main stream's camera.
    """
    main_paths = {file: path for stream in streams for file, path in stream.main_paths.items()}
    files_by_track = defaultdict(list)
    for file in files:
        files_by_track[file.video.track_index].append(
            ArchiveFile(file.video, main_paths[file], is_secondary_stream=True) if file in main_paths else file
        )
    root_name = get_camera_directory(escape_control_characters(f"{root}/")).rpartition("/")[2] or "camera"
    cameras = []
    for track_index, track_files in files_by_track.items():
        for camera in infer_cameras(track_files, scene_index, root_name):
            camera.name += f" (track {track_index + 1})" if track_index else ""
            cameras.append(camera)
    names = {normalize_name(camera.name) for camera in cameras}
    renames = []
    for camera in cameras:
        previous_names = _list_previous_names(camera)
        aliases = _list_aliases(camera, previous_names, names)
        renames += [(old_name, camera.name) for old_name in previous_names if old_name in aliases]
        _assign_files(camera, aliases[:MAX_ALIAS_COUNT], settings)
    return renames


def _list_previous_names(camera: Camera) -> list[str]:
    assignments = dict.fromkeys(file.video.assignment for file in camera.files)
    names = (name for assignment in assignments for name in (assignment.inferred_camera, *assignment.camera_aliases))
    return list(dict.fromkeys(names))


def _list_aliases(camera: Camera, previous_names: list[str], used_names: set[str]) -> list[str]:
    """Return the other names of `camera`, in order of priority.

    A previous name remains an alias unless it is in `used_names`, the normalized names of the current cameras.
    """
    first_file = camera.files[0]
    # Version 0.1.0 named a camera by the full prefix before the timestamp, or else by its directory.
    legacy_names = [] if first_file.video.track_index else [first_file.parsed_path.prefix, camera.directory]
    aliases = {name for name in (*previous_names, *legacy_names) if name and normalize_name(name) not in used_names}
    return sorted(aliases, key=lambda name: (name not in previous_names, len(name), name))


def _assign_files(camera: Camera, aliases: list[str], settings: Settings) -> None:
    """Replace the camera assignment and the start time of each video of `camera`."""
    camera_settings = settings.find_camera_settings(camera.name, *aliases)
    for is_secondary_stream in (False, True):
        files = [file for file in camera.files if file.is_secondary_stream == is_secondary_stream]
        assignment = CameraAssignment(
            camera=camera_settings.name or camera.name,
            inferred_camera=camera.name,
            camera_group=camera.base_name,
            camera_aliases_json=json.dumps(aliases),
            is_secondary_stream=is_secondary_stream,
        )
        for file, start in resolve_start_times(files, settings.resolved_timezone, camera_settings).items():
            file.video.assignment, file.video.start = assignment, start

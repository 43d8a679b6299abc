"""Group files into cameras: paths give the candidates, and time overlap and scene similarity confirm them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

from vadscan.archive.camera_labels import group_by_label
from vadscan.archive.file_groups import (
    MAX_CAMERAS_PER_DIRECTORY,
    ArchiveFile,
    FileGroups,
    iter_consecutive_pairs,
    iter_overlapping_pairs,
)
from vadscan.archive.scenes import SAME_SCENE_THRESHOLD, SceneIndex, compute_max_similarity
from vadscan.utils.formatting import normalize_name

MIN_RELATED_SCENE_SIMILARITY = 0.2  # min cosine similarity of two daylight scenes of one camera
OVERLAP_SAMPLE_COUNT = 8  # overlapping file pairs whose scenes are compared
MAX_FILES_PER_EVENT = 2  # max mean file count of per-event directories


@dataclass
class Camera:
    directory: str
    label: str
    files: list[ArchiveFile]
    base_name: str = ""  # the name without a "(view N)" suffix
    name: str = ""


def infer_cameras(files: list[ArchiveFile], scene_index: SceneIndex, root_name: str) -> list[Camera]:
    """Group `files` into named cameras. `root_name` is the default name for files at the archive's top level."""
    labeled_cameras = [
        Camera(directory, label, label_files)
        for directory, directory_files in _group_by_directory(files).items()
        for label, label_files in group_by_label(directory_files, scene_index)
    ]
    cameras_by_name = defaultdict(list)
    for camera in _assign_base_names(_merge_across_directories(labeled_cameras, scene_index), root_name):
        cameras_by_name[normalize_name(camera.base_name)].append(camera)
    return [
        view
        for same_name_cameras in cameras_by_name.values()
        for view in _number_views(
            same_name_cameras[0],
            _split_by_scene([file for camera in same_name_cameras for file in camera.files], scene_index),
        )
    ]


def _group_by_directory(files: list[ArchiveFile]) -> dict[str, list[ArchiveFile]]:
    """Group `files` by directory, merging numbered per-event directories into their parent."""
    files_by_directory, children_by_parent = defaultdict[str, list[ArchiveFile]](list), defaultdict(list)
    for file in files:
        files_by_directory[file.parsed_path.directory].append(file)
    for directory in files_by_directory:
        if match := re.fullmatch(r"(?i)(.+)/(?:event|clip|rec)?[-_ ]?\d+", directory):
            children_by_parent[match[1]].append(directory)
    for parent, event_directories in children_by_parent.items():
        event_files = [file for directory in event_directories for file in files_by_directory[directory]]
        if len(event_files) <= MAX_FILES_PER_EVENT * len(event_directories) and not any(
            iter_overlapping_pairs(event_files)
        ):
            files_by_directory[parent] += [
                file for directory in event_directories for file in files_by_directory.pop(directory)
            ]
    return files_by_directory


def _merge_across_directories(cameras: list[Camera], scene_index: SceneIndex) -> list[Camera]:
    """Merge cameras that have the same label, no time overlap, and no differing scenes.

    One camera can span directories: recorders move old files, and users sort them by week.
    """
    cameras_by_label = defaultdict(list)
    merged = [camera for camera in cameras if not camera.label]
    for camera in (camera for camera in cameras if camera.label):
        cameras_by_label[normalize_name(camera.label)].append(camera)
    for same_label_cameras in cameras_by_label.values():
        file_groups = FileGroups([camera.files for camera in same_label_cameras], scene_index)

        def compute_affinity(index_a: int, index_b: int, file_groups: FileGroups = file_groups) -> float:
            has_scenes = file_groups.sampled_scenes[index_a] and file_groups.sampled_scenes[index_b]
            return (
                compute_max_similarity(file_groups.sampled_scenes[index_a], file_groups.sampled_scenes[index_b])
                - SAME_SCENE_THRESHOLD
                if has_scenes
                else 0.0
            )

        for indexes in _cluster_groups(file_groups, compute_affinity):
            merged.append(
                replace(
                    same_label_cameras[indexes[0]],
                    files=[file for index in indexes for file in same_label_cameras[index].files],
                )
            )
    return merged


def _cluster_groups(file_groups: FileGroups, compute_affinity: Callable[[int, int], float]) -> list[list[int]]:
    """Cluster `file_groups` greedily, and return the group indexes of each cluster.

    Each group joins the cluster with the highest affinity among those that it does not overlap in time. If that
    affinity is negative, it starts a new cluster.
    """
    clusters: list[list[int]] = []
    for index in range(len(file_groups.groups)):
        candidates = (
            cluster
            for cluster in clusters
            if not any((member, index) in file_groups.overlapping_pairs for member in cluster)
        )
        scored_clusters = [
            (max(compute_affinity(member, index) for member in cluster), cluster) for cluster in candidates
        ]
        affinity, cluster = max(scored_clusters, key=lambda pair: pair[0], default=(-1, []))
        if affinity >= 0:
            cluster.append(index)
        else:
            clusters.append([index])
    return clusters


def _assign_base_names(cameras: list[Camera], root_name: str) -> Iterator[Camera]:
    """Yield each camera with `base_name` set: its label if that is unique, otherwise a name based on its directory."""
    label_counts = Counter(normalize_name(camera.label) for camera in cameras)
    directory_counts = Counter(camera.directory for camera in cameras)
    for camera in cameras:
        if camera.label and (label_counts[normalize_name(camera.label)] == 1 or not camera.directory):
            yield replace(camera, base_name=camera.label)
        elif camera.label and (
            directory_counts[camera.directory] > 1 or camera.files[0].parsed_path.has_explicit_camera
        ):
            yield replace(camera, base_name=f"{camera.directory}/{camera.label}")
        else:
            yield replace(camera, base_name=camera.directory or root_name)


def _split_by_scene(files: list[ArchiveFile], scene_index: SceneIndex) -> list[list[ArchiveFile]]:
    """Split the files of one camera name into views.

    Timestamped files stay together across scene changes, unless they show two scenes at the same time or are a small
    unsorted set at the archive's top level.
    """
    untimed_files = {
        file
        for file in files
        if file.approximate_start is None and not (file.parsed_path.has_explicit_camera or file.parsed_path.prefix)
    }
    is_unsorted = len(files) <= MAX_CAMERAS_PER_DIRECTORY and not any(
        file.parsed_path.directory or file.parsed_path.prefix for file in files
    )
    ambiguous_files = set(files) if is_unsorted or _has_simultaneous_scenes(files, scene_index) else untimed_files
    if not ambiguous_files or len(files) == 1:
        return [files]
    scene_index.assign_scenes(file.video for file in ambiguous_files)
    scene_keys = {file: file.video.scene or None if file in ambiguous_files else "" for file in files}
    for previous, file in iter_consecutive_pairs(files):  # A blank file inherits the scene of its predecessor.
        scene_keys[file] = scene_keys[previous] if scene_keys[file] is None else scene_keys[file]
    files_by_scene = defaultdict(list)
    default_key = next((key for key in scene_keys.values() if key is not None), "")
    for file in sorted(
        files, key=lambda file: (file.approximate_start is None, file.approximate_start or 0, file.video.name)
    ):
        files_by_scene[default_key if scene_keys[file] is None else scene_keys[file]].append(file)
    file_groups, unambiguous_files = FileGroups(list(files_by_scene.values()), scene_index), files_by_scene.get("")

    def compute_affinity(index_a: int, index_b: int) -> float:
        similarity = compute_max_similarity(file_groups.sampled_scenes[index_a], file_groups.sampled_scenes[index_b])
        pair = (file_groups.groups[index_a], file_groups.groups[index_b])
        if (index_a, index_b) in file_groups.consecutive_pairs:
            return 4 + similarity
        if untimed_files.isdisjoint(group[0] for group in pair):
            is_compatible = similarity >= MIN_RELATED_SCENE_SIMILARITY or not (
                file_groups.has_daylight_scene(index_a) and file_groups.has_daylight_scene(index_b)
            )
        else:
            is_compatible = unambiguous_files in pair and similarity >= SAME_SCENE_THRESHOLD
        return 2 + similarity if is_compatible else -1

    return [
        [file for index in indexes for file in file_groups.groups[index]]
        for indexes in _cluster_groups(file_groups, compute_affinity)
    ]


def _has_simultaneous_scenes(files: list[ArchiveFile], scene_index: SceneIndex) -> bool:
    """Return whether any sampled pair of files that overlap in time shows different scenes."""
    pairs = [(file_a.video, file_b.video) for file_a, file_b in iter_overlapping_pairs(files)]
    if (
        sum(video_a.scene is not None and video_b.scene is not None for video_a, video_b in pairs)
        < OVERLAP_SAMPLE_COUNT
    ):
        scene_index.assign_scenes(
            {id(video): video for pair in pairs[:: 1 + len(pairs) // OVERLAP_SAMPLE_COUNT] for video in pair}.values()
        )
    scene_pairs = ((scene_index.get_scene(video_a), scene_index.get_scene(video_b)) for video_a, video_b in pairs)
    return any(
        scene_a
        and scene_b
        and scene_a is not scene_b
        and compute_max_similarity([scene_a], [scene_b]) < SAME_SCENE_THRESHOLD
        for scene_a, scene_b in scene_pairs
    )


def _number_views(camera: Camera, views: list[list[ArchiveFile]]) -> Iterator[Camera]:
    """Yield one camera per view. A view keeps the number that it was assigned previously."""
    pattern = re.compile(re.escape(camera.base_name) + r"(?: \(view (\d+)\))?( \(track \d+\))?")
    view_numbers = dict[int, int]()
    for view_index, files in enumerate(views if len(views) > 1 else ()):
        matches = map(pattern.fullmatch, (file.video.assignment.inferred_camera for file in files))
        previous_numbers = sorted({int(match[1] or 1) for match in matches if match} - set(view_numbers.values()))
        view_numbers |= {view_index: previous_numbers[0]} if previous_numbers else {}
    unused_numbers = (number for number in count(1) if number not in view_numbers.values())
    for view_index, files in enumerate(views):
        number = view_numbers.get(view_index) or next(unused_numbers)
        yield replace(camera, files=files, name=camera.base_name + (f" (view {number})" if number > 1 else ""))

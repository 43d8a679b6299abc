"""Identify sub-streams and exports: file names give the candidates, and frame comparison confirms them."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, batched

from sqlite_utils import Database

from vadscan.archive.camera_labels import get_name_tokens
from vadscan.archive.catalog import Catalog
from vadscan.archive.file_groups import ArchiveFile
from vadscan.archive.frame_comparison import Comparison, ComparisonTask, Overlap, compare_streams
from vadscan.archive.path_parser import ParsedPath, parse_path
from vadscan.archive.recorders import load_recorder_config
from vadscan.archive.scenes import MAX_BATCH_SIZE, SAME_SCENE_THRESHOLD, SceneIndex, compute_max_similarity
from vadscan.config.settings import Settings
from vadscan.core.clock import ClockSegment
from vadscan.core.file_segment import FileSegment
from vadscan.core.video import VideoRecord, VideoSegment
from vadscan.storage import metadata
from vadscan.utils.formatting import hash_values, normalize_name
from vadscan.workers.pool import Workers

MIN_OVERLAP_S = 0.15  # shorter overlaps with a main-stream file are ignored (seconds)


@dataclass(eq=False)
class CandidateStream:
    """The files of one name pattern that suggests a secondary stream of another camera."""

    main_files: list[ArchiveFile]
    main_paths: dict[ArchiveFile, ParsedPath] = field(default_factory=dict)  # each file's main-stream equivalent

    @property
    def videos(self) -> list[VideoRecord]:
        return [file.video for file in self.main_paths]


def _get_camera_key(file: ArchiveFile) -> Hashable:
    return file.parsed_path.directory, normalize_name(
        file.parsed_path.prefix
    ) if file.parsed_path.has_explicit_camera else get_name_tokens(file)


def find_candidate_streams(files: list[ArchiveFile], root: str, settings: Settings) -> list[CandidateStream]:
    rules = {
        file: rule
        for file in files
        if (
            rule := next(
                (rule for rule in load_recorder_config().copies if rule.pattern.search(f"/{file.video.name}")), None
            )
        )
    }
    main_files = defaultdict(list)
    for file in files if rules else ():
        if file not in rules:
            main_files[_get_camera_key(file)].append(file)
    streams = dict[Hashable, CandidateStream]()
    for file, rule in rules.items():
        for replacement in rule.originals:
            path = parse_path(root, rule.pattern.sub(replacement, f"/{file.video.name}").lstrip("/"), settings.layouts)
            keys = (
                (path.directory, normalize_name(path.prefix)),
                (path.directory, get_name_tokens(ArchiveFile(file.video, path))),
            )
            if main_key := next((key for key in keys if key in main_files), None):
                markers = tuple(rule.pattern.findall(f"/{file.video.name}"))  # sub1 and sub2 are distinct streams.
                stream_key = main_key, _get_camera_key(file), markers, file.video.track_index
                stream = streams.setdefault(stream_key, CandidateStream(main_files[main_key]))
                stream.main_paths[file] = replace(path, has_explicit_camera=main_key == keys[0])
                break
    return list(streams.values())


def load_matching_video_ids(db: Database) -> set[int]:
    """Return the ids of the videos whose frames match those of their camera's main stream."""
    return {int(key) for key, (_, result) in metadata.STREAM_COMPARISONS.load(db).items() if result == Comparison.MATCH}


class ComparisonCache:
    """Comparison results by video id, each with a hash of the file revisions and alignment that it is valid for."""

    def __init__(self, db: Database, catalog: Catalog) -> None:
        self._db, self._catalog = db, catalog
        stored = metadata.STREAM_COMPARISONS.load(db)
        self._entries = {int(key): entry for key, entry in stored.items() if int(key) in catalog.videos}

    def is_other_camera(self, stream: CandidateStream, scene_index: SceneIndex | None = None) -> bool:
        """Return whether at least half of the conclusively compared files of `stream` show a different scene.

        Without a conclusive comparison, the sampled daylight scenes decide if `scene_index` is passed.
        """
        for videos in ([video for video in stream.videos if not video.is_missing], stream.videos):
            counts = Counter(self._entries[video.id][1] for video in videos if video.id in self._entries)
            if same_scene_count := counts[Comparison.MATCH] + counts[Comparison.SAME_SCENE]:
                return counts[Comparison.OTHER_SCENE] >= same_scene_count
            if counts[Comparison.OTHER_SCENE]:
                return True
        if scene_index is None:
            return False
        samples = (
            scene_index.sample_scenes(stream.videos),
            scene_index.sample_scenes([file.video for file in stream.main_files]),
        )
        is_daylight = all(any(scene.is_daylight for scene in sample) for sample in samples)
        return is_daylight and compute_max_similarity(*samples) < SAME_SCENE_THRESHOLD

    def update_comparisons(self, videos: list[VideoRecord], workers: Workers) -> bool:
        """Compare the new and changed candidates among `videos`. Return False if any file was unreachable."""
        pending, is_complete = [], True
        for video, overlaps in _find_overlaps(videos):
            key = hash_values(
                video.file.revision, [(main.id, main.file.revision, round(start_s, 1)) for main, _, start_s in overlaps]
            )
            if video.is_missing or self._entries.get(video.id, [None])[0] == key:
                continue
            self._entries.pop(video.id, None)
            if task := self._build_task(video, overlaps):
                if all(
                    segment.path.exists()
                    for segment in (task.candidate, *(overlap.segment for overlap in task.overlaps))
                ):
                    pending.append((task, video.id, key))
                else:
                    is_complete = False
        tasks = [task for task, _, _ in pending]
        batch_size = max(1, min(MAX_BATCH_SIZE, len(tasks) // workers.get_capacity())) if tasks else 1
        results: dict[ComparisonTask, Comparison] = {}
        batches = batched(tasks, batch_size, strict=False)
        for batch, batch_results in workers.map(compare_streams, batches, lambda batch: [(task,) for task in batch]):
            results |= zip(batch, batch_results or [Comparison.INCONCLUSIVE], strict=True)
        self._entries |= {video_id: [key, results[task]] for task, video_id, key in pending}
        metadata.STREAM_COMPARISONS.save(self._db, self._entries)
        return is_complete

    def _build_task(
        self, video: VideoRecord, overlaps: list[tuple[VideoRecord, ClockSegment, float]]
    ) -> ComparisonTask | None:
        readable_overlaps = tuple(
            Overlap(
                self._get_file_segment(main_video, segment.start_s, segment.end_s),
                start_s,
                video.start.timelapse_factor / main_video.start.timelapse_factor,
            )
            for main_video, segment, start_s in overlaps
            if not main_video.is_missing
        )
        candidate = self._get_file_segment(video, 0.0, video.media.expected_duration_s)
        return ComparisonTask(candidate, video.media.frame_duration_s, readable_overlaps) if readable_overlaps else None

    def _get_file_segment(self, video: VideoRecord, start_s: float, end_s: float) -> FileSegment:
        return replace(
            self._catalog.get_file_segment(VideoSegment(video.id, start_s, end_s)),
            is_continuous=not video.media.discontinuities,
        )


def _find_overlaps(
    videos: Iterable[VideoRecord],
) -> Iterator[tuple[VideoRecord, list[tuple[VideoRecord, ClockSegment, float]]]]:
    """Yield each candidate with its overlaps: (main video, clock segment, the segment's start in the candidate)."""
    videos_by_camera = defaultdict[str, list[VideoRecord]](list)
    for video in videos:
        videos_by_camera[video.assignment.inferred_camera].append(video)
    for camera_videos in videos_by_camera.values():
        candidates = [video for video in camera_videos if video.assignment.is_secondary_stream]
        main_videos = (
            video
            for video in camera_videos
            if candidates and video.scan.is_openable and not video.assignment.is_secondary_stream
        )
        segments = [
            (main, segment) for main in main_videos if (clock := main.clock) for segment in clock.list_segments()
        ]
        segments.sort(key=lambda pair: pair[1].start_timestamp)
        starts, latest_ends = (
            [segment.start_timestamp for _, segment in segments],
            list(accumulate((segment.end_timestamp for _, segment in segments), max)),
        )
        for video in candidates:
            if video.start.timestamp is None or video.media.discontinuities or not video.scan.is_openable:
                yield video, []
                continue
            start, end = (
                video.start.timestamp + MIN_OVERLAP_S,
                video.start.timestamp + video.start.timelapse_factor * video.media.expected_duration_s - MIN_OVERLAP_S,
            )
            nearby_segments = segments[bisect_right(latest_ends, start) : bisect_left(starts, end)]
            yield (
                video,
                [
                    (main, segment, (segment.start_timestamp - video.start.timestamp) / video.start.timelapse_factor)
                    for main, segment in nearby_segments
                    if segment.end_timestamp > start
                ],
            )

"""A page's clips and poster images. Each is extracted once, and deleted only while it can be extracted again."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.core.file_segment import FileSegment
from vadscan.core.incident import Incident
from vadscan.core.video import OK, VideoSegment
from vadscan.media import remuxer
from vadscan.media.checksums import check_unchanged
from vadscan.media.encoder import EncodingProfile, encode_segments
from vadscan.scoring.peaks import FAINT
from vadscan.storage import media_files
from vadscan.storage.media_files import CLIP_DIRECTORIES, SavedClip, list_directory_media
from vadscan.utils.errors import UnreadableVideoError
from vadscan.utils.files import remove_file, write_atomically, write_bytes
from vadscan.utils.formatting import hash_values
from vadscan.utils.output_layout import RETAINED_DIRECTORY
from vadscan.utils.progress import create_progress_bar
from vadscan.workers.pool import CRASH_MESSAGE, Workers
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog

POSTER_HEIGHT_PX = 480
CLIP_PROFILE = EncodingProfile(540, 26, max_fps=15)  # for clips that cannot be remuxed
FAINT_CLIP_PROFILE = EncodingProfile(360, 26, max_fps=6, is_draft=True)  # Faint incidents are rarely played.


@dataclass(frozen=True)
class ClipTask:
    output_stem: Path
    file_segments: tuple[FileSegment, ...]
    peak_segment: FileSegment
    is_undamaged: bool  # Damage would stop playback in a browser, so only undamaged files are remuxed.
    profile: EncodingProfile


def extract_clip(task: ClipTask) -> float | str:
    """Write a clip and its poster, in a worker process.

    Returns the seconds by which the clip starts before its first segment, or an error message.
    """
    cv2.setNumThreads(1)
    try:
        with run_watchdog(WATCHDOG_TIMEOUT_S):
            for segment in task.file_segments:
                check_unchanged(segment.path, segment.content)
            write_bytes(
                task.output_stem.with_suffix(".jpg"),
                remuxer.encode_jpeg(remuxer.read_image(task.peak_segment, POSTER_HEIGHT_PX)),
            )
            with write_atomically(task.output_stem.with_suffix(".mp4")) as temporary_path:
                if task.is_undamaged and remuxer.is_remux_playable(task.file_segments):
                    return remuxer.remux_segments(task.file_segments, temporary_path, with_audio=True)
                encode_segments(task.file_segments, temporary_path, task.profile, thread_count=1)
                return 0.0
    except UnreadableVideoError as error:
        return str(error)


def _select_profile(incident: Incident) -> EncodingProfile:
    return FAINT_CLIP_PROFILE if incident.grade == FAINT else CLIP_PROFILE


def is_reproducible(db: Database, catalog: Catalog, name: str) -> bool:
    """Return whether all source footage of clip `name` is on disk now. The catalog reflects only the last scan."""
    videos = [catalog.videos[video_id] for video_id in media_files.get_source_ids(db, name)]
    try:
        for video in videos:
            check_unchanged(catalog.get_path(video), video.content_signature)
    except UnreadableVideoError:
        return False
    return bool(videos) and not any(video.is_missing for video in videos)


class MediaStore:
    """Manages a page's media directory.

    The directory is sent to other people, so it contains only what the page shows. Other clips are moved to `kept/`.
    """

    def __init__(self, db: Database, catalog: Catalog, output_directory: Path, directory_name: str) -> None:
        self._db, self._catalog, self._output_directory = db, catalog, output_directory
        self.directory, self._retained_directory = (
            output_directory / directory_name,
            output_directory / RETAINED_DIRECTORY,
        )
        self._directories = [output_directory / name for name in CLIP_DIRECTORIES]
        files = (file for directory in self._directories for file in list_directory_media(directory))
        self._existing_names = {file.stem for file in files if file.suffix == ".mp4"}
        saved_clips = media_files.load_saved_clips(db)
        self.saved_clips = {name: clip for name, clip in saved_clips.items() if name in self._existing_names}

    def restore_files(self, name: str) -> bool:
        """Move or copy the files of `name` into the page's directory, and return whether its JPEG is there now."""
        for target in (self.directory / f"{name}.mp4", self.directory / f"{name}.jpg"):
            sources = (directory / target.name for directory in self._directories)
            if target.exists() or not (source := next(filter(Path.exists, sources), None)):
                continue
            self.directory.mkdir(exist_ok=True)
            if source.parent == self._retained_directory:
                source.replace(target)
            else:  # The other page still shows it.
                with write_atomically(target) as temporary_path:
                    shutil.copyfile(source, temporary_path)
        return target.exists()

    def ensure_clips(self, incidents: list[Incident], workers: Workers, show_progress: bool) -> list[SavedClip | str]:
        """Extract the missing clips, and return a clip or an error message for each incident."""
        names = [self.get_clip_name(incident) for incident in incidents]
        errors: dict[str, str] = {}
        tasks: dict[ClipTask, Incident] = {}
        for name, incident in zip(names, incidents, strict=True):
            videos = [self._catalog.videos[segment.video_id] for segment in incident.clip_segments]
            if name in self.saved_clips and self.restore_files(name):
                continue
            if self._catalog.videos[incident.peak_video_id].is_missing:
                errors[name] = "the footage is no longer in the archive"
                continue
            peak_segment = VideoSegment(incident.peak_video_id, incident.peak_s, incident.peak_s + 1)
            file_segments = tuple(map(self._catalog.get_file_segment, self._list_available_segments(incident)))
            is_undamaged = all(video.scan.status == OK for video in videos)
            tasks[
                ClipTask(
                    self.directory / name,
                    file_segments,
                    self._catalog.get_file_segment(peak_segment),
                    is_undamaged,
                    _select_profile(incident),
                )
            ] = incident
        with self._db.atomic():
            for task, incident in tasks.items():
                self.register_sources(task.output_stem.name, (segment.video_id for segment in incident.clip_segments))
        results = workers.map(extract_clip, tasks)
        for task, lead_s in create_progress_bar(
            results, is_shown=show_progress, desc="Cutting clips", total=len(tasks)
        ):
            name, incident = task.output_stem.name, tasks[task]
            if isinstance(lead_s, float):
                self._save_clip(name, incident, lead_s)
            else:
                errors[name] = lead_s or CRASH_MESSAGE
        for name, incident in zip(names, incidents, strict=True):
            if name not in self.saved_clips and name in self._existing_names and self.restore_files(name):
                self._save_clip(
                    name, incident, 0.0
                )  # The process that extracted the clip was killed before recording it.
        return [
            self.saved_clips.get(name) or self._find_previous_clip(incident) or errors[name]
            for name, incident in zip(names, incidents, strict=True)
        ]

    def register_sources(self, name: str, video_ids: Iterable[int]) -> None:
        media_files.register_media(self._db, name, video_ids)

    def _save_clip(self, name: str, incident: Incident, lead_s: float) -> None:
        clip = SavedClip(name, incident.peak_video_id, incident.peak_s, lead_s + self._compute_peak_offset_s(incident))
        media_files.save_clip(self._db, clip)
        self.saved_clips[name] = clip
        self._existing_names.add(name)

    def get_clip_name(self, incident: Incident) -> str:
        videos = self._catalog.videos
        return hash_values(
            [(videos[segment.video_id].file.identity, *segment) for segment in incident.clip_segments],
            incident.peak_s,
            *([FAINT] if incident.grade == FAINT else []),
        )

    def _list_available_segments(self, incident: Incident) -> list[VideoSegment]:
        return [segment for segment in incident.clip_segments if not self._catalog.videos[segment.video_id].is_missing]

    def _compute_peak_offset_s(self, incident: Incident) -> float:
        elapsed_s = 0.0
        for segment in self._list_available_segments(incident):
            if segment.video_id == incident.peak_video_id:
                return elapsed_s + incident.peak_s - segment.start_s
            elapsed_s += segment.length_s
        return elapsed_s

    def _find_previous_clip(self, incident: Incident) -> SavedClip | None:
        """Return a clip from a previous ranking, which may have given the same incident other bounds."""
        for clip in self.saved_clips.values():
            if any(segment.contains_offset(clip.video_id, clip.peak_s) for segment in incident.segments):
                self.restore_files(clip.name)
                peak_shift_s = incident.peak_s - clip.peak_s if clip.video_id == incident.peak_video_id else 0.0
                return clip._replace(peak_at_s=clip.peak_at_s + peak_shift_s)
        return None

    def remove_unused(self, shown_names: set[str], needed_names: set[str] | None) -> None:
        """Move clips not in `shown_names` to `kept/`, and there delete reproducible ones not in `needed_names`.

        `needed_names` is None if the clips that the complete ranking needs are unknown.
        """
        for file in list_directory_media(self.directory):
            if file.stem in shown_names:
                continue
            if file.stem in self._existing_names:
                self._retained_directory.mkdir(exist_ok=True)
                file.replace(self._retained_directory / file.name)
            else:  # A sprite sheet, which can be rendered again from the database.
                remove_file(file)
        if needed_names is not None:
            for name in {file.stem for file in list_directory_media(self._retained_directory)} - needed_names:
                clip_file = self._retained_directory / f"{name}.mp4"
                if name not in self._existing_names or is_reproducible(self._db, self._catalog, name):
                    remove_file(clip_file)
                    remove_file(clip_file.with_suffix(".jpg"))
        media_files.unregister_absent_media(self._db, self._output_directory)

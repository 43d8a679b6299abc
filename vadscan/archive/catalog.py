"""The video records of an output directory, and the paths of their files."""

from pathlib import Path

from sqlite_utils import Database

from vadscan.core.file_segment import FileSegment
from vadscan.core.video import DUPLICATE, NOT_VIDEO, OK, VideoRecord, VideoSegment
from vadscan.storage import metadata
from vadscan.storage.videos import load_videos


class Catalog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._generation: int | None = None
        self.reload_videos()

    def reload_videos(self) -> None:
        """Reload the videos and roots if the database's generation counter has changed."""
        generation = metadata.GENERATION.load(self._db)
        if generation != self._generation:
            self.videos = load_videos(self._db)
            self.roots = {bool(is_normal): Path(root) for is_normal, root in metadata.ROOTS.load(self._db)}
        self._generation = generation

    def get_path(self, video: VideoRecord) -> Path:
        return self.roots[bool(video.is_normal)] / video.name

    def get_file_segment(self, segment: VideoSegment) -> FileSegment:
        video = self.videos[segment.video_id]
        seek_point = next(
            (point for point in reversed(video.media.seek_points) if point.offset_s <= segment.start_s), None
        )
        is_continuous = video.scan.status in (OK, DUPLICATE) and not video.media.discontinuities
        return FileSegment(
            self.get_path(video), segment.start_s, segment.end_s, seek_point, is_continuous, video.content_signature
        )

    def list_videos(self) -> list[VideoRecord]:
        """Return the archive's videos, excluding normal (reference) footage, non-video files and duplicates."""
        return [
            video
            for video in self.videos.values()
            if not video.is_normal and video.scan.status not in (NOT_VIDEO, DUPLICATE)
        ]

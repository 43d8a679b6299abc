"""Match files to known videos by content, so that unchanged, appended and renamed files keep their records."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from vadscan.archive.listing import Listing
from vadscan.archive.probe import ProbeResult
from vadscan.core.content_signature import ContentSignature
from vadscan.core.video import VideoRecord
from vadscan.media.checksums import compute_fingerprint, verify_content
from vadscan.utils.errors import UnreadableVideoError
from vadscan.workers.pool import CRASH_MESSAGE, Workers
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog

MAX_CANDIDATE_COUNT = 4  # max videos per lookup key; only copies of one file exceed it


class VideoMatcher:
    """Matches in stages of increasing cost. Each stage considers only unmatched files and videos."""

    def __init__(
        self, listing: Listing, known_videos: Iterable[VideoRecord], parse_name_time: Callable[[str], object]
    ) -> None:
        """`parse_name_time` returns the hashable start time in a file's name, or None."""
        self._listing, self._parse_name_time = listing, parse_name_time
        self._unmatched_videos = {video.id: video for video in known_videos}
        self.unmatched_names = set(listing.files)
        self.matches: dict[str, VideoRecord] = {}

    def add_match(self, name: str, video: VideoRecord) -> None:
        self.matches[name] = self._unmatched_videos.pop(video.id)
        self.unmatched_names.remove(name)

    def get_same_name_videos(self) -> dict[str, VideoRecord]:
        """Return, by name, the unmatched videos whose last name is that of an unmatched file."""
        return {
            video.name: video
            for video in self._unmatched_videos.values()
            if video.name in self.unmatched_names and not video.file.is_overwritten
        }

    def match_by_stat(self) -> None:
        for name, video in self.get_same_name_videos().items():
            if video.file.stat == self._listing.files[name] and not video.scan.needs_retry:
                self.add_match(name, video)

    def match_by_fingerprint(self, *, is_archive_moved: bool) -> None:
        """Match files by size, mtime and fingerprint.

        The mtime is ignored if `is_archive_moved`: copying an archive may change it, whereas renaming does not.
        """
        stat_keys = {
            (video.file.size, is_archive_moved or video.file.mtime_ns) for video in self._unmatched_videos.values()
        }
        keys_by_name = {}
        for name in self.unmatched_names:
            size, mtime_ns, _ = self._listing.files[name]
            if (size, is_archive_moved or mtime_ns) in stat_keys:
                with suppress(UnreadableVideoError):  # Probing reports the error.
                    keys_by_name[name] = (
                        compute_fingerprint(self._listing.root / name, size),
                        is_archive_moved or mtime_ns,
                    )
        for name, video in self.get_same_name_videos().items():
            if (
                keys_by_name.get(name) == (video.file.fingerprint, is_archive_moved or video.file.mtime_ns)
                and not video.scan.needs_retry
            ):
                self.add_match(name, video)
        videos_by_key = defaultdict(list)
        for video in sorted(
            self._unmatched_videos.values(), key=lambda video: (video.is_missing, video.name), reverse=True
        ):
            if not video.scan.needs_retry and self._is_rename_possible(video):
                videos_by_key[video.file.fingerprint, is_archive_moved or video.file.mtime_ns].append(video)
        for name in sorted(self.unmatched_names & keys_by_name.keys()):
            if (candidates := videos_by_key.get(keys_by_name[name])) and self._is_time_compatible(name, candidates[-1]):
                self.add_match(name, candidates.pop())

    def match_by_packets(self, probe_results: dict[str, ProbeResult], reviewed_ids: set[int], workers: Workers) -> None:
        """Match files by packet checksums. A file that cannot be read gets a retryable error in `probe_results`."""
        candidates = self._find_candidates(probe_results, reviewed_ids)
        tasks = {
            (self._listing.root / name, tuple(video.content_signature for video in videos)): name
            for name, videos in candidates.items()
        }
        pairs = []
        for task, result in workers.map(_find_matching_signatures, tasks):
            if isinstance(result, list):
                pairs += [(tasks[task], candidates[tasks[task]][index]) for index in result]
            else:
                probe_results[tasks[task]] = ProbeResult(error_message=result or CRASH_MESSAGE, is_retryable=True)
        # Prefer the file with the same name, then the longest one: an appended file wins over an older copy.
        for name, video in sorted(
            pairs,
            key=lambda pair: (pair[0] != pair[1].name, -probe_results[pair[0]].duration_s, pair[0], -pair[1].file.size),
        ):
            if name in self.unmatched_names and video.id in self._unmatched_videos:
                self.add_match(name, video)

    def _find_candidates(
        self, probe_results: dict[str, ProbeResult], reviewed_ids: set[int]
    ) -> dict[str, list[VideoRecord]]:
        """Return, by file name, the videos with results or verdicts that share its name, fingerprint or first CRC."""
        videos_by_key = defaultdict[tuple[str, object], list[VideoRecord]](list)
        for video in sorted(
            self._unmatched_videos.values(), key=lambda video: (video.is_missing, -video.file.mtime_ns)
        ):
            if video.scan.covered_s or video.id in reviewed_ids:
                videos_by_key["name", video.name].append(video)
                if self._is_rename_possible(video):
                    videos_by_key["fingerprint", video.file.fingerprint].append(video)
                    if (
                        video.file.first_packet_crc is not None or video.id in reviewed_ids
                    ):  # Format 1 stored no first-packet CRC.
                        videos_by_key["opening", video.file.first_packet_crc].append(video)
        candidates = {}
        for name in self.unmatched_names:
            if probe_results[name].fingerprint and not probe_results[name].is_retryable:
                probe_result = probe_results[name]
                lookup_keys = [
                    ("name", name),
                    ("fingerprint", probe_result.fingerprint),
                    ("opening", probe_result.first_packet_crc),
                    ("opening", None),
                ]
                videos_by_id = {
                    video.id: video for key in lookup_keys for video in videos_by_key.get(key, [])[:MAX_CANDIDATE_COUNT]
                }
                if compatible_videos := [
                    video for video in videos_by_id.values() if self._is_time_compatible(name, video)
                ]:
                    candidates[name] = compatible_videos
        return candidates

    def _is_rename_possible(self, video: VideoRecord) -> bool:
        """Return whether the listing allows that the file of `video` now has another name."""
        return video.is_missing or video.name in self._listing.files or self._listing.covers_path(video.name)

    def _is_time_compatible(self, name: str, video: VideoRecord) -> bool:
        """Return False if `name` and `video` have different times in their names and different mtimes.

        A frozen camera writes identical frames twice, and those are two recordings.
        """
        times = {self._parse_name_time(name), self._parse_name_time(video.name)}
        return len(times) == 1 or None in times or self._listing.files[name].mtime_ns == video.file.mtime_ns


def _find_matching_signatures(task: tuple[Path, tuple[ContentSignature, ...]]) -> list[int] | str:
    """Return the indexes of the signatures that the file matches, or an error message. Runs in a worker."""
    path, signatures = task
    try:
        with run_watchdog(WATCHDOG_TIMEOUT_S):
            return [index for index, signature in enumerate(signatures) if verify_content(path, signature)]
    except UnreadableVideoError as error:
        return str(error)

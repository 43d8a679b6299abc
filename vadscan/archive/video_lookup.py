"""Lookup of a video by a path that the user typed, which may be partial."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from vadscan.core.video import VideoRecord
from vadscan.utils.errors import VadscanError
from vadscan.utils.formatting import normalize_name


class VideoPathIndex:
    """Videos by normalized full path and by path suffix, with and without the extension."""

    def __init__(self, videos: Iterable[VideoRecord]) -> None:
        self._by_full_path = defaultdict[str, list[VideoRecord]](list)
        self._by_path_suffix = defaultdict[str, list[VideoRecord]](list)
        for video in videos:
            for path in {normalize_name(video.path), re.sub(r"\.[^./]*$", "", normalize_name(video.path))}:
                self._by_full_path[path].append(video)
                while path := path.partition("/")[2]:
                    self._by_path_suffix[path].append(video)

    def find_video(self, name: str) -> VideoRecord:
        """Return the video whose path, or a trailing part of it, equals `name`. The extension is optional."""
        for videos_by_path in (self._by_full_path, self._by_path_suffix):
            matches = videos_by_path.get(normalize_name(name).replace("\\", "/").removeprefix("./"), [])
            best_matches = [video for video in matches if video.path == name] or matches
            if len(best_matches) == 1:
                return best_matches[0]
            if best_matches:
                raise VadscanError(
                    f"{name} could be {best_matches[0].path} or {best_matches[1].path}: give more of its path"
                )
        if "/" in name.replace("\\", "/").strip("/"):  # The scan root may be a subdirectory.
            with suppress(VadscanError):
                video = self.find_video(subpath := name.replace("\\", "/").strip("/").partition("/")[2])
                if normalize_name(video.path).startswith(normalize_name(subpath)):
                    return video
        raise VadscanError(f"{name} is not among the scanned videos")

"""The `zones` command: draw each camera's zones on a frame for visual checking."""

import itertools
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from vadscan.archive.catalog import Catalog
from vadscan.config.options import ScopeOptions
from vadscan.config.settings import CameraSettings
from vadscan.core.video import OK, VideoRecord, VideoSegment
from vadscan.media import remuxer
from vadscan.storage.media_files import register_media
from vadscan.utils import output_layout
from vadscan.utils.errors import UnreadableVideoError, VadscanError
from vadscan.utils.files import write_bytes
from vadscan.utils.formatting import hash_values, make_slug
from vadscan.vision.crops import build_roi_mask
from vadscan.workspace import open_workspace

ZONE_COLORS = ((255, 220, 0), (0, 230, 255), (120, 255, 120), (255, 140, 255))


def draw_zones(out: Path | str = output_layout.DEFAULT_OUTPUT_DIRECTORY) -> dict[str, Path]:
    """Write an image with a coordinate grid and all zones for each camera. Return the paths by camera."""
    out, image_paths = Path(out), {}
    with open_workspace(ScopeOptions(out=out), lock=True) as (workspace, _):
        db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
        videos_by_camera = defaultdict(list)
        for video in catalog.list_videos():
            videos_by_camera[video.assignment.inferred_camera].append(video)
        for videos in videos_by_camera.values():
            if not (frame := read_latest_frame(catalog, videos)):
                continue
            video, rgb = frame
            stem = make_slug(video.assignment.inferred_camera, 50)
            target = image_paths[video.assignment.inferred_camera] = (
                out / output_layout.ZONES_DIRECTORY / f"{stem}-{hash_values(video.assignment.inferred_camera)[:4]}.jpg"
            )
            register_media(db, target.stem, [video.id])
            write_bytes(target, remuxer.encode_jpeg(_draw_zone_overlay(rgb, settings.get_camera_settings(video))))
    if not image_paths:
        raise VadscanError("none of the scanned footage can be read now; if it is on a share, is that mounted?")
    return dict(sorted(image_paths.items()))


def read_latest_frame(catalog: Catalog, videos: list[VideoRecord]) -> tuple[VideoRecord, np.ndarray] | None:
    """Return the newest readable video and its first frame as RGB, or None if no video is readable."""
    for video in sorted(videos, key=lambda video: -video.file.mtime_ns):
        if video.scan.status == OK and not video.is_missing:
            with suppress(UnreadableVideoError):
                return video, remuxer.read_image(catalog.get_file_segment(VideoSegment(video.id, 0.0, 1.0)), 720)
    return None


def _draw_zone_overlay(rgb: np.ndarray, camera: CameraSettings) -> np.ndarray:
    """Return `rgb`, resized to a height of 720, with the ignored areas, a coordinate grid and the zones drawn."""
    image = cv2.resize(rgb, (round(720 * rgb.shape[1] / rgb.shape[0]), 720))
    is_ignored = build_roi_mask(image.shape, camera.ignore) == 0
    image[is_ignored] = image[is_ignored] // 2 + np.array([127, 0, 0], np.uint8)
    height, width = image.shape[:2]
    for grid_index in range(1, 10):
        x, y = width * grid_index // 10, height * grid_index // 10
        for color, shift in (((0, 0, 0), 1), ((255, 255, 255), 0)):
            cv2.line(image, (x + shift, 0), (x + shift, height), color)
            cv2.line(image, (0, y + shift), (width, y + shift), color)
            for text_origin in ((x + 4 + shift, 18 + shift), (4 + shift, y - 5 + shift)):
                cv2.putText(
                    image, f"0.{grid_index}", text_origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, color, 1, cv2.LINE_AA
                )
    for (name, polygon), color in zip(camera.zones.items(), itertools.cycle(ZONE_COLORS)):
        vertices = np.rint(np.multiply(polygon, (width - 1, height - 1))).astype(np.int32)
        x, y = (
            np.clip(vertices.mean(axis=0) - (6 * len(name), 0), (4, 40), (max(4, width - 14 * len(name)), height - 10))
            .astype(int)
            .tolist()
        )
        for stroke_color, thickness in (((0, 0, 0), 6), (color, 2)):
            cv2.polylines(image, [vertices], len(polygon) > 2, stroke_color, thickness, cv2.LINE_AA)
        for stroke_color, shift in (((0, 0, 0), 2), (color, 0)):
            cv2.putText(
                image, name, (x + shift, y + shift), cv2.FONT_HERSHEY_SIMPLEX, 0.8, stroke_color, 2, cv2.LINE_AA
            )
    return image

"""Loading of the scoring methods' inputs. Each embedding space is loaded and scored separately."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.config.settings import NoveltySettings
from vadscan.core.feature_set import EmbeddingSpace
from vadscan.core.timeline import SegmentsByVideo, Timeline
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.novelty import WindowConfig
from vadscan.storage import metadata
from vadscan.storage.extractions import list_segments, load_embedding_spaces
from vadscan.storage.features import make_feature_loader
from vadscan.utils.errors import ModelUnavailableError, VadscanError

TextEmbedder = Callable[[EmbeddingSpace, list[str]], np.ndarray]  # returns shape (text_count, dimensions)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoringInputs:
    space: EmbeddingSpace
    is_current: bool  # whether the last scan used this space
    archive_timeline: Timeline
    camera_timelines: dict[str, Timeline]
    normal_timelines: dict[str, Timeline]  # per camera, the footage known to be normal; empty without --normal
    text_embeddings: np.ndarray  # empty without a prompt set, or if this space's model cannot embed it
    is_abnormal: np.ndarray
    window_config: WindowConfig
    neighbor_count: int


def load_current_space(db: Database) -> EmbeddingSpace:
    if (key := metadata.EMBEDDING_SPACE_KEY.load(db)) is None:
        raise VadscanError("nothing has been scanned into this output yet: run vadscan scan first")
    return load_embedding_spaces(db)[key]


def group_segments_by_space(db: Database) -> dict[EmbeddingSpace, SegmentsByVideo]:
    spaces, segments_by_space = load_embedding_spaces(db), defaultdict[EmbeddingSpace, SegmentsByVideo](dict)
    for video_id, segments in list_segments(db).items():
        segments_by_space[spaces[segments[0].space_key]][video_id] = segments
    return segments_by_space


def load_scoring_inputs(
    db: Database,
    novelty_settings: NoveltySettings,
    catalog: Catalog,
    prompts: PromptSet | None,
    embed_texts: TextEmbedder,
) -> list[ScoringInputs]:
    current_space = load_current_space(db)
    video_ids = {video.id for video in catalog.list_videos()}
    return [
        _load_space_inputs(
            db,
            novelty_settings,
            catalog,
            prompts,
            embed_texts,
            space,
            segments_by_video,
            is_current=space == current_space,
        )
        for space, segments_by_video in group_segments_by_space(db).items()
        if video_ids & segments_by_video.keys()
    ]


def _load_space_inputs(
    db: Database,
    novelty_settings: NoveltySettings,
    catalog: Catalog,
    prompts: PromptSet | None,
    embed_texts: TextEmbedder,
    space: EmbeddingSpace,
    segments_by_video: SegmentsByVideo,
    *,
    is_current: bool,
) -> ScoringInputs:
    load_features = make_feature_loader(db)
    videos = catalog.list_videos()
    camera_timelines = Timeline.build_per_camera(videos, segments_by_video, load_features)
    has_normal_footage = bool(metadata.SCAN_OPTIONS.load(db).get("normal"))
    normal_videos = [
        video
        for video in catalog.videos.values()
        if video.is_normal and not video.is_missing and video.id in segments_by_video
    ]
    if has_normal_footage and is_current and not normal_videos:
        raise VadscanError("none of the footage given with --normal could be read")
    normal_groups = {video.assignment.camera_group for video in normal_videos}

    @functools.cache
    def get_normal_timeline(camera_group: str | None) -> Timeline:
        return Timeline(
            (video for video in normal_videos if camera_group in (None, video.assignment.camera_group)),
            segments_by_video,
            load_features,
        )

    camera_groups = {
        camera: timeline.videos[0].assignment.camera_group
        for camera, timeline in camera_timelines.items()
        if has_normal_footage and normal_videos
    }
    return ScoringInputs(
        space=space,
        is_current=is_current,
        archive_timeline=next(iter(camera_timelines.values()))
        if len(camera_timelines) == 1
        else Timeline(videos, segments_by_video, load_features),
        camera_timelines=camera_timelines,
        normal_timelines={
            camera: get_normal_timeline(camera_group if camera_group in normal_groups else None)
            for camera, camera_group in camera_groups.items()
        },
        text_embeddings=_embed_prompts(embed_texts, space, prompts, is_current) if prompts else np.zeros((0, 0)),
        is_abnormal=prompts.is_abnormal if prompts else np.zeros(0, bool),
        window_config=WindowConfig(max(1, round(novelty_settings.window_s / space.period_s)), novelty_settings.pooling),
        neighbor_count=novelty_settings.neighbours,
    )


def _embed_prompts(
    embed_texts: TextEmbedder, space: EmbeddingSpace, prompts: PromptSet, is_current: bool
) -> np.ndarray:
    try:
        return embed_texts(space, prompts.texts)
    except ModelUnavailableError as error:
        if is_current:
            raise
        log.warning("Footage that only an earlier model has seen is ranked by novelty alone: %s.", error)
        return np.zeros((0, 0))

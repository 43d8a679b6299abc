"""The `search` command: rank stored embeddings by similarity to a text, an image or a frame of the footage."""

import functools
import heapq
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import cv2
import numpy as np
from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.archive.video_lookup import VideoPathIndex
from vadscan.commands.search_verification import DOUBTFUL, MATCH, UNCHECKED, verify_hits
from vadscan.commands.stored_results import open_visits, warn_about_coverage_gaps
from vadscan.config.keywords import SearchKeywords
from vadscan.config.options import SearchOptions
from vadscan.core.feature_set import EmbeddingSpace, StoredSegment
from vadscan.core.features import Features, SampleFlag
from vadscan.core.incident import Incident
from vadscan.core.scope import Scope
from vadscan.core.timeline import SegmentsByVideo, Timeline
from vadscan.core.video import VideoRecord
from vadscan.core.visit import VISIT_ID_PREFIX
from vadscan.evidence.selection import parse_reference
from vadscan.models.devices import CPU
from vadscan.models.registry import get_encoder
from vadscan.models.spec import ModelSpec
from vadscan.ranking.incidents import create_incident
from vadscan.report.claims import assess_coverage
from vadscan.report.clips import MediaStore
from vadscan.report.page import build_cards, render_page
from vadscan.report.summary import build_summary
from vadscan.scoring.explanations import compute_appearance_embedding, get_crop_box
from vadscan.scoring.inputs import load_current_space
from vadscan.scoring.peaks import PEAK_RADIUS_S
from vadscan.storage import database
from vadscan.storage.extractions import list_segments, load_embedding_spaces
from vadscan.storage.features import load_features, make_feature_loader
from vadscan.storage.results import load_incidents
from vadscan.utils import output_layout
from vadscan.utils.errors import ModelUnavailableError, UsageError, VadscanError
from vadscan.utils.formatting import parse_offset, pluralize
from vadscan.workers.pool import LocalWorkers
from vadscan.workspace import Workspace

MIN_HIT_SEPARATION_S = 10.0  # closer hits on one camera count as one
MAX_QUERY_CHARACTERS = 1000
MAX_IMAGE_BYTES = 100_000_000
BATCH_SIZE = 256  # embeddings per matrix product, so that their float32 copy fits in the CPU cache
READER_THREAD_COUNT = 2  # threads that load and score stored features
GRADE_DESCRIPTIONS = {
    MATCH: "a likely match",
    DOUBTFUL: "probably something else",
    UNCHECKED: "a weaker match, not checked again",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class SearchHit:
    similarity: float
    video_id: int
    offset_s: float
    box: Any


def search(
    text: str | None = None, *, like: str | Path | int | None = None, **kwargs: Unpack[SearchKeywords]
) -> list[Incident]:
    """Return the best matches first.

    `like` is an incident's rank or id, FILE@OFFSET, or an image file.
    """
    options = SearchOptions(**kwargs)
    if (like is None) == (not text or not text.strip()):
        raise UsageError("give either some text or --like")
    if text and len(text) > MAX_QUERY_CHARACTERS:
        raise UsageError(
            f"the search text of {len(text)} characters is longer than the limit of {MAX_QUERY_CHARACTERS} characters"
        )
    with open_visits(options) as (workspace, scope):
        db, settings, catalog = workspace.db, workspace.settings, workspace.catalog
        current_space, segments_by_video = load_current_space(db), list_segments(db)
        video_segments = [
            (video, segment)
            for video in catalog.list_videos()
            if scope.overlaps_video(video)
            for segment in segments_by_video.get(video.id, ())
        ]
        if not video_segments:
            raise VadscanError(
                "no scanned footage lies within "
                f"{scope.format_description(settings.resolved_timezone) or 'this output'}"
            )
        embed_query = (
            functools.partial(_embed_text_query, text)
            if text
            else _make_example_embedder(db, catalog, segments_by_video, str(like))
        )
        spaces = load_embedding_spaces(db)
        queries = _embed_queries(
            embed_query, {spaces[segment.space_key] for _, segment in video_segments}, current_space
        )
        with ThreadPoolExecutor(READER_THREAD_COUNT) as pool:
            shards = [video_segments[shard_index::READER_THREAD_COUNT] for shard_index in range(READER_THREAD_COUNT)]
            hits = [
                hit
                for shard_hits in pool.map(lambda shard: _find_top_hits(options, scope, shard, queries), shards)
                for hit in shard_hits
            ]
        incidents = _build_incidents(db, catalog, segments_by_video, hits, options.top, text or f"like {like}")
        if text:
            for hit, grade in zip(incidents, verify_hits(settings, catalog, text, incidents), strict=True):
                hit.grade = grade
            if _is_unconvincing(incidents):
                log.warning("Nothing convincing was found for %r. These are only the nearest moments.", text)
                warn_about_coverage_gaps(workspace, scope)
        if options.report:
            _write_page(workspace, incidents, text or f"like {like}", scope)
    return incidents


def _is_unconvincing(incidents: list[Incident]) -> bool:
    """Return whether verification graded some hit DOUBTFUL and none MATCH."""
    grades = {hit.grade for hit in incidents}
    return DOUBTFUL in grades and MATCH not in grades


def _embed_queries(
    embed_query: Callable[[EmbeddingSpace], np.ndarray], spaces: set[EmbeddingSpace], current_space: EmbeddingSpace
) -> dict[str, np.ndarray]:
    """Return the query's embedding in each available space, by space key.

    Missing footage may have been embedded only by a previous model, so there can be several spaces.
    """
    queries, failures = {}, []
    for space in sorted(spaces, key=lambda space: space != current_space):
        try:
            queries[space.key] = embed_query(space)
        except ModelUnavailableError as error:
            failures.append(error)
    if not queries:
        raise failures[0]
    for failure in failures:
        log.warning("Some footage was not searched: %s.", failure)
    return queries


def _embed_text_query(text: str, space: EmbeddingSpace) -> np.ndarray:
    text_embeddings = get_encoder(ModelSpec.from_space(space)).embed_texts([text])
    if text_embeddings.is_truncated[0]:
        raise UsageError(f"the search text of {len(text)} characters exceeds the model's token limit: shorten it")
    return text_embeddings.embeddings[0]


def _make_example_embedder(
    db: Database, catalog: Catalog, segments_by_video: SegmentsByVideo, like: str
) -> Callable[[EmbeddingSpace], np.ndarray]:
    """Return a function that embeds the example `like` in a given embedding space."""
    if (reference := parse_reference(like)) and reference.prefix != VISIT_ID_PREFIX:
        if not (incident := reference.find_incident(load_incidents(db))):
            raise VadscanError(f"there is no incident {like}")
        video, offset_s = catalog.videos[incident.peak_video_id], incident.peak_s
    elif "@" in like and not Path(like).is_file():
        name, _, offset = like.rpartition("@")
        video, offset_s = VideoPathIndex(catalog.list_videos()).find_video(name), parse_offset(offset)
    else:
        return functools.partial(_embed_image_query, Path(like))
    timeline = Timeline([video], segments_by_video, make_feature_loader(db))
    time_s = timeline.to_timeline_time(video.id, offset_s)
    if time_s is None:
        raise VadscanError(f"{video.path} has no scanned footage at {offset_s:g} s")
    embedding = compute_appearance_embedding(timeline.load_window(time_s, PEAK_RADIUS_S).features)
    source_space = load_embedding_spaces(db)[timeline.stored_segments[0].space_key]

    def embed_query(space: EmbeddingSpace) -> np.ndarray:
        if space != source_space and (space.model is None or space.model_identity != source_space.model_identity):
            raise ModelUnavailableError("it was scanned with a different model than the --like frame")
        return embedding

    return embed_query


def _embed_image_query(path: Path, space: EmbeddingSpace) -> np.ndarray:
    if not path.is_file():
        raise VadscanError(
            f"--like {path} is not an image file, an incident's rank, or a FILE@OFFSET such as gate.mp4@1:30"
        )
    image = None
    if 0 < path.stat().st_size <= MAX_IMAGE_BYTES:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise VadscanError(f"{path} is not an image of at most 100 MB in a common format such as JPEG or PNG")
    encoder = get_encoder(ModelSpec.from_space(space)).load_image_encoder(CPU)
    return encoder.embed_images(encoder.preprocess_clip([cv2.cvtColor(image, cv2.COLOR_BGR2RGB)])[None])[0]


def _compute_similarities(features: Features, query: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of `query` to each crop's embedding, with shape (crop_count,)."""
    batch_starts = range(0, len(features.quantized_embeddings), BATCH_SIZE)
    products = [
        features.quantized_embeddings[start : start + BATCH_SIZE].astype(np.float32) @ query for start in batch_starts
    ]
    return np.concatenate(products) * features.crops["scale"]


def _find_top_hits(
    options: SearchOptions,
    scope: Scope,
    video_segments: list[tuple[VideoRecord, StoredSegment]],
    queries: dict[str, np.ndarray],
) -> list[SearchHit]:
    """Return the most similar hits in `video_segments`, as a min-heap."""
    heap: list[SearchHit] = []
    max_hit_count = 3 * options.top  # Keep extra hits, since those on both sides of a file boundary are merged later.
    with database.open_database(options.output_directory) as db:
        for video, segment in video_segments:
            if segment.space_key not in queries:
                continue
            features = load_features(db, segment.id)
            similarities = np.concatenate(
                [_compute_similarities(features, queries[segment.space_key].astype(np.float32)), [-np.inf]]
            )
            if len(heap) == max_hit_count and similarities.max() <= heap[0].similarity:
                continue
            samples = features.samples
            crop_indexes = np.column_stack(
                [samples["full_frame"], samples["motion_region"], features.get_object_crop_indexes()]
            )
            # Search only the first sample of an unchanged scene: skip an idle sample whose predecessor is in scope.
            is_searchable = scope.contains_offsets(video, samples["offset_s"])
            is_searchable &= ~features.has_flag(SampleFlag.IDLE) | ~np.append(False, is_searchable[:-1])
            max_similarities = np.where(is_searchable, similarities[crop_indexes].max(axis=1), -np.inf)
            while max_similarities.max() > (heap[0].similarity if len(heap) == max_hit_count else -np.inf):
                sample_index = max_similarities.argmax()
                crop_index = crop_indexes[sample_index, similarities[crop_indexes[sample_index]].argmax()]
                offset_s = samples["offset_s"][sample_index]
                box = get_crop_box(features, crop_index) or ()
                (heapq.heapreplace if len(heap) == max_hit_count else heapq.heappush)(
                    heap, SearchHit(float(max_similarities[sample_index]), video.id, float(offset_s), box)
                )
                max_similarities[np.abs(samples["offset_s"] - offset_s) < MIN_HIT_SEPARATION_S] = -np.inf
    return heap


def _build_incidents(
    db: Database,
    catalog: Catalog,
    segments_by_video: SegmentsByVideo,
    hits: list[SearchHit],
    max_count: int,
    query: str,
) -> list[Incident]:
    """Convert up to `max_count` hits to incidents, skipping any within MIN_HIT_SEPARATION_S of a better hit."""
    cameras = {catalog.videos[hit.video_id].camera for hit in hits}
    timelines = Timeline.build_per_camera(
        (video for video in catalog.list_videos() if video.camera in cameras),
        segments_by_video,
        make_feature_loader(db),
    )
    incidents: list[Incident] = []
    selected_times_s: dict[str, list[float]] = {camera: [] for camera in cameras}
    for hit in sorted(hits, key=lambda hit: (-hit.similarity, catalog.videos[hit.video_id].name, hit.offset_s)):
        camera = catalog.videos[hit.video_id].camera
        time_s = timelines[camera].to_timeline_time(hit.video_id, hit.offset_s) or 0.0
        if len(incidents) < max_count and all(
            abs(time_s - other_s) >= MIN_HIT_SEPARATION_S for other_s in selected_times_s[camera]
        ):
            selected_times_s[camera].append(time_s)
            incident_fields: dict[str, Any] = {
                "grade": MATCH,
                "kind": query,
                "description": f"similarity {hit.similarity:.3f}",
                "signal": "search",
            }
            incidents.append(
                create_incident(
                    timelines[camera],
                    time_s,
                    time_s,
                    time_s + PEAK_RADIUS_S,
                    score=round(hit.similarity, 4),
                    rank=len(incidents) + 1,
                    box=hit.box or None,
                    **incident_fields,
                )
            )
    return incidents


def _write_page(workspace: Workspace, incidents: list[Incident], query: str, scope: Scope) -> None:
    catalog, output_directory = workspace.catalog, workspace.output_directory
    with output_layout.lock_output_directory(output_directory), LocalWorkers(None) as workers:
        media = MediaStore(workspace.db, catalog, output_directory, output_layout.SEARCH_DIRECTORY)
        summary = build_summary(workspace, scope)
        described_incidents = [replace(hit, description=GRADE_DESCRIPTIONS[hit.grade]) for hit in incidents]
        cards = build_cards(catalog.videos, described_incidents, media, workers, show_progress=False)
        render_page(
            output_directory / output_layout.SEARCH_FILE,
            cards,
            output_layout.SEARCH_DIRECTORY,
            data={"verdicts": []},
            title="search",
            summary=None,
            searched=summary,
            unsearched=assess_coverage(summary).limitations,
            timezone_name="",
            headline=("Nothing convincing. " if _is_unconvincing(incidents) else "")
            + f"{pluralize(len(incidents), 'moment')} most like “{query.removeprefix('like ')}”",
        )
        media.remove_unused({card.clip.name for card in cards if card.clip}, None)

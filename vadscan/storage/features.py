"""Binary serialization of features. Consecutive identical idle samples are run-length encoded."""

import functools
import itertools
import json
import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from vadscan.core.audio import AudioFeatures
from vadscan.core.features import CROP_DTYPE, FLOW_VECTOR_DTYPE, SAMPLE_DTYPE, Features, FeatureSegment, SampleFlag
from vadscan.core.run_lengths import expand_runs, find_runs
from vadscan.core.timeline import FeatureLoader, Timeline
from vadscan.core.tracks import CLASSIFICATION_DTYPE, TRACK_POINT_DTYPE, Tracks
from vadscan.core.video import VideoRecord
from vadscan.storage.extractions import list_segments
from vadscan.storage.inserts import insert_row

COUNTS_HEADER = struct.Struct("<II")  # Sample count and crop count.
RUN_DTYPE = np.dtype([("row", "<u4"), ("count", "<u2"), ("step_s", "<f8")])
# Seconds of timing error allowed within a run: decoded samples fall on frame times, skipped ones between them.
RUN_TOLERANCE_S = 0.12
# Ignored when samples are compared: these flags alternate in idle footage, and the segment's row summarizes them.
AGGREGATED_FLAGS = np.uint8(SampleFlag.SKIPPED | SampleFlag.FROZEN)
MIN_SIGNAL_LOSS_S = 1.0  # Shortest black or frozen interval that is recorded, in seconds.


class SegmentSummary(NamedTuple):
    """The statistics of a segment that can be read without loading its arrays."""

    sample_count: int = 0
    active_count: int = 0
    idle_s: float = 0.0
    skipped_s: float = 0.0
    signal_losses_json: str = "[]"


def insert_segment(
    db: Database,
    extraction_id: int,
    start_s: float,
    end_s: float,
    summary: SegmentSummary,
    quantized_embeddings: np.ndarray,
    records: bytes = b"",
    runs: bytes | None = None,
) -> None:
    """Insert a segment: its summary into `spans`, and its serialized arrays into `span_data`."""
    summary_row = {
        "extraction_id": extraction_id,
        "start_s": start_s,
        "end_s": end_s,
        "sample_count": summary.sample_count,
        "active_count": summary.active_count,
        "idle_s": summary.idle_s,
        "skipped_s": summary.skipped_s,
        "faults": summary.signal_losses_json,
    }
    data_row = {
        "id": insert_row(db, "spans", summary_row),
        "width": quantized_embeddings.shape[1],
        "records": records,
        "embeddings": quantized_embeddings.tobytes(),
        "runs": runs,
    }
    insert_row(db, "span_data", data_row)


def save_features(db: Database, extraction_id: int, segment: FeatureSegment) -> None:
    features, length_s = segment.features, segment.length_s
    summary = SegmentSummary()
    runs = None
    quantized_embeddings = np.zeros((0, 0)) if isinstance(features, AudioFeatures) else features.quantized_embeddings
    if isinstance(features, AudioFeatures):
        records, runs = features.level_histogram_s.tobytes(), features.onsets.tobytes()
    elif isinstance(features, Tracks):
        summary = SegmentSummary(len(features.points), len(features.classifications))
        records = _serialize_tracks(features)
    else:
        summary = SegmentSummary(
            sample_count=len(features.samples),
            active_count=int(features.get_active_mask().sum()),
            idle_s=float(features.has_flag(SampleFlag.IDLE).mean() * length_s),
            skipped_s=float(features.has_flag(SampleFlag.SKIPPED).mean() * length_s),
            signal_losses_json=json.dumps(_find_signal_losses(features, segment)),
        )
        samples, run_records = _encode_runs(features)
        arrays, runs = (samples, features.crops, features.flow_vectors), run_records.tobytes()
        records = COUNTS_HEADER.pack(len(samples), len(features.crops)) + b"".join(array.tobytes() for array in arrays)
    insert_segment(db, extraction_id, segment.start_s, segment.end_s, summary, quantized_embeddings, records, runs)


def _serialize_tracks(tracks: Tracks) -> bytes:
    """Return the part count and each part's size as little-endian uint32, followed by the parts."""
    parts = (
        tracks.points.tobytes(),
        tracks.classifications.tobytes(),
        tracks.first_scene_jpeg,
        tracks.last_scene_jpeg,
        *tracks.thumbnails,
    )
    return np.array([len(parts), *map(len, parts)], "<u4").tobytes() + b"".join(parts)


def load_tracks(db: Database, segment_id: int) -> Tracks:
    query = "select width, records, embeddings from span_data where id = ?"
    width, records, embeddings = db.conn.execute(query, [segment_id]).fetchone()
    sizes = np.frombuffer(records, "<u4", int.from_bytes(records[:4], "little"), 4)
    byte_offsets = itertools.accumulate(sizes.tolist(), initial=4 + sizes.nbytes)
    points, classifications, first_scene_jpeg, last_scene_jpeg, *thumbnails = (
        records[start:stop] for start, stop in itertools.pairwise(byte_offsets)
    )
    quantized_embeddings = np.frombuffer(embeddings, np.int8).reshape(-1, width or 1)
    return Tracks(
        np.frombuffer(points, TRACK_POINT_DTYPE),
        np.frombuffer(classifications, CLASSIFICATION_DTYPE),
        quantized_embeddings,
        tuple(thumbnails),
        first_scene_jpeg,
        last_scene_jpeg,
    )


def _encode_runs(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return the first sample of every run, and a RUN_DTYPE record for each run of more than one sample."""
    comparable = features.samples.copy()
    comparable["offset_s"], comparable["flags"] = 0, comparable["flags"] & ~AGGREGATED_FLAGS
    is_repeat = (
        np.append(False, comparable[1:] == comparable[:-1])
        & features.has_flag(SampleFlag.IDLE)
        & (comparable["flow_vector_count"] == 0)
    )
    start_indexes, counts, steps_s = find_runs(features.samples["offset_s"], is_repeat, RUN_TOLERANCE_S)
    runs = np.zeros(len(start_indexes), RUN_DTYPE)
    runs["row"] = np.arange(len(start_indexes))
    runs["count"] = counts
    runs["step_s"] = steps_s
    return features.samples[start_indexes], runs[counts > 1]


def _find_signal_losses(features: Features, segment: FeatureSegment) -> list[tuple[str, float, float]]:
    """Return (kind, start_s, end_s) for each black or frozen interval of at least MIN_SIGNAL_LOSS_S."""
    edges_s = np.concatenate([[segment.start_s], features.samples["offset_s"][1:], [segment.end_s]])
    is_black = features.has_flag(SampleFlag.BLACK)
    signal_losses = []
    for kind, is_lost in (("black", is_black), ("frozen", features.has_flag(SampleFlag.FROZEN) & ~is_black)):
        intervals = edges_s[np.flatnonzero(np.diff(is_lost, prepend=False, append=False))].reshape(-1, 2)
        signal_losses += [
            (kind, start_s, end_s) for start_s, end_s in intervals.tolist() if end_s - start_s >= MIN_SIGNAL_LOSS_S
        ]
    return signal_losses


def load_features(db: Database, segment_id: int) -> Features:
    query = "select width, records, embeddings, runs from span_data where id = ?"
    width, records, embeddings, runs = db.conn.execute(query, [segment_id]).fetchone()
    sample_count, crop_count = COUNTS_HEADER.unpack_from(records)
    samples = np.frombuffer(records, SAMPLE_DTYPE, sample_count, COUNTS_HEADER.size)
    crops = np.frombuffer(records, CROP_DTYPE, crop_count, COUNTS_HEADER.size + samples.nbytes)
    flow_vectors = np.frombuffer(records, FLOW_VECTOR_DTYPE, -1, COUNTS_HEADER.size + samples.nbytes + crops.nbytes)
    if runs:
        samples = _decode_runs(samples, np.frombuffer(runs, RUN_DTYPE))
    return Features(samples, crops, np.frombuffer(embeddings, np.int8).reshape(-1, width), flow_vectors)


def _decode_runs(first_samples: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Invert `_encode_runs`."""
    counts, steps_s = np.ones(len(first_samples), int), np.zeros(len(first_samples))
    counts[runs["row"]], steps_s[runs["row"]] = runs["count"], runs["step_s"]
    samples = np.repeat(first_samples, counts)
    samples["offset_s"] = expand_runs(first_samples["offset_s"], counts, steps_s)
    return samples


def make_feature_loader(db: Database) -> FeatureLoader:
    return functools.partial(load_features, db)


def load_timelines(db: Database, videos: Iterable[VideoRecord]) -> dict[str, Timeline]:
    """Return each camera's timeline of scanned footage, in any embedding space."""
    return Timeline.build_per_camera(videos, list_segments(db), make_feature_loader(db))

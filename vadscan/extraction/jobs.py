"""The extraction configuration, and the jobs that produce features."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vadscan.core.clock import Discontinuity
from vadscan.core.content_signature import Checksum, ContentSignature, SeekPoint
from vadscan.core.event_duration import DEFAULT_MIN_EVENT_DURATION, MinEventDuration
from vadscan.core.feature_set import CROP_FEATURES, TRACK_FEATURES, EmbeddingSpace, FeatureSet
from vadscan.core.features import FeatureSegment
from vadscan.core.file_segment import FileSegment
from vadscan.core.polygons import IgnoreMask
from vadscan.models.base import Models
from vadscan.models.devices import CPU, Device
from vadscan.models.spec import compute_weights_identity
from vadscan.utils.formatting import hash_values

EMBEDDING_SPACE_VERSION = 1  # Increment only if new embeddings are no longer comparable with old ones.


def get_feature_set_versions() -> dict[str, int]:
    """Return each feature set's version. Incrementing one re-extracts it for all footage that still exists."""
    return {CROP_FEATURES: 2, TRACK_FEATURES: 1}


def compute_variant_key(min_event_duration: MinEventDuration, mask: IgnoreMask) -> str:
    return hash_values(
        min_event_duration.any_object_s or None
        if min_event_duration.large_object_s == min_event_duration.any_object_s
        else tuple(min_event_duration),
        mask,
    )


@dataclass(frozen=True)
class ExtractionConfig:
    models: Models
    samples_per_s: float = 2.0
    min_event_duration: MinEventDuration = DEFAULT_MIN_EVENT_DURATION
    is_audio_enabled: bool = True

    @cached_property
    def embedding_space(self) -> EmbeddingSpace:
        model, detector = self.models.encoder.model, self.models.user_detector
        detector_identity = detector and detector.weights_path and compute_weights_identity(detector.weights_path)
        key = hash_values(EMBEDDING_SPACE_VERSION, model.identity, float(self.samples_per_s), detector_identity)
        return EmbeddingSpace(key, model.name, model.identity, 1 / self.samples_per_s, bool(detector))

    def get_feature_sets(self, mask: IgnoreMask) -> list[FeatureSet]:
        """Return the feature sets computed from frames, which excludes audio."""
        variant = compute_variant_key(self.min_event_duration, mask)
        return [
            FeatureSet(name, version, self.embedding_space, variant)
            for name, version in get_feature_set_versions().items()
        ]


@dataclass(frozen=True)
class JobSegment:
    """One segment of a file, from a keyframe up to the next segment's keyframe."""

    video_id: int
    path: Path
    duration_s: float
    start: SeekPoint | None = None
    stop: SeekPoint | None = None
    content: ContentSignature | None = None  # the file's signature when it was listed
    resume_offset_s: float = 0.0  # the file's end when it was last read, if that lies in this segment
    needs_audio: bool = False

    @property
    def start_s(self) -> float:
        return max(self.resume_offset_s, self.start.offset_s if self.start else 0.0)

    @property
    def file_segment(self) -> FileSegment:
        return FileSegment(self.path, self.start_s, self.start_s + self.duration_s, self.start, True, self.content)


class SubStream(NamedTuple):
    """A recorder's low-resolution stream of a job's footage, with a margin at each end."""

    segments: tuple[FileSegment, ...]
    job_offset_s: float  # job time at which it begins, according to the file names
    is_aligned: bool  # whether its file boundaries match the main stream's


@dataclass(frozen=True)
class Job:
    """Consecutive segments of one camera: a few minutes of footage, extracted and stored together."""

    segments: tuple[JobSegment, ...]
    mask: IgnoreMask
    config: ExtractionConfig
    needs_frames: bool = True  # False if only the audio features are missing
    sub_stream: SubStream | None = None
    device: Device = CPU
    class_embeddings: np.ndarray | None = field(default=None, compare=False)  # of classification.CLASS_PROMPTS

    @property
    def duration_s(self) -> float:
        return sum(segment.duration_s for segment in self.segments)


@dataclass(frozen=True)
class ExtractionResult:
    segment: JobSegment
    features: dict[str, list[FeatureSegment]] = field(default_factory=dict)  # by feature set name
    covered_s: float = 0.0
    problem: str | None = None
    needs_retry: bool = False  # whether the problem may clear without the file changing
    precision: str | None = None
    checksum: Checksum | None = None
    discontinuities: tuple[Discontinuity, ...] = ()

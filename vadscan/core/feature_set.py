"""The kinds of stored features. Each is extracted, stored and replaced independently of the others."""

from dataclasses import dataclass
from typing import NamedTuple

from vadscan.utils.formatting import hash_values

CROP_FEATURES = "views"
TRACK_FEATURES = "tracks"
AUDIO_FEATURES = "sound"
VERIFICATION_FEATURES = "second look"
CLOSE_UP_VERIFICATION_FEATURES = "close look"


@dataclass(frozen=True)
class EmbeddingSpace:
    """The model and sampling parameters that features must have in common to be scored together."""

    key: str
    model: str | None  # None if database format 1 did not record it
    model_identity: str | None
    period_s: float  # time between samples
    has_objects: bool


@dataclass(frozen=True)
class FeatureSet:
    """One kind of features, with the version and options of its extraction.

    A video is extracted again unless it has exactly this feature set. The result replaces only the features with the
    same `name` and `space`.
    """

    name: str
    version: int
    space: EmbeddingSpace
    variant: str  # hash of the options that affect extraction but not the embedding space


class StoredSegment(NamedTuple):
    """A contiguous part of a video whose features of one feature set are stored together."""

    id: int
    video_id: int
    space_key: str
    start_s: float
    end_s: float
    sample_count: int
    active_count: int
    idle_s: float
    skipped_s: float
    signal_losses_json: str  # [kind, start_s, end_s] for each black or frozen interval

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


VERIFICATION_MODEL = "hf-hub:timm/vit_base_patch16_clip_224.openai"
VERIFICATION_SPACE = EmbeddingSpace(
    hash_values(VERIFICATION_FEATURES, hash_values(VERIFICATION_MODEL)),
    VERIFICATION_MODEL,
    hash_values(VERIFICATION_MODEL),
    0.0,
    False,
)

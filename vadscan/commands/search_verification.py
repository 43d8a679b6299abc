"""Verification of a search's top hits: a nearest neighbor exists even when nothing matches the query."""

from importlib import resources

import numpy as np

from vadscan.archive.catalog import Catalog
from vadscan.config.settings import Settings
from vadscan.core.incident import Incident
from vadscan.models.registry import get_verification_encoder
from vadscan.prompts import builtin
from vadscan.verification.crops import (
    CENTER_BOX,
    SCENE_OFFSETS_S,
    VerificationRequest,
    build_object_crop_spec,
    build_scene_crop_specs,
)
from vadscan.verification.embedding import embed_verification_crops
from vadscan.verification.zero_shot import NORMAL_TOP_K
from vadscan.workers.pool import LocalWorkers

MATCH = "match"
DOUBTFUL = "doubtful"
UNCHECKED = "unchecked"
MAX_VERIFIED_HIT_COUNT = 6  # lower-ranked hits are graded UNCHECKED


def verify_hits(settings: Settings, catalog: Catalog, text: str, hits: list[Incident]) -> list[str]:
    """Return the grade of each hit.

    A hit is a MATCH if `text` is at least as similar to its crops as the closest common-object and normal prompts are.
    """
    object_prompts = resources.files("vadscan_prompts").joinpath("things.txt").read_text("utf-8").splitlines()[1:]
    encoder = get_verification_encoder()
    query_embedding, *distractor_embeddings = encoder.embed_texts(
        [text, *object_prompts, *builtin.load_prompt_set(builtin.GENERAL_LOCATION).normal]
    ).embeddings
    requests = map(_build_verification_request, hits[:MAX_VERIFIED_HIT_COUNT])
    grades = {}
    with LocalWorkers(None) as workers:
        for verification, _ in embed_verification_crops(settings, catalog, encoder, requests, workers, progress=False):
            crop_embeddings = verification.embeddings
            margins = crop_embeddings @ query_embedding - np.sort(crop_embeddings @ np.array(distractor_embeddings).T)[
                :, -NORMAL_TOP_K:
            ].mean(axis=1)
            grades[verification.video_id, verification.offset_s] = (
                MATCH if np.sort(margins)[-2:].mean() >= 0 else DOUBTFUL
            )
    return [grades.get((hit.peak_video_id, hit.peak_s), UNCHECKED) for hit in hits]


def _build_verification_request(hit: Incident) -> VerificationRequest:
    crop_specs = build_scene_crop_specs([hit.box or CENTER_BOX] * len(SCENE_OFFSETS_S))
    return VerificationRequest(
        hit.peak_video_id, hit.peak_s, (*crop_specs, build_object_crop_spec(0.0, hit.box)) if hit.box else crop_specs
    )

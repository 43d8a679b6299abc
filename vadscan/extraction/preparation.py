"""Preparation of models and workers, so that configuration errors surface before extraction starts."""

import numpy as np

from vadscan.archive.listing import Listing
from vadscan.config.options import ScanOptions
from vadscan.core.event_duration import MinEventDuration
from vadscan.extraction import classification
from vadscan.extraction.jobs import ExtractionConfig, get_feature_set_versions
from vadscan.extraction.planner import ExtractionPlan
from vadscan.models import detr
from vadscan.models.accelerator import Accelerator, ClusterAccelerator
from vadscan.models.base import Encoder, Models
from vadscan.workers.pool import LocalWorkers, Workers
from vadscan.workers.processes import get_available_bytes

TORCH_WORKER_BYTES = 1_500_000_000  # memory allowed for each worker that loads PyTorch


def build_extraction_config(options: ScanOptions, models: Models) -> ExtractionConfig:
    assert isinstance(options.samples_per_second, int | float), "call ScanOptions.merge_with_previous first"
    assert not isinstance(options.shortest_event, str), "call ScanOptions.merge_with_previous first"
    min_event_duration = MinEventDuration.from_options(options.shortest_event, bool(options.exhaustive))
    return ExtractionConfig(models, options.samples_per_second, min_event_duration, bool(options.sound))


def connect_cluster_workers(options: ScanOptions, listings: list[Listing]) -> Workers:
    from vadscan.workers.cluster import ClusterWorkers

    shared_paths = [listing.root / next(iter(listing.files)) for listing in listings]
    return ClusterWorkers(str(options.cluster), shared_paths, get_feature_set_versions)


def create_accelerator(
    options: ScanOptions, models: Models, verification_encoder: Encoder | None, workers: Workers
) -> Accelerator:
    encoders = filter(None, (models.encoder, verification_encoder))
    candidates = [*(encoder.gpu_model for encoder in encoders), models.builtin_detector.gpu_model]
    gpu_models = list(dict.fromkeys(filter(None, candidates)))
    return (ClusterAccelerator if options.cluster else Accelerator)(options.device, gpu_models, workers.get_capacity())


def prepare_models(
    plan: ExtractionPlan, texts: list[str], local_workers: LocalWorkers, *, needs_cpu_models: bool
) -> np.ndarray | None:
    """Convert the models if `needs_cpu_models`, and embed `texts`. Return the embeddings of CLASS_PROMPTS."""
    models = plan.config.models
    if needs_cpu_models:
        if not (models.encoder.model.cache_directory.exists() and detr.MODEL.cache_directory.exists()):
            local_workers.stop_workers()  # Free memory for the conversion.
        models.encoder.prepare()
        models.builtin_detector.prepare()
    if models.user_detector:
        local_workers.limit_worker_count(get_available_bytes() // TORCH_WORKER_BYTES)
    class_prompts = classification.CLASS_PROMPTS if plan.footage_s and models.encoder.model.has_text_encoder else []
    if not class_prompts and not texts:
        return None
    embeddings = models.encoder.embed_texts([*class_prompts, *texts]).embeddings
    return embeddings[: len(class_prompts)] if class_prompts else None

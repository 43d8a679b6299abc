"""Batched embedding of a job's crops."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vadscan.core.features import CROP_DTYPE, CropType, quantize_embeddings
from vadscan.models.image_encoder import ImageEncoder
from vadscan.vision.crops import CropRegion, crop_image
from vadscan.workers.processes import send_heartbeat


class EmbeddingQueue:
    """Embeds crops in batches of equal shape, preserving insertion order."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self._encoder = encoder
        self._crop_records: list[tuple] = []
        self._embeddings: dict[int, np.ndarray] = {}
        self._pending_batches: dict[tuple[int, ...], dict[int, np.ndarray]] = defaultdict(dict)

    def add_crop(
        self, images: Sequence[np.ndarray], region: CropRegion, crop_type: CropType, lighting_mode: int, weight: float
    ) -> int:
        crop_index = len(self._crop_records)
        preprocessed = self._encoder.preprocess_clip([crop_image(rgb, region.crop_box) for rgb in images])
        self._crop_records.append((crop_type, lighting_mode, region.object_box, weight, 0))
        self._pending_batches[preprocessed.shape][crop_index] = preprocessed
        if len(self._pending_batches[preprocessed.shape]) == self._encoder.batch_size:
            self._embed_batch(self._pending_batches.pop(preprocessed.shape))
        return crop_index

    def add_embedding(self, embedding: np.ndarray, region: CropRegion, lighting_mode: int, weight: float) -> int:
        self._embeddings[len(self._crop_records)] = embedding
        self._crop_records.append((CropType.OBJECT, lighting_mode, region.object_box, weight, 0))
        return len(self._crop_records) - 1

    def _embed_batch(self, batch: dict[int, np.ndarray]) -> None:
        self._embeddings.update(zip(batch, self._encoder.embed_images(np.stack(list(batch.values()))), strict=True))
        send_heartbeat()

    def flush_embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """Embed the pending crops. Return all CROP_DTYPE records and int8 embeddings (crop count, dimensions)."""
        while self._pending_batches:
            self._embed_batch(self._pending_batches.popitem()[1])
        crop_records = np.array(self._crop_records, CROP_DTYPE)
        quantized_embeddings, crop_records["scale"] = quantize_embeddings(
            np.stack([self._embeddings[crop_index] for crop_index in range(len(crop_records))])
        )
        return crop_records, quantized_embeddings

"""Zero-shot classification of verification crops by event kind. Results do not depend on the rest of the archive.

Margins average the top k cosine similarities on each side, so that neither the number of prompts nor any single prompt
has much effect.
"""

from dataclasses import dataclass

import numpy as np

NORMAL_TOP_K = 3  # normal prompts averaged


@dataclass(frozen=True)
class ZeroShotConfig:
    """Origin: tried on the labeled sets in docs/accuracy.md, unless stated."""

    abnormal_top_k: int = 2  # prompts averaged per abnormal kind
    labeling_top_k: int = 3  # prompts averaged per abnormal kind when choosing a label
    margin_unit: float = 0.02  # cosine difference that equals a margin of 1; chosen by benchmarks/incidents.py
    min_synonym_similarity: float = 0.95  # cosine similarity from which two prompts count as synonyms
    max_crop_count: int = 5  # crops in a complete verification
    single_crop_margin_error: float = 0.9  # twice the spread of one crop's margin around the mean of all crops


CONFIG = ZeroShotConfig()


def estimate_margin_error(crop_count: int) -> float:
    """Return the error bound of a margin averaged over `crop_count` of `max_crop_count` crops.

    It includes the finite population correction, as for sampling without replacement.
    """
    return (
        CONFIG.single_crop_margin_error
        * ((CONFIG.max_crop_count - crop_count) / (crop_count * (CONFIG.max_crop_count - 1))) ** 0.5
    )


def is_conclusive(margins: np.ndarray, crop_count: int) -> bool:
    """Return whether verification can stop at `crop_count` crops: none remain, or no margin is likely to reach 1."""
    return crop_count == CONFIG.max_crop_count or bool(margins.max() + estimate_margin_error(crop_count) < 1)


def _compute_top_k_mean(similarities: np.ndarray, top_k: int) -> np.ndarray:
    top_similarities = np.sort(similarities, axis=-1)[..., -top_k:]
    # On so few values, `mean` is several times slower than `sum`.
    return top_similarities.sum(axis=-1) / top_similarities.shape[-1]


def project_out(text_embeddings: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Remove the component along `direction` from each row of `text_embeddings`, and normalize the rows."""
    residuals = text_embeddings - np.outer(text_embeddings @ direction, direction) / (direction @ direction)
    return residuals / np.linalg.norm(residuals, axis=1, keepdims=True)


@dataclass(frozen=True)
class ZeroShotClassifier:
    abnormal_embeddings: np.ndarray  # shape (abnormal_prompt_count, dimension)
    kind_indexes: np.ndarray  # the kind of each abnormal prompt
    normal_embeddings: np.ndarray  # shape (normal_prompt_count, dimension)
    is_site_specific: np.ndarray  # per kind: whether it is normal at other sites, as a bicycle is

    @classmethod
    def from_embeddings(
        cls,
        abnormal_embeddings: np.ndarray,
        kind_indexes: np.ndarray,
        normal_embeddings: np.ndarray,
        generic_embeddings: np.ndarray,
    ) -> ZeroShotClassifier:
        """Build a classifier whose normal prompts are extended with `generic_embeddings`.

        With few normal prompts, everything would be classified as abnormal. Generic prompts that are synonyms of
        existing ones are not added; a synonym of an abnormal prompt marks that kind as site-specific.
        """
        is_synonym = generic_embeddings @ abnormal_embeddings.T >= CONFIG.min_synonym_similarity
        is_new = (generic_embeddings @ normal_embeddings.T).max(axis=1) < CONFIG.min_synonym_similarity
        added_embeddings = generic_embeddings[is_new & ~is_synonym.any(axis=1)]
        return cls(
            abnormal_embeddings,
            kind_indexes,
            np.vstack([normal_embeddings, added_embeddings]),
            np.bincount(kind_indexes, is_synonym.any(axis=0)) > 0,
        )

    def compute_margins(self, crop_embeddings: np.ndarray, top_k: int = CONFIG.abnormal_top_k) -> np.ndarray:
        """Return each kind's margin over the normal prompts, averaged over crops.

        `crop_embeddings` has shape (..., crop_count, dimension) and the result (..., kind_count). A margin of 1 is rare
        in normal footage.
        """
        similarities = crop_embeddings @ self.abnormal_embeddings.T
        normal_similarities = _compute_top_k_mean(crop_embeddings @ self.normal_embeddings.T, NORMAL_TOP_K)
        kind_similarities = [
            _compute_top_k_mean(similarities[..., self.kind_indexes == kind_index], top_k)
            for kind_index in range(len(self.is_site_specific))
        ]
        return (np.stack(kind_similarities, axis=-1) - normal_similarities[..., None]).mean(
            axis=-2
        ) / CONFIG.margin_unit

    def has_enough_crops(self, crop_embeddings: np.ndarray) -> bool:
        return is_conclusive(self.compute_margins(crop_embeddings), len(crop_embeddings))

    def select_best_prompt(self, crop_embeddings: np.ndarray, is_eligible: np.ndarray) -> int:
        """Return the index in `abnormal_embeddings` of the best prompt of the best kind for which `is_eligible` is set.

        Kinds are compared by their top few prompts, so that several prompts must agree.
        """
        kind_index = np.where(
            is_eligible,
            self.compute_margins(crop_embeddings) + self.compute_margins(crop_embeddings, CONFIG.labeling_top_k),
            -np.inf,
        ).argmax()
        return int(
            np.where(
                self.kind_indexes == kind_index, self.abnormal_embeddings @ crop_embeddings.mean(axis=0), -np.inf
            ).argmax()
        )

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadscan.verification.zero_shot import ZeroShotClassifier, project_out


@given(st.integers(0, 2**16))
def test_classifier_marks_site_specific_kinds_and_uses_only_top_prompts(seed):
    embeddings = np.random.default_rng(seed).normal(size=(20, 64))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    abnormal, kind_indexes, normal, generic = (
        embeddings[:4],
        np.array([0, 0, 1, 1]),
        embeddings[4:9],
        embeddings[[3, *range(9, 19)]],
    )
    classifier, crop_embeddings = (
        ZeroShotClassifier.from_embeddings(abnormal, kind_indexes, normal, generic),
        embeddings[2:4],
    )
    assert (classifier.is_site_specific.tolist(), len(classifier.normal_embeddings)) == ([False, True], 15)
    assert classifier.compute_margins(crop_embeddings).argmax() == 1
    padded_classifier = ZeroShotClassifier.from_embeddings(
        abnormal, kind_indexes, np.vstack([normal, np.tile(-crop_embeddings.mean(axis=0), (50, 1))]), generic
    )
    assert padded_classifier.compute_margins(crop_embeddings) == pytest.approx(
        classifier.compute_margins(crop_embeddings)
    )


@given(st.integers(0, 2**16))
def test_projected_prompts_are_invariant_to_the_style_direction(seed):
    *text_embeddings, style_direction, image_embedding = np.random.default_rng(seed).normal(size=(6, 16))
    projected = project_out(np.array(text_embeddings), style_direction)
    assert np.linalg.norm(projected, axis=1) == pytest.approx(1)
    assert projected @ (image_embedding + 3 * style_direction) == pytest.approx(projected @ image_embedding)


def test_label_comes_from_an_eligible_kind_even_if_another_fits_the_crops_better():
    axes = np.eye(4)
    classifier = ZeroShotClassifier.from_embeddings(axes[:2], np.array([0, 1]), axes[2:3], axes[3:])
    crop_embeddings = np.array([[0.8, 0.6, 0, 0]])
    assert classifier.select_best_prompt(crop_embeddings, np.array([True, True])) == 0
    assert classifier.select_best_prompt(crop_embeddings, np.array([False, True])) == 1

"""Each equation of the first paper, compared with values computed by hand."""

import math

import numpy as np
import pytest
import torch
from wiseft import train_wiseft

from vadscan.scoring import paper
from vadscan.scoring.similarity import compute_log_odds, compute_similarity

IS_ABNORMAL = torch.tensor([False, False, True, True])

# The softmax of these rows is (0.4, 0.1, 0.3, 0.2) and (0.1, 0.2, 0.1, 0.6).
LOGITS = torch.tensor([[4.0, 1, 3, 2], [1, 2, 1, 6]]).log()


def test_eq1_scales_each_coordinate_and_adds_the_bias():
    image_embeddings, text_embeddings = np.array([[0.6, 0.8]]), np.array([[1.0, 0.0], [0.8, 0.6]])
    logits = compute_similarity(
        image_embeddings, text_embeddings, np.array([[1.0, 1.0], [0.5, 2.0]]), np.array([-1.0, 3.0]), 0.01
    )
    assert logits[0] == pytest.approx([60 - 1, 24 + 96 + 3])


def test_eq2_and_3_sum_the_softmax_over_abnormal_prompts():
    assert paper.compute_anomaly_scores(LOGITS, IS_ABNORMAL).tolist() == pytest.approx([0.5, 0.7])
    assert compute_log_odds(LOGITS.numpy(), IS_ABNORMAL.numpy()) == pytest.approx([0, math.log(0.7 / 0.3)], abs=1e-6)


def test_eq4_and_5_select_best_prompt_and_best_of_opposite_class():
    assert [indexes.tolist() for indexes in paper.select_triplet_pairs(LOGITS, IS_ABNORMAL)] == [[0, 3], [2, 1]]


def test_eq6_weights_abnormal_positives_by_one_tenth():
    expected = (-math.log(0.4 / 0.7) - 0.1 * math.log(0.6 / 0.8)) / 2
    assert paper.compute_triplet_loss(LOGITS, IS_ABNORMAL).item() == pytest.approx(expected)


def test_eq7_and_8_penalize_only_pseudo_normal_scores_above_alpha():
    scores = torch.tensor([0.05, 0.2, 0.3, 0.6, 0.9])
    assert paper.compute_regularization_loss(scores).item() == pytest.approx((0 + 0.1 + 0.2 + 0.5) / 5)


def test_eq9_sums_distances_from_the_identity_matrix():
    assert paper.compute_identity_loss(torch.tensor([[4.0, 5.0], [1.0, 0.0]])).item() == pytest.approx(0.1 * (5 + 1))


def test_eq10_adds_the_three_losses():
    triplet_loss = (-math.log(0.4 / 0.7) - 0.1 * math.log(0.6 / 0.8)) / 2
    assert paper.compute_total_loss(LOGITS, IS_ABNORMAL, torch.tensor(0.25)).item() == pytest.approx(
        triplet_loss + 0.4 / 2 + 0.25
    )


def _make_training_inputs():
    rng = np.random.default_rng(0)
    text_embeddings, image_embeddings = (rng.normal(1, 0.1, (count, 16)).astype(np.float32) for count in (6, 400))
    text_embeddings, image_embeddings = (
        vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (text_embeddings, image_embeddings)
    )
    return image_embeddings, paper.create_untrained_model(text_embeddings, np.arange(6) >= 3)


def test_training_lowers_the_loss_and_is_deterministic():
    image_embeddings, initial_model = _make_training_inputs()

    def compute_loss(model):
        logits = torch.tensor(model.compute_logits(image_embeddings, np.zeros(len(image_embeddings), int)))
        return paper.compute_total_loss(
            logits, torch.tensor(initial_model.is_abnormal), paper.compute_identity_loss(torch.tensor(model.scale))
        )

    first_model, second_model = (
        paper.train_model(image_embeddings, initial_model, 60),
        paper.train_model(image_embeddings, initial_model, 60),
    )
    assert compute_loss(first_model) < 0.8 * compute_loss(initial_model)
    assert np.array_equal(first_model.scale, second_model.scale)
    assert first_model.bias.any()


def test_eq16_blends_wiseft_embeddings_with_the_originals():
    image_embeddings, initial_model = _make_training_inputs()
    tuned, blended = (
        train_wiseft(image_embeddings, initial_model, mix, step_count=20).text_embeddings for mix in (1.0, 0.25)
    )
    assert not np.allclose(tuned, initial_model.text_embeddings)
    assert blended == pytest.approx(0.75 * initial_model.text_embeddings + 0.25 * tuned, abs=1e-6)

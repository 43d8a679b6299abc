import numpy as np
import pytest
from scipy.optimize import minimize

from vadscan.scoring import adaptation
from vadscan.scoring.statistics import compute_shrinkage_weight


def make_unit_vectors(rng, count, center=0.0, dimension=24):
    vectors = center + rng.normal(0, 0.1, (count, dimension))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_closed_form_scale_minimizes_its_loss():
    rng = np.random.default_rng(0)
    centered_embeddings, text_embeddings = (
        rng.normal(0, [0.2, 0.05, 0.01], (500, 3)),
        make_unit_vectors(rng, 1, dimension=3),
    )

    def compute_loss(scale):
        variance = compute_shrinkage_weight(500, adaptation.CONFIG.scale_prior_count) * np.mean(
            (centered_embeddings @ (scale * text_embeddings[0])) ** 2
        )
        return 1000 * (
            variance + adaptation.CONFIG.ridge_penalty * np.sum((scale * text_embeddings[0] - text_embeddings[0]) ** 2)
        )

    assert adaptation.fit_variance_minimizing_scale(centered_embeddings, text_embeddings)[0] == pytest.approx(
        minimize(compute_loss, np.ones(3)).x, abs=1e-3
    )


def test_camera_adaptation_stays_near_prior_until_it_has_many_crops():
    rng = np.random.default_rng(1)
    text_embeddings, is_abnormal, archive_center, camera_center = (
        make_unit_vectors(rng, 4),
        np.arange(4) > 1,
        *make_unit_vectors(rng, 2),
    )
    archive_result = adaptation.fit_adaptation(
        make_unit_vectors(rng, 3000, archive_center), np.zeros(3000, int), text_embeddings, is_abnormal
    )
    small_result, large_result = (
        adaptation.fit_adaptation(
            make_unit_vectors(rng, count, camera_center),
            np.zeros(count, int),
            text_embeddings,
            is_abnormal,
            archive_result,
        )
        for count in (4, 5000)
    )
    assert np.linalg.norm(small_result.center - archive_result.center) < 0.05
    assert np.array_equal(small_result.similarity.scale, np.ones_like(text_embeddings))
    assert (
        np.abs(
            large_result.similarity.compute_logits(
                make_unit_vectors(rng, 2000, camera_center), np.zeros(2000, int)
            ).mean(axis=0)
        ).max()
        < 1
    )


def test_infrared_and_daylight_footage_are_centered_separately():
    rng = np.random.default_rng(2)
    text_embeddings, is_abnormal = make_unit_vectors(rng, 4), np.arange(4) > 1
    image_embeddings, lighting_modes = (
        np.vstack([make_unit_vectors(rng, 3000, text_embeddings[0]), make_unit_vectors(rng, 2000, text_embeddings[3])]),
        np.repeat([0, 1], [3000, 2000]),
    )
    archive_result = adaptation.fit_adaptation(image_embeddings, lighting_modes, text_embeddings, is_abnormal)
    archive_log_odds = archive_result.similarity.compute_log_odds(image_embeddings, lighting_modes)
    camera_log_odds = adaptation.fit_adaptation(
        image_embeddings, lighting_modes, text_embeddings, is_abnormal, archive_result
    ).similarity.compute_log_odds(image_embeddings, lighting_modes)
    assert (
        abs(camera_log_odds[lighting_modes == 1].mean() - camera_log_odds[lighting_modes == 0].mean())
        < 0.1 * archive_log_odds[lighting_modes == 1].mean()
    )

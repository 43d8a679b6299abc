"""Crops and flow vectors follow objects, and changes that are not events leave the scene idle."""

import cv2
import numpy as np
import pytest
from helpers import synthetic_video
from helpers.extraction import concatenate_features

from vadscan.core.features import NO_CROP, CropType, SampleFlag


def test_fallen_person_keeps_stationary_crop_while_others_pass(tmp_path, extract_with_stub_models):
    def draw_falling_person(image, time_s):
        if time_s > 2:
            synthetic_video.draw_person(
                image, min(0.25, 0.1 * (time_s - 2)), 0.7, is_lying=time_s > 5, stride=6 * min(time_s, 5)
            )

    features = concatenate_features(
        extract_with_stub_models(
            synthetic_video.write_video(
                tmp_path / "a.mp4", 60, draw_falling_person, synthetic_video.create_walker(40, 50, y=1.05), noise=2
            )
        )
    )
    stationary_crop_indices = features.samples["stationary_object"][features.samples["offset_s"] > 11]
    assert (stationary_crop_indices != NO_CROP).all()
    left, top, right, bottom = features.crops["box"][stationary_crop_indices[-1]]
    assert 0.1 < left < 0.25 < right < 0.4
    assert 0.55 < top < bottom < 0.8


def test_ghost_of_departed_person_is_not_a_stationary_object(tmp_path, extract_with_stub_models):
    def draw_departing_person(image, time_s):
        synthetic_video.draw_person(image, 0.5 + 0.3 * time_s, 0.9)

    assert (
        concatenate_features(
            extract_with_stub_models(synthetic_video.write_video(tmp_path / "a.mp4", 10, draw_departing_person))
        ).samples["stationary_object"][-1]
        == NO_CROP
    )


def test_crops_follow_object_within_embedding_budget(tmp_path, extract_with_stub_models):
    features = concatenate_features(
        extract_with_stub_models(
            synthetic_video.write_video(
                tmp_path / "a.mp4", 10, synthetic_video.create_walker(0, 10, height_fraction=0.15), size=(1280, 720)
            )
        )
    )
    boxes = features.crops["box"][features.samples["motion_region"]][2:-2]
    assert (boxes[:, 0] + boxes[:, 2]) / 2 == pytest.approx(features.samples["offset_s"][2:-2] / 10, abs=0.06)
    assert (features.samples["first_object"] != NO_CROP).any()
    assert len(np.unique(features.quantized_embeddings, axis=0)) <= 3 * 10 + 3


def test_optical_flow_excludes_camera_pan_but_not_object_motion(tmp_path, extract_with_stub_models):
    def pan_camera(image, time_s):
        image[:] = np.roll(image, round(20 * time_s), axis=1)

    pan_features = concatenate_features(
        extract_with_stub_models(synthetic_video.write_video(tmp_path / "a.mp4", 5, pan_camera))
    )
    walker_features = concatenate_features(
        extract_with_stub_models(
            synthetic_video.write_video(tmp_path / "b.mp4", 5, pan_camera, synthetic_video.create_walker(0, 5))
        )
    )
    assert len(pan_features.flow_vectors) < 0.2 * len(walker_features.flow_vectors)


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) // 2 + 100, cv2.COLOR_GRAY2RGB),
        lambda image: image // 3,
        lambda image: np.hstack([image[:, :120] // 2, image[:, 120:]]),
    ],
    ids=["infrared", "all lights", "one lamp"],
)
def test_illumination_change_yields_no_region_crops_or_flow_vectors(tmp_path, extract_with_stub_models, transform):
    features = concatenate_features(
        extract_with_stub_models(
            synthetic_video.write_video(
                tmp_path / "a.mp4", 12, synthetic_video.create_effect(4.2, 99, transform), noise=2
            )
        )
    )
    assert features.has_flag(SampleFlag.GLOBAL_CHANGE).sum() == 1
    assert not features.crops["crop_type"].any()
    assert not len(features.flow_vectors)


def test_motion_in_ignore_zone_is_not_a_change(tmp_path, extract_with_stub_models):
    path = synthetic_video.write_video(tmp_path / "a.mp4", 8, synthetic_video.create_walker(1, 7))
    assert (
        concatenate_features(extract_with_stub_models(path, zones=(((0, 0.4), (1, 0.45), (1, 1), (0, 1)),)))
        .has_flag(SampleFlag.CHANGED)
        .sum()
        == 1
    )
    assert (
        concatenate_features(extract_with_stub_models(path, zones=(((0, 0), (1, 0), (0.5, 0.4)),)))
        .has_flag(SampleFlag.CHANGED)
        .sum()
        > 10
    )


def test_small_person_near_edge_is_not_a_timestamp_overlay(tmp_path, extract_with_stub_models):
    path = synthetic_video.write_video(
        tmp_path / "a.mp4", 12, synthetic_video.create_walker(-20, 40, y=0.97, height_fraction=0.08)
    )
    assert concatenate_features(extract_with_stub_models(path)).has_flag(SampleFlag.CHANGED).mean() > 0.9


def test_motion_crop_follows_small_person_despite_insect(tmp_path, extract_with_stub_models):
    def draw_insect(image, time_s):
        if round(10 * time_s) % 5 == 3 and time_s > 4:
            cv2.circle(image, (20 + round(220 * time_s) % 280, 25), 14, (255, 255, 255), -1)

    path = synthetic_video.write_video(
        tmp_path / "a.mp4", 12, synthetic_video.create_walker(0, 12, height_fraction=0.15), draw_insect
    )
    features = concatenate_features(extract_with_stub_models(path))
    assert (features.crops["box"][features.crops["crop_type"] == CropType.MOTION_REGION][:, 3] > 0.6).all()

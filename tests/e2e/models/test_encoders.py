"""The converted default model agrees with open_clip."""

import numpy as np
import open_clip
import pytest
import torch
from helpers.extraction import DEFAULT_MODEL_SPEC
from helpers.sample_images import render_images
from PIL import Image

from vadscan.models import convert_text, image_encoder
from vadscan.models.convert_text import encode_with_torch
from vadscan.models.text_encoder import _encode_texts
from vadscan.models.torch_encoders import load_clip


def test_int8_embeddings_match_open_clip_float32_and_are_independent_of_batch():
    model = load_clip(DEFAULT_MODEL_SPEC.name)
    transform = open_clip.image_transform(224, is_train=False)
    with torch.no_grad():
        expected = model.encode_image(
            torch.stack([transform(Image.fromarray(image)) for image in render_images()]), normalize=True
        )
    encoder = image_encoder.load_cpu_encoder(DEFAULT_MODEL_SPEC)
    assert encoder.precision == "int8"
    batch_embeddings = encoder.embed_images(render_images())
    assert (batch_embeddings * expected.numpy()).sum(axis=1).min() > 0.97
    assert np.array_equal(encoder.embed_images(render_images()[:1])[0], batch_embeddings[0])


def test_text_embeddings_without_padding_match_the_padded_ones():
    texts = ["a fire", "a person lying on the floor of an empty station at night"]
    with torch.no_grad():
        expected = load_clip(DEFAULT_MODEL_SPEC.name).encode_text(open_clip.tokenize(texts), normalize=True).numpy()
    assert np.abs(encode_with_torch(DEFAULT_MODEL_SPEC.name, texts)[:, :-1] - expected).max() < 1e-5


def test_preprocessing_does_not_crop_wide_image():
    wide_image = np.zeros((1080, 1920, 3), np.uint8)
    wide_image[:, :20], wide_image[:, -20:] = 255, 255
    preprocessed = image_encoder.load_cpu_encoder(DEFAULT_MODEL_SPEC).preprocess_image(wide_image)
    assert preprocessed[:, [0, -1]].min() > 200


def test_onnx_text_encoder_matches_open_clip():
    texts = [
        "Two MEN'S bikes near gate #12",
        "ein Fußgänger, der über die Straße läuft",
        "a \u201cbig\u201d 火",
        "x " * 76,
    ]
    assert _encode_texts(DEFAULT_MODEL_SPEC, texts) == pytest.approx(
        convert_text.encode_with_torch(DEFAULT_MODEL_SPEC.name, texts), abs=1e-4
    )
    assert (DEFAULT_MODEL_SPEC.cache_directory / "text.onnx").exists()

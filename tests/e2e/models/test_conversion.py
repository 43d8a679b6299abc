"""Conversion of local models to ONNX, and the cache of converted models."""

import json
import os
import shutil

import numpy as np
import open_clip
import psutil
import pytest
import torch
import transformers
from helpers import synthetic_video
from helpers.extraction import DEFAULT_MODEL_SPEC
from helpers.outputs import query_database
from helpers.sample_images import render_images
from safetensors.torch import save_file

import vadscan
from vadscan.models import convert_image, detr, image_encoder
from vadscan.models.isolation import run_with_model
from vadscan.models.registry import get_verification_encoder
from vadscan.models.spec import ModelSpec
from vadscan.models.text_encoder import embed_texts
from vadscan.workers.pool import reuse_subprocess, run_in_subprocess

TINY_MODEL_CONFIG = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8, "head_width": 16},
    "text_cfg": {"width": 32, "heads": 2, "layers": 1},
}


@pytest.fixture(scope="module")
def tiny_model_directory(tmp_path_factory):
    """A local model directory with a non-default architecture and random weights."""
    directory = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**TINY_MODEL_CONFIG).state_dict(), directory / "open_clip_model.safetensors")
    (directory / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_MODEL_CONFIG}))
    return directory


@pytest.fixture
def isolated_cache(scanned_archive, tmp_path_factory, monkeypatch):
    """Use this module's copy of the model cache, which `scanned_archive` has filled, so that no test model persists."""
    directory = tmp_path_factory.getbasetemp() / "model-cache"
    if not directory.exists():
        for model in (DEFAULT_MODEL_SPEC, get_verification_encoder().model, detr.MODEL):
            shutil.copytree(model.cache_directory, directory / model.cache_directory.name)
    monkeypatch.setenv("VADSCAN_CACHE", str(directory))


def test_local_model_reembeds_all_footage_and_retains_previous_features(
    scanned_archive, tiny_model_directory, isolated_cache, in_process_torch, in_process_workers
):
    assert vadscan.scan(
        scanned_archive / "archive", out=scanned_archive / "out", model=str(tiny_model_directory)
    ).new_s == pytest.approx(70)
    assert query_database(scanned_archive / "out", "select distinct width from span_data where width order by 1") == [
        (32,),
        (512,),
    ]
    assert vadscan.scan(scanned_archive / "archive", out=scanned_archive / "out", model="default").new_s == 0


def test_video_model_is_sensitive_to_frame_order_and_supports_novelty_method(
    tmp_path, isolated_cache, in_process_torch, in_process_workers
):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    video_model = transformers.TimesformerModel(transformers.TimesformerConfig(image_size=64, num_frames=4, **sizes))
    torch.nn.init.normal_(video_model.embeddings.time_embeddings)
    video_model.save_pretrained(directory := tmp_path / "network")
    (directory / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.45] * 3, "image_std": [0.225] * 3})
    )
    encoder, clip = image_encoder.load_cpu_encoder(ModelSpec.from_name(str(directory))), render_images()[:4]
    forward_embedding, reverse_embedding = encoder.embed_images(
        np.stack([encoder.preprocess_clip(list(frames)) for frames in (clip, clip[::-1])])
    )
    assert (encoder.frame_count, forward_embedding.shape) == (4, (32,))
    assert np.abs(forward_embedding - reverse_embedding).max() > 1e-4
    synthetic_video.write_video(
        tmp_path / "normal" / "a.mp4",
        30,
        *(synthetic_video.create_walker(start_s, start_s + 10) for start_s in (0, 10, 20)),
    )
    synthetic_video.write_video(
        tmp_path / "abnormal" / "a.mp4", 30, synthetic_video.create_walker(0, 10), synthetic_video.create_fire(18, 24)
    )
    options = {"out": tmp_path / "new", "model": str(directory), "normal": tmp_path / "normal"}
    with pytest.raises(vadscan.VadscanError, match="--method novelty"):
        vadscan.scan(tmp_path / "abnormal", **options)
    assert 17 < vadscan.scan(tmp_path / "abnormal", method="novelty", **options).incidents[0].peak_s < 27


def test_inaccurate_int8_conversion_falls_back_to_float32(tiny_model_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "vadscan.models.quantization.compute_weight_scales", lambda weight: np.abs(weight).max(axis=0) + 1e-12
    )
    monkeypatch.setattr(convert_image, "MIN_MEAN_COSINE", 0.9999)
    assert convert_image.convert_image_encoder(str(tiny_model_directory), tmp_path / "a.onnx").precision == "float32"


def zero_middle_bytes(path):
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))


def test_corrupt_model_cache_is_rebuilt(tiny_model_directory, isolated_cache, in_process_torch):
    model, texts = ModelSpec.from_name(str(tiny_model_directory)), ["a fire", "a flood", "a fall"]

    def compute_embeddings():
        return image_encoder.load_cpu_encoder(model).embed_images(render_images()[:, :64, :64]), embed_texts(
            model, texts
        ).embeddings

    shutil.rmtree(model.cache_directory / "texts", ignore_errors=True)
    before = compute_embeddings()
    image_encoder.load_cpu_encoder.cache_clear()
    empty_file, truncated_file, zeroed_file = model.cache_directory.glob("texts/*.npy")
    empty_file.write_bytes(b"")
    truncated_file.write_bytes(truncated_file.read_bytes()[:150])
    for path in (zeroed_file, *model.cache_directory.glob("*.onnx")):
        zero_middle_bytes(path)
    for actual, expected in zip(compute_embeddings(), before, strict=True):
        assert actual == pytest.approx(expected, abs=1e-5)


def test_model_function_runs_in_a_subprocess_and_marks_the_model_as_fetched(tmp_path, monkeypatch):
    monkeypatch.setenv("VADSCAN_CACHE", str(tmp_path))
    model = ModelSpec.from_name("timm:absent")
    for _ in range(2):  # The second call is made offline.
        assert run_with_model(model, "operator:add", " model") == "timm:absent model"
        assert (model.cache_directory / "fetched").exists()


def test_subprocess_is_shared_only_within_reuse_subprocess():
    def get_worker_pid(environment):
        return run_in_subprocess(lambda _: os.getpid(), None, environment)

    with reuse_subprocess():
        pids = [get_worker_pid(environment) for environment in ({"A": "1"}, {"A": "1", "B": "1"}, {})]
    assert pids[0] == pids[1] != pids[2]
    assert not any(map(psutil.pid_exists, pids))

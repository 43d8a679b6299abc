"""Resolving model names, and fetching models from the hub."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.command_line import assert_one_line_error, run_cli
from helpers.outputs import read_public_views
from tokenizers import Tokenizer

import vadscan
from vadscan.models.hub import get_hub_client
from vadscan.models.torch_encoders import load_tokenizer, resolve_model_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ViT-L/14", ("ViT-L-14", "openai")),
        ("ViT-L/14@336px", ("ViT-L-14-336", "openai")),
        ("vit-b/16:laion2b_s34b_b88k", ("ViT-B-16", "laion2b_s34b_b88k")),
        ("ViT-B-16-SigLIP2", ("ViT-B-16-SigLIP2", "webli")),
        ("hf-hub:timm/ViT-B-16-SigLIP2", ("hf-hub:timm/ViT-B-16-SigLIP2", None)),
    ],
)
def test_common_model_name_spellings_are_resolved(name, expected):
    assert resolve_model_name(name) == expected


def test_unknown_pretrained_tag_error_lists_available_tags():
    with pytest.raises(vadscan.VadscanError, match="there are: openai, laion400m_e31"):
        resolve_model_name("ViT-L/14:best")


def test_siglip2_tokenizer_matches_its_tokenizer_file():
    reference_tokenizer = Tokenizer.from_file(
        get_hub_client().hf_hub_download("timm/ViT-B-16-SigLIP2", "tokenizer.json")
    )
    expected = reference_tokenizer.encode("a cat sitting").ids
    assert load_tokenizer("ViT-B/16-SigLIP2")(["A cat, sitting"])[0, : len(expected)].tolist() == expected


def test_corrupt_hub_weights_are_downloaded_again_with_very_long_timeouts(tmp_path):
    weights = Path(get_hub_client().hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors", cache_dir=tmp_path))
    size = weights.stat().st_size
    os.truncate(weights, size // 2)
    script = (
        "from vadscan.models.torch_encoders import load_torch_image_encoder; "
        "load_torch_image_encoder('timm:resnet18.a1_in1k')"
    )
    long_timeouts = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "1500000000")
    environment = os.environ | long_timeouts | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert weights.stat().st_size == size


def test_unavailable_model_gives_one_line_error_and_preserves_results(scanned_archive):
    before = read_public_views(scanned_archive / "out")
    arguments = (
        "scan",
        scanned_archive / "archive",
        "--out",
        scanned_archive / "out",
        "--model",
        "hf-hub:nobody/nothing",
    )
    offline_environment = {"HF_HUB_OFFLINE": "1", "VADSCAN_CACHE": str(scanned_archive / "cache")}
    assert_one_line_error(
        run_cli(*arguments, env=offline_environment), "cannot fetch or load model hf-hub:nobody/nothing"
    )
    vadscan.rerank(out=scanned_archive / "out")
    assert read_public_views(scanned_archive / "out") == before

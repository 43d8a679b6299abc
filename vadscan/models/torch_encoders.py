"""The torch models. Importing this module takes seconds, so a CPU scan with cached models never does."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import open_clip
import timm
import torch
from safetensors import SafetensorError
from torch import nn

from vadscan.models.hub import get_hub_client
from vadscan.models.spec import HUB_PREFIX, IMAGE_ONLY_PREFIX, is_video_model
from vadscan.utils.errors import ModelUnavailableError, VadscanError, is_out_of_memory, summarize_error


def load_from_hub[Loaded](name: str, repository: str | None, load_model: Callable[[], Loaded]) -> Loaded:
    """Return `load_model()`. If the weights of `repository` are corrupt in the hub's cache, delete them and retry."""
    hub = get_hub_client()
    try:
        try:
            return load_model()
        except SafetensorError:
            cached_repositories = (repo for repo in hub.scan_cache_dir().repos if repo.repo_id == repository)
            for file in (
                file for repo in cached_repositories for revision in repo.revisions for file in revision.files
            ):
                file.blob_path.unlink(missing_ok=True)
                file.file_path.unlink(missing_ok=True)
            return load_model()
    # open_clip reports a missing or incompatible file as any of these.
    except (OSError, RuntimeError, ValueError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        raise ModelUnavailableError(f"cannot fetch or load model {name}: {summarize_error(error)}") from error


def _normalize_model_name(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=\d)px$", "", name).casefold()


def resolve_model_name(name: str) -> tuple[str, str | None]:
    """Return open_clip's architecture name and pretrained tag for `name`.

    Other spellings are accepted, such as OpenAI's ViT-L/14@336px for ViT-L-14-336.
    """
    if Path(name).is_dir():
        return f"local-dir:{name}", None
    if name.startswith(HUB_PREFIX):
        return name, None
    requested, _, tag = name.partition(":")
    matches = [
        candidate
        for candidate in dict(open_clip.list_pretrained())
        if _normalize_model_name(candidate) == _normalize_model_name(requested)
    ]
    if not matches:
        raise VadscanError(f"unknown model {name!r}: give a directory, hf-hub:OWNER/NAME or ARCHITECTURE:WEIGHTS")
    architecture = requested if requested in matches else matches[0]
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    if tag and not open_clip.get_pretrained_cfg(architecture, tag) and not Path(tag).is_file():
        raise VadscanError(f"{architecture} has no weights called {tag!r}; there are: {', '.join(tags)}")
    return architecture, tag or tags[0]


def load_clip(name: str) -> Any:
    architecture, tag = resolve_model_name(name)
    pretrained_config = (
        open_clip.get_pretrained_cfg(architecture, tag) if tag else {"hf_hub": name.removeprefix(HUB_PREFIX)}
    )
    options = {"require_pretrained": True, "force_quick_gelu": bool(pretrained_config.get("quick_gelu"))}
    repository = "/".join(pretrained_config.get("hf_hub", "").split("/")[:2])
    return load_from_hub(name, repository, lambda: open_clip.create_model(architecture, tag, **options)).eval()


def load_tokenizer(name: str) -> Any:
    architecture, _ = resolve_model_name(name)

    def create_tokenizer() -> Any:
        text_config = open_clip.get_model_config(architecture).get("text_cfg", {})
        if not text_config.get("hf_tokenizer_name", "").startswith("timm/"):
            return open_clip.get_tokenizer(architecture)
        import transformers

        # These repositories have no config.json, and transformers may fail when it requests one.
        return open_clip.get_tokenizer(architecture, config=transformers.PreTrainedConfig())

    return load_from_hub(name, None, create_tokenizer)


class TorchImageEncoder(nn.Module):
    """Map uint8 RGB images (batch, height, width, 3) to unit vectors (batch, dimensions)."""

    mean: torch.Tensor
    std: torch.Tensor
    frame_count = 1

    def __init__(self, model: Any, input_size: int, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.model, self.input_size = model, input_size
        self.register_buffer("mean", torch.tensor(mean) * 255)
        self.register_buffer("std", torch.tensor(std) * 255)

    @property
    def patch_size(self) -> int | None:
        """The step in pixels by which an image's sides may be less than `input_size`, or None if it must be square."""
        return None

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(self.embed_pixels(images.to(self.mean.dtype)).float(), dim=-1)

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(((pixels - self.mean) / self.std).permute(0, 3, 1, 2))

    def apply_smoothquant(self, images: torch.Tensor) -> None:
        """Prepare the weights for int8 quantization without changing the model's output. The default does nothing."""


class TorchVitEncoder(TorchImageEncoder):
    """open_clip's vision transformer, skipping letterbox padding and the last block's unused tokens."""

    kernel: torch.Tensor

    def __init__(self, model: Any, input_size: int, mean: list[float], std: list[float]) -> None:
        super().__init__(model, input_size, mean, std)
        # As a matrix product, the patch convolution can run in int8 like the other layers.
        kernel = model.conv1.weight.detach().permute(2, 3, 1, 0) / self.std[:, None]
        self.register_buffer("kernel", kernel.flatten(0, 2).contiguous())

    @property
    def patch_size(self) -> int:
        return self.model.patch_size[0]

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        vit, patch_size = self.model, self.patch_size
        batch_size, row_count, column_count = (
            pixels.shape[0],
            pixels.shape[1] // patch_size,
            pixels.shape[2] // patch_size,
        )
        patches = pixels.reshape(batch_size, row_count, patch_size, column_count, patch_size * 3).transpose(2, 3)
        patches = patches.reshape(batch_size, row_count * column_count, patch_size * patch_size * 3) - self.mean.repeat(
            patch_size * patch_size
        )
        top, left = (vit.grid_size[0] - row_count) // 2, (vit.grid_size[1] - column_count) // 2
        position_embeddings = vit.positional_embedding[1:].reshape(*vit.grid_size, -1)
        position_embeddings = position_embeddings[top : top + row_count, left : left + column_count].flatten(0, 1)
        class_token = (vit.class_embedding + vit.positional_embedding[0]).expand(batch_size, 1, -1)
        tokens = vit.ln_pre(torch.cat([class_token, patches @ self.kernel + position_embeddings], dim=1))
        *blocks, last_block = vit.transformer.resblocks
        for block in blocks:
            tokens = block(tokens)
        normalized = last_block.ln_1(tokens)
        class_token = tokens[:, :1] + last_block.ls_1(last_block.attention(normalized[:, :1], normalized, normalized))
        class_token = class_token + last_block.ls_2(last_block.mlp(last_block.ln_2(class_token)))
        return vit.ln_post(class_token[:, 0]) @ vit.proj

    @torch.no_grad()
    def apply_smoothquant(self, images: torch.Tensor) -> None:
        """SmoothQuant (Xiao et al., 2023): move the scale of outlier activation channels into the next weights."""
        next_weights: dict[Any, torch.Tensor] = {}
        for block in self.model.transformer.resblocks:
            next_weights |= {block.ln_1: block.attn.in_proj_weight, block.ln_2: block.mlp.c_fc.weight}
        activation_maxima: dict[nn.Module, torch.Tensor] = {}

        def record_maxima(norm: nn.Module, _: Any, output: torch.Tensor) -> None:
            magnitudes = output.abs().flatten(0, 1)
            activation_maxima[norm] = (magnitudes / magnitudes.amax(dim=1, keepdim=True)).amax(dim=0)

        hooks = [norm.register_forward_hook(record_maxima) for norm in next_weights]
        self(images)
        for hook in hooks:
            hook.remove()
        for norm, weight in next_weights.items():
            factor = (activation_maxima[norm] / weight.abs().amax(dim=0)).clamp(1e-4, 1e4).sqrt()
            norm.weight /= factor
            norm.bias /= factor
            weight *= factor


class TorchVideoEncoder(TorchImageEncoder):
    """A video model from transformers. Each input has `frame_count` frames stacked vertically."""

    def __init__(self, model: Any, mean: list[float], std: list[float]) -> None:
        super().__init__(model, model.config.image_size, mean, std)
        self.frame_count = model.config.num_frames

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        clips = (
            ((pixels - self.mean) / self.std).unflatten(1, (self.frame_count, self.input_size)).permute(0, 1, 4, 2, 3)
        )
        if self.model.config.model_type == "timesformer":
            return self.model(clips).last_hidden_state[:, 0]
        # X-CLIP has cross-frame attention, but gives one output per frame.
        if self.model.config.model_type == "xclip_vision_model":
            return self.model(clips.flatten(0, 1)).pooler_output.unflatten(0, (-1, self.frame_count)).mean(dim=1)
        return self.model(clips).last_hidden_state.mean(dim=1)


def load_torch_video_encoder(name: str) -> TorchVideoEncoder:
    import transformers

    def create_encoder() -> TorchVideoEncoder:
        model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
        preprocessor_config = json.loads(
            Path(transformers.utils.cached_file(source, "preprocessor_config.json") or "").read_bytes()
        )
        return TorchVideoEncoder(
            getattr(model, "vision_model", model), preprocessor_config["image_mean"], preprocessor_config["image_std"]
        )

    source = name.removeprefix(HUB_PREFIX)
    return load_from_hub(name, source, create_encoder).eval()


def _is_plain_vit(visual: Any) -> bool:
    return (
        type(visual) is open_clip.transformer.VisionTransformer
        and (visual.pool_type, visual.attn_pool) == ("tok", None)
        and type(visual.transformer) is open_clip.transformer.Transformer
    )


def load_torch_image_encoder(name: str) -> TorchImageEncoder:
    if is_video_model(name):
        return load_torch_video_encoder(name)
    if name.startswith(IMAGE_ONLY_PREFIX):
        timm_name = name.removeprefix(IMAGE_ONLY_PREFIX)
        model = load_from_hub(
            name, f"timm/{timm_name}", lambda: timm.create_model(timm_name, pretrained=True, num_classes=0)
        )
        config = timm.data.resolve_model_data_config(model)
        return TorchImageEncoder(model, config["input_size"][-1], config["mean"], config["std"]).eval()
    visual = load_clip(name).visual
    config = visual.preprocess_cfg
    input_size = config["size"] if isinstance(config["size"], int) else config["size"][0]
    return (TorchVitEncoder if _is_plain_vit(visual) else TorchImageEncoder)(
        visual, input_size, config["mean"], config["std"]
    ).eval()


def load_encoder_with_metadata(name: str) -> tuple[TorchImageEncoder, dict[str, Any]]:
    """Return the encoder `name`, and the fields of ImageEncoder that describe its input."""
    encoder = load_torch_image_encoder(name)
    return encoder, {field: getattr(encoder, field) for field in ("input_size", "patch_size", "frame_count")}

"""Model identity, and the cache directory of a model's converted files."""

import functools
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from vadscan.core.feature_set import EmbeddingSpace
from vadscan.models.hub import get_hub_client
from vadscan.utils.errors import ModelUnavailableError
from vadscan.utils.formatting import hash_values

DEFAULT_MODEL = "hf-hub:timm/vit_base_patch32_clip_224.openai"
HUB_PREFIX, IMAGE_ONLY_PREFIX = "hf-hub:", "timm:"
VIDEO_MODEL_TYPES = ("timesformer", "videomae", "vivit", "xclip")  # Values of `model_type` in transformers.
CONVERSION_VERSION = 3


def get_cache_root() -> Path:
    return Path(os.environ.get("VADSCAN_CACHE") or platformdirs.user_cache_dir("vadscan"))


def compute_weights_identity(path: Path) -> str:
    """Return a hash that changes when the weights in the file or directory `path` are replaced."""
    files = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
    return hash_values([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


@functools.cache
def is_video_model(name: str) -> bool:
    """Return whether the config.json of the model `name` has one of VIDEO_MODEL_TYPES.

    Architecture names such as ViT-L/14 and timm repositories need no hub request.
    """
    config_path = Path(name) / "config.json"
    repository = name.removeprefix(HUB_PREFIX)
    if not Path(name).is_dir() and re.fullmatch(r"(?!timm/)[\w.-]+/\D[\w.-]*", repository):
        config_path = _fetch_hub_config(repository)
    try:
        return config_path.is_file() and json.loads(config_path.read_bytes()).get("model_type") in VIDEO_MODEL_TYPES
    except ValueError as error:
        raise ModelUnavailableError(f"cannot load model {name}: its config.json is damaged") from error


def _fetch_hub_config(repository: str) -> Path:
    """Return the path of the config.json of `repository`, downloading it only on first use.

    On failure, return an empty path: loading the model then reports the cause.
    """
    from huggingface_hub.errors import EntryNotFoundError

    cached_path = get_hub_client().try_to_load_from_cache(repository, "config.json")
    with suppress(EntryNotFoundError, OSError):
        cached_path = cached_path or get_hub_client().hf_hub_download(repository, "config.json")
    return Path(cached_path if isinstance(cached_path, str) else "")


@dataclass(frozen=True)
class ModelSpec:
    name: str
    identity: str

    @classmethod
    def from_name(cls, name: str) -> ModelSpec:
        directory = Path(name.removeprefix("local-dir:"))
        if directory.is_dir():
            return cls(str(directory.resolve()), compute_weights_identity(directory))
        return cls(name, hash_values(name))

    @classmethod
    def from_space(cls, space: EmbeddingSpace) -> ModelSpec:
        """Return the model of `space`, for computing embeddings that are comparable with its stored features."""
        if space.model is None:
            raise ModelUnavailableError("the model of some earlier footage is not known")
        if (model := cls.from_name(space.model)).identity != space.model_identity:
            raise ModelUnavailableError(f"the model in {space.model} has changed or moved since the scan: scan again")
        return model

    @property
    def has_text_encoder(self) -> bool:
        return not (self.name.startswith(IMAGE_ONLY_PREFIX) or is_video_model(self.name))

    @property
    def cache_directory(self) -> Path:
        return get_cache_root() / f"{self.identity}-v{CONVERSION_VERSION}"

    @property
    def fetched_marker(self) -> Path:
        """A file that exists once the weights have been downloaded, so that they can be loaded offline."""
        return self.cache_directory / "fetched"

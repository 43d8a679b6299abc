"""The torch text encoder, and its conversion to ONNX, which loads much faster."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch

from vadscan.models.convert_image import MAX_ONNX_BYTES, export_onnx
from vadscan.models.isolation import print_step
from vadscan.models.text_encoder import BATCH_SIZE, MODEL_FILE, TOKENIZER_FILE, encode_with_onnx
from vadscan.models.torch_encoders import load_clip, load_tokenizer
from vadscan.utils.files import write_bytes, write_text

VALIDATION_TEXTS = ["A person's 2 bags,  left at the Café!", "an empty street at night", "smoke " * 300]
QUOTE_REPLACEMENTS = [("[\u2018\u2019]", "'"), ("[\u201c\u201d]", '"')]
PRETOKENIZER_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class TorchTextEncoder(torch.nn.Module):
    def __init__(self, clip: Any) -> None:
        super().__init__()
        self.clip = clip

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.clip.encode_text(tokens, normalize=True)


@torch.no_grad()
def encode_with_torch(name: str, texts: list[str]) -> np.ndarray:
    """Return shape (texts, dimensions + 1): a unit vector and a truncation flag."""
    clip, tokenizer = load_clip(name), load_tokenizer(name)
    tokens = tokenizer(texts)
    # If a text already fills the context, appending a word does not change its tokens.
    is_truncated = (tokens == tokenizer([f"{text} more" for text in texts])).all(dim=1, keepdim=True)
    if type(clip) is open_clip.CLIP and clip.attn_mask is not None and clip.text_pool_type == "argmax":
        # With causal attention, the padding after the end token does not affect the embedding.
        length = int(tokens.argmax(dim=1).max()) + 1
        tokens, clip.attn_mask = tokens[:, :length], clip.attn_mask[:length, :length]
        clip.positional_embedding = torch.nn.Parameter(clip.positional_embedding[:length])
    return torch.cat(
        [torch.cat([TorchTextEncoder(clip)(batch) for batch in tokens.split(BATCH_SIZE)]), is_truncated], dim=1
    ).numpy()


def _serialize_tokenizer(tokenizer: open_clip.SimpleTokenizer) -> str:
    """Return open_clip's `tokenizer` in the JSON format of the tokenizers library."""
    byte_level = {"add_prefix_space": False, "trim_offsets": False}
    quote_normalizers = [
        {"type": "Replace", "pattern": {"Regex": curly}, "content": straight} for curly, straight in QUOTE_REPLACEMENTS
    ]
    word_splitter = {"type": "Split", "pattern": {"Regex": PRETOKENIZER_PATTERN}, "behavior": "Removed", "invert": True}
    special_tokens = {
        "cls": [tokenizer.decoder[tokenizer.sot_token_id], tokenizer.sot_token_id],
        "sep": [tokenizer.decoder[tokenizer.eot_token_id], tokenizer.eot_token_id],
    }
    merges = sorted(tokenizer.bpe_ranks, key=tokenizer.bpe_ranks.get)
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"type": "NFC"}, *quote_normalizers, {"type": "Lowercase"}],
            },
            "pre_tokenizer": {
                "type": "Sequence",
                "pretokenizers": [word_splitter, {"type": "ByteLevel", **byte_level}],
            },
            "post_processor": {"type": "RobertaProcessing", **special_tokens, **byte_level},
            "model": {"type": "BPE", "vocab": tokenizer.encoder, "merges": merges, "end_of_word_suffix": "</w>"},
        }
    )


@torch.no_grad()
def convert_text_encoder(name: str, output_directory: Path) -> None:
    """Write the ONNX text encoder and the tokenizer of the model `name` to `output_directory`.

    No ONNX file results if the tokenizer is not a SimpleTokenizer, the weights exceed MAX_ONNX_BYTES, or the export
    disagrees with torch on VALIDATION_TEXTS. Such a model runs in torch.
    """
    tokenizer = load_tokenizer(name)
    if not isinstance(tokenizer, open_clip.SimpleTokenizer):
        return
    print_step(1, 3, "loading")
    clip = load_clip(name)
    clip.visual = torch.nn.Identity()  # Free the image encoder, since the export needs much memory.
    if sum(weight.nbytes for weight in clip.parameters()) > MAX_ONNX_BYTES:
        return
    print_step(2, 3, "converting")
    encoder, tokens = TorchTextEncoder(clip).eval(), tokenizer(VALIDATION_TEXTS)
    write_text(output_directory / TOKENIZER_FILE, _serialize_tokenizer(tokenizer))
    write_bytes(
        output_directory / MODEL_FILE, export_onnx(encoder, tokens, "tokens", dynamic_axis_count=1).SerializeToString()
    )
    print_step(3, 3, "checking")
    if not np.allclose(
        encode_with_onnx(output_directory / MODEL_FILE, VALIDATION_TEXTS)[:, :-1], encoder(tokens), atol=1e-3
    ):
        (output_directory / MODEL_FILE).unlink()

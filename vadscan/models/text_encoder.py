"""Text embedding. Each text is cached, so that a scan with known prompts never loads the text encoder."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vadscan.models import cache
from vadscan.models.image_encoder import open_session
from vadscan.models.isolation import run_with_model
from vadscan.models.spec import ModelSpec
from vadscan.utils.errors import ModelUnavailableError
from vadscan.utils.files import write_atomically
from vadscan.utils.formatting import hash_values, pluralize
from vadscan.workers.pool import OFFLINE_ENVIRONMENT, run_in_subprocess

BATCH_SIZE = 16  # Texts per inference call.
MODEL_FILE, TOKENIZER_FILE = "text.onnx", "tokenizer.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TextEmbeddings:
    embeddings: np.ndarray  # Unit vectors, shape (texts, dimensions).
    is_truncated: np.ndarray  # Whether each text exceeded the context length, shape (texts,).


def embed_texts(model: ModelSpec, texts: Sequence[str]) -> TextEmbeddings:
    if not model.has_text_encoder:
        raise ModelUnavailableError(
            f"model {model.name} cannot read text: it serves only --method novelty and search --like"
        )
    files = {text: model.cache_directory / "texts" / f"{hash_values(text)}.npy" for text in texts}
    rows_by_text = {text: row for text, file in files.items() if (row := _load_cached_row(file)) is not None}
    if uncached_texts := [text for text in files if text not in rows_by_text]:
        for text, row in zip(uncached_texts, _encode_texts(model, uncached_texts), strict=True):
            rows_by_text[text] = row
            with write_atomically(files[text]) as temporary_path:
                np.save(temporary_path, row)
    rows = np.stack([rows_by_text[text] for text in texts])
    return TextEmbeddings(rows[:, :-1], rows[:, -1] > 0)


def _load_cached_row(file: Path) -> np.ndarray | None:
    """Return the row cached in `file`, or None if it is absent or corrupt. A corrupt row is unlikely to have norm 1."""
    try:
        row = np.load(file)
    except OSError, EOFError, ValueError:
        return None
    return row if abs(np.linalg.norm(row[:-1].astype(float)) - 1) < 1e-4 and row[-1] in (0, 1) else None


def _encode_texts(model: ModelSpec, texts: list[str]) -> np.ndarray:
    """Return shape (texts, dimensions + 1): each text's unit vector, then 1 if the text was truncated, else 0."""
    model_path = model.cache_directory / MODEL_FILE
    # A prompt set is embedded once, which does not repay a conversion. Searches and edits of a set do.
    if len(texts) > BATCH_SIZE and not model_path.exists():
        log.info("Embedding %s with %s. This happens once.", pluralize(len(texts), "description"), model.name)
        return run_with_model(model, "vadscan.models.convert_text:encode_with_torch", texts)
    cache.ensure_cached(
        f"the text encoder of {model.name}",
        (model_path, model.cache_directory / TOKENIZER_FILE),
        lambda: run_with_model(model, "vadscan.models.convert_text:convert_text_encoder", model.cache_directory),
    )
    if not model_path.exists():
        return run_with_model(model, "vadscan.models.convert_text:encode_with_torch", texts)
    # A full prompt set runs in a subprocess: this process would retain memory that the next conversion needs.
    if len(texts) > BATCH_SIZE:
        return run_in_subprocess(functools.partial(encode_with_onnx, model_path), texts, OFFLINE_ENVIRONMENT)
    return encode_with_onnx(model_path, texts)


def encode_with_onnx(model_path: Path, texts: list[str]) -> np.ndarray:
    from tokenizers import Tokenizer

    encodings = Tokenizer.from_file(str(model_path.with_name(TOKENIZER_FILE))).encode_batch(texts)
    session = open_session(model_path, thread_count=0)
    tokens = np.zeros((len(texts), session.get_inputs()[0].shape[1]), np.int64)
    for row, encoding in zip(tokens, encodings, strict=True):
        *token_ids, end_token = encoding.ids
        row[: len(token_ids) + 1] = [*token_ids[: len(row) - 1], end_token]
    batches = [
        session.run(None, {"tokens": tokens[start : start + BATCH_SIZE]})[0]
        for start in range(0, len(texts), BATCH_SIZE)
    ]
    return np.column_stack([np.concatenate(batches), tokens[:, -1] > 0]).astype(np.float32)

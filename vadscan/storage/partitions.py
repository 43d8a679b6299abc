"""The score cache: each scored partition's named arrays, which later rankings reuse (table `chapters`)."""

import io
import json
from collections.abc import Iterable, Mapping

import numpy as np
from sqlite_utils import Database


def _serialize_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    return file.getvalue()


def _load_arrays(db: Database, column: str, key: str) -> dict[str, np.ndarray]:
    (serialized,) = db.execute(f"select {column} from chapters where key = ?", [key]).fetchone()
    return dict(np.load(io.BytesIO(serialized)))


def save_partition(
    db: Database, key: str, verified_scope: str, summary: Mapping[str, np.ndarray], samples: Mapping[str, np.ndarray]
) -> None:
    row = {
        "key": key,
        "reach": verified_scope,
        "outline": _serialize_arrays(summary),
        "samples": _serialize_arrays(samples),
    }
    with db.atomic():
        db.execute("delete from published where key = ?", [key])
        db.table("chapters").insert(row, replace=True)


def load_verified_scopes(db: Database) -> dict[str, str]:
    """Return the scope within which each cached partition was verified, by partition key."""
    return dict(db.execute("select key, reach from chapters"))


def load_summary(db: Database, key: str) -> dict[str, np.ndarray]:
    return _load_arrays(db, "outline", key)


def load_samples(db: Database, key: str) -> dict[str, np.ndarray]:
    return _load_arrays(db, "samples", key)


def load_written_partitions(db: Database) -> dict[str, str]:
    """Return, for each partition written to `frame_scores`, the hash of the suppression applied to its scores."""
    return dict(db.execute("select key, lowering from published"))


def mark_scores_written(db: Database, key: str, suppression_hash: str) -> None:
    db.table("published").insert({"key": key, "lowering": suppression_hash}, replace=True)


def retain_partitions(db: Database, keys: Iterable[str]) -> None:
    """Delete every cached partition whose key is not in `keys`."""
    parameters = [json.dumps(list(keys))]
    with db.atomic():
        for table in ("published", "chapters"):
            db.execute(f"delete from {table} where key not in (select value from json_each(?))", parameters)

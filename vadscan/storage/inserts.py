"""Inserts by column name for hot paths. sqlite-utils inspects the schema and opens a savepoint in every call."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from sqlite_utils import Database

ConflictResolution = Literal["abort", "ignore", "replace"]


@functools.cache
def build_insert(table: str, columns: tuple[str, ...], on_conflict: ConflictResolution = "abort") -> str:
    """Return an insert statement with one parameter for each of `columns`. An upsert clause may be appended."""
    names, placeholders = ", ".join(f'"{column}"' for column in columns), ", ".join("?" * len(columns))
    return f'insert or {on_conflict} into "{table}" ({names}) values ({placeholders})'


def insert_row(db: Database, table: str, row: Mapping[str, object], on_conflict: ConflictResolution = "abort") -> int:
    """Insert `row`, which has the values by column name, and return the last inserted rowid."""
    return db.execute(build_insert(table, tuple(row), on_conflict), tuple(row.values())).lastrowid or 0


def insert_rows(
    db: Database,
    table: str,
    columns: tuple[str, ...],
    rows: Iterable[Sequence[object]],
    on_conflict: ConflictResolution = "abort",
    *,
    upsert_clause: str = "",
) -> None:
    """Insert `rows`, each of which has the values of `columns`. The caller must hold a transaction."""
    db.conn.executemany(f"{build_insert(table, columns, on_conflict)} {upsert_clause}", rows)

"""An empty database without the cost of its migrations."""

import functools
import sqlite3
from contextlib import closing, contextmanager

from helpers.paths import TESTS_DIRECTORY
from vadscan.storage import database


@functools.cache
def _serialize_empty_database():
    with database.open_memory_copy(TESTS_DIRECTORY / "absent") as db:
        return db.conn.serialize()


@contextmanager
def open_empty_database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(_serialize_empty_database())
        connection.execute("pragma foreign_keys = on")
        yield database.ImmediateDatabase(connection, execute_plugins=False)

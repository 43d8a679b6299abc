"""Open, validate and migrate the database of an output directory."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database

from vadscan.storage.inserts import build_insert
from vadscan.storage.schema import APPLICATION_ID, LARGE_TABLES, SCHEMA_VERSION, migrations
from vadscan.utils.errors import VadscanError
from vadscan.utils.output_layout import DATABASE_FILE, REPORT_FILE, VERDICTS_FILE

BUSY_TIMEOUT_S = 60  # Seconds to wait for another connection's lock.


class ImmediateDatabase(Database):
    @contextmanager
    def atomic(self) -> Generator[Database]:
        """Run a transaction that acquires the write lock at its start.

        A deferred transaction that has already read cannot wait for the lock: it fails immediately instead.
        """
        if self.conn.in_transaction:
            with super().atomic():
                yield self
        else:
            self.conn.execute("begin immediate")
            with self.conn:
                yield self


def has_database(output_directory: Path) -> bool:
    return (output_directory / DATABASE_FILE).exists()


def require_database(output_directory: Path) -> None:
    if not has_database(output_directory):
        raise VadscanError(
            f"there is no scan in {output_directory}: run vadscan scan first, or name its directory with --out"
        )


@contextmanager
def open_database(output_directory: Path, *, create: bool = False) -> Iterator[Database]:
    if not create:
        require_database(output_directory)
    with _open_connection(output_directory) as connection:
        yield _prepare_database(connection, output_directory)


@contextmanager
def open_memory_copy(output_directory: Path) -> Iterator[Database]:
    """Yield an in-memory copy of the database without the rows of LARGE_TABLES, for a dry run."""
    with closing(sqlite3.connect(":memory:")) as copy:
        if has_database(output_directory):
            with _open_connection(output_directory) as original, copy:
                query = (
                    "select type, name, sql from sqlite_master where name not like 'sqlite%' order by type != 'table'"
                )
                for object_type, name, statement in original.execute(query).fetchall():
                    copy.execute(statement)
                    if object_type == "table" and name not in LARGE_TABLES:
                        rows = original.execute(f'select * from "{name}"')
                        copy.executemany(build_insert(name, tuple(column[0] for column in rows.description)), rows)
                for name in ("application_id", "user_version"):
                    copy.execute(f"pragma {name} = {original.execute(f'pragma {name}').fetchone()[0]}")
        yield _prepare_database(copy, output_directory)


@contextmanager
def _open_connection(output_directory: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection, and convert database errors to VadscanError.

    The default rollback journal is used, since write-ahead logging is unsafe on network shares.
    """
    try:
        with closing(sqlite3.connect(output_directory / DATABASE_FILE, timeout=BUSY_TIMEOUT_S)) as connection:
            yield connection
    except sqlite3.IntegrityError, sqlite3.ProgrammingError:
        raise
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise VadscanError(
                f"{output_directory / DATABASE_FILE} is damaged ({error}). {_format_recovery_advice(output_directory)}"
            ) from error
        raise VadscanError(f"{output_directory / DATABASE_FILE}: {error}") from error


def _format_recovery_advice(output_directory: Path) -> str:
    """Return the instructions for recovering the verdicts of a corrupt database."""
    backups = sorted(output_directory.glob(VERDICTS_FILE.format(archive="*")), key=lambda path: path.stat().st_mtime)
    backup_path = backups[-1] if backups else output_directory / REPORT_FILE
    if not backup_path.exists():
        return "No copy of its verdicts lies beside it. Move it away, and scan again"
    return (
        "To save its verdicts and notes, scan into a new --out directory, then run vadscan report "
        f"--verdicts {backup_path} with that --out"
    )


def _prepare_database(connection: sqlite3.Connection, output_directory: Path) -> Database:
    """Check the application id and schema version, and apply pending migrations."""
    db, path = ImmediateDatabase(connection, execute_plugins=False), output_directory / DATABASE_FILE
    application_id, version = (
        db.execute(f"pragma {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if version > SCHEMA_VERSION:
        raise VadscanError(f"{path} was written by a newer vadscan (format {version}): upgrade vadscan to open it")
    if application_id != APPLICATION_ID and set(db.table_names()) - {migrations.migrations_table}:
        raise VadscanError(f"{path} is not a vadscan database: move it away, or use another --out")
    if not version:
        db.execute("pragma page_size = 8192")
        db.execute("pragma auto_vacuum = incremental")
    if version < SCHEMA_VERSION:
        with db.atomic():  # If two commands start concurrently, the second finds no pending migration.
            migrations.apply(db)
    db.execute("pragma foreign_keys = on")
    return db


def vacuum_database(db: Database) -> None:
    db.conn.executescript("pragma incremental_vacuum")

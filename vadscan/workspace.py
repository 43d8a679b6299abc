"""An open output directory. Only the top layers receive it: a stage takes the parts that it uses."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from sqlite_utils import Database

from vadscan.archive.catalog import Catalog
from vadscan.config.options import ScopeOptions
from vadscan.config.settings import Settings, load_settings
from vadscan.core.scope import Scope
from vadscan.storage import database
from vadscan.utils.output_layout import lock_output_directory


@dataclass(frozen=True)
class Workspace:
    output_directory: Path
    db: Database
    settings: Settings
    catalog: Catalog


@contextmanager
def open_workspace(options: ScopeOptions, *, lock: bool = False) -> Iterator[tuple[Workspace, Scope]]:
    """Yield the existing output directory of `options`, and their scope. With `lock`, hold its write lock."""
    output_directory = options.output_directory
    settings = load_settings(output_directory)
    scope = options.parse_scope(settings.resolved_timezone)
    database.require_database(output_directory)  # Locking would create the directory.
    with (
        lock_output_directory(output_directory) if lock else nullcontext(),
        database.open_database(output_directory) as db,
    ):
        yield Workspace(output_directory, db, settings, Catalog(db)), scope

"""The setup of a scan: its merged options, the listed files, the output directory's lock and the workers."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vadscan.archive.catalog import Catalog
from vadscan.archive.discovery import list_files
from vadscan.archive.listing import Listing, check_exists
from vadscan.config.methods import METHODS
from vadscan.config.options import ScanOptions
from vadscan.config.settings import load_settings
from vadscan.core.scope import Scope
from vadscan.extraction.jobs import ExtractionConfig
from vadscan.extraction.preparation import build_extraction_config, connect_cluster_workers, create_accelerator
from vadscan.extraction.staleness import record_min_event_duration
from vadscan.models.accelerator import Accelerator
from vadscan.models.base import Encoder, Models
from vadscan.prompts.prompt_set import PromptSet
from vadscan.prompts.selection import PromptSelection, load_selection, save_selection
from vadscan.storage import database, metadata
from vadscan.storage.extractions import save_embedding_space
from vadscan.storage.scan_status import update_scan_status
from vadscan.utils.errors import UsageError
from vadscan.utils.output_layout import lock_output_directory
from vadscan.workers.pool import LocalWorkers, Workers
from vadscan.workspace import Workspace

ModelFactory = Callable[[str | None, Path | str | None], Models]  # takes the options `model` and `detector`


@dataclass(frozen=True)
class ScanContext:
    workspace: Workspace
    options: ScanOptions  # merged with the persisted ones
    scope: Scope
    selection: PromptSelection
    prompts: PromptSet | None
    prompt_set_name: str
    extraction_config: ExtractionConfig
    listings: list[Listing]
    workers: Workers  # for discovery, extraction and verification: those of the cluster, or else `local_workers`
    local_workers: LocalWorkers
    accelerator: Accelerator
    verification_encoder: Encoder | None  # None if the method does not verify
    start_timestamp: float

    def persist_options(self) -> None:
        """Store the configuration, so that a later scan reuses it and an interrupted one resumes with it."""
        db, config = self.workspace.db, self.extraction_config
        with db.atomic():
            save_embedding_space(db, config.embedding_space)
            record_min_event_duration(db, config.min_event_duration)
            metadata.SCAN_OPTIONS.save(db, self.options.get_persisted_values())
            metadata.EMBEDDING_SPACE_KEY.save(db, config.embedding_space.key)
            save_selection(db, self.selection)


@contextmanager
def open_scan(
    directory: Path, options: ScanOptions, create_models: ModelFactory, verification_encoder: Encoder
) -> Iterator[ScanContext]:
    """Validate `options`, lock the output directory and list `directory`. Record the scan's start and its success."""
    output_directory, settings = options.output_directory, load_settings(options.output_directory)
    check_exists(directory)
    options, selection, known_normal_directory = _merge_persisted_options(options)
    prompts, prompt_set_name = selection.load_prompts(output_directory)
    models = create_models(options.model, options.detector)
    if prompts and not models.encoder.model.has_text_encoder:
        raise UsageError(f"model {models.encoder.model.name} cannot read descriptions: use it with --method novelty")
    extraction_config = build_extraction_config(options, models)
    scope = options.parse_scope(settings.resolved_timezone)
    with lock_output_directory(output_directory), ExitStack() as stack:
        start_timestamp = time.time()
        update_scan_status(output_directory, start_timestamp=start_timestamp, end_timestamp=None, error=None)
        listings = list_files(directory, options, known_normal_directory)
        local_workers = stack.enter_context(LocalWorkers(options.jobs))
        workers = stack.enter_context(connect_cluster_workers(options, listings)) if options.cluster else local_workers
        used_encoder = verification_encoder if METHODS[selection.method].uses_verification else None
        accelerator = stack.enter_context(create_accelerator(options, models, used_encoder, workers))
        db = stack.enter_context(database.open_database(output_directory, create=True))
        yield ScanContext(
            workspace=Workspace(output_directory, db, settings, Catalog(db)),
            options=options,
            scope=scope,
            selection=selection,
            prompts=prompts,
            prompt_set_name=prompt_set_name,
            extraction_config=extraction_config,
            listings=listings,
            workers=workers,
            local_workers=local_workers,
            accelerator=accelerator,
            verification_encoder=used_encoder,
            start_timestamp=start_timestamp,
        )
        update_scan_status(output_directory, end_timestamp=time.time(), error=None)


def _merge_persisted_options(options: ScanOptions) -> tuple[ScanOptions, PromptSelection, Path | None]:
    """Merge `options` with those persisted by the previous scan.

    Return the merged options, the prompt selection, and the previous scan's directory of normal footage, if any.
    """
    previous, selection = {}, PromptSelection()
    if database.has_database(options.output_directory):
        with database.open_database(options.output_directory) as db:
            previous = metadata.SCAN_OPTIONS.load(db)
            selection = load_selection(db)
    selection = selection.apply_options(options.output_directory, options.method, options.location, options.prompts)
    return options.merge_with_previous(previous), selection, previous.get("normal") and Path(previous["normal"])

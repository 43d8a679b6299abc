"""The `evaluate` command: measure a ranking against labels."""

from collections.abc import Sequence
from pathlib import Path

from vadscan.commands.stored_results import open_ranking
from vadscan.config.options import ScopeOptions
from vadscan.evaluation.evaluate import Evaluation, evaluate_ranking
from vadscan.utils.output_layout import DEFAULT_OUTPUT_DIRECTORY


def evaluate(
    labels: Path | str, out: Path | str = DEFAULT_OUTPUT_DIRECTORY, top: Sequence[int] = (5, 10, 20, 50)
) -> Evaluation:
    """Measure the ranking of all scanned footage against the file or directory `labels`."""
    with open_ranking(ScopeOptions(out=out)) as (workspace, _):
        return evaluate_ranking(workspace.db, workspace.catalog.list_videos(), Path(labels), top)

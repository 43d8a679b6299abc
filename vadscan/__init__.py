"""Find the few minutes worth watching in weeks of camera footage. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from vadscan.utils.errors import UsageError, VadscanError

if TYPE_CHECKING:
    from vadscan.commands.changes import changes as changes
    from vadscan.commands.digest import digest as digest
    from vadscan.commands.evaluate import evaluate as evaluate
    from vadscan.commands.export import export as export
    from vadscan.commands.plan import plan as plan
    from vadscan.commands.prompts import check_prompts as check_prompts
    from vadscan.commands.prompts import write_prompts as write_prompts
    from vadscan.commands.prune import prune as prune
    from vadscan.commands.recap import recap as recap
    from vadscan.commands.search import search as search
    from vadscan.commands.tables import export_table as export_table
    from vadscan.commands.visits import visits as visits
    from vadscan.commands.zones import draw_zones as draw_zones
    from vadscan.pipeline import rerank as rerank
    from vadscan.pipeline import scan as scan

# Each function is imported on first use, so that the CLI and its worker processes start quickly.
_MODULE_BY_FUNCTION = {
    "changes": "commands.changes",
    "digest": "commands.digest",
    "recap": "commands.recap",
    "check_prompts": "commands.prompts",
    "draw_zones": "commands.zones",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "export_table": "commands.tables",
    "plan": "commands.plan",
    "prune": "commands.prune",
    "rerank": "pipeline",
    "scan": "pipeline",
    "search": "commands.search",
    "visits": "commands.visits",
    "write_prompts": "commands.prompts",
}
__all__ = ["UsageError", "VadscanError"]
__all__ += _MODULE_BY_FUNCTION


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_FUNCTION:
        raise AttributeError(f"module 'vadscan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"vadscan.{_MODULE_BY_FUNCTION[name]}"), name)

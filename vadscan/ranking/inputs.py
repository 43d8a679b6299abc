"""The identity of a ranking's inputs, by which a stored ranking is found to be stale."""

import time

from sqlite_utils import Database

from vadscan.config.settings import Settings
from vadscan.prompts.prompt_set import PromptSet
from vadscan.scoring.cache import SCORING_VERSION
from vadscan.storage import metadata
from vadscan.storage.ranking_state import RankingInputs
from vadscan.utils.formatting import hash_values

RANKING_VERSION = 8  # Changing it only reranks the stored scores.


def hash_settings(settings: Settings) -> str:
    return hash_values(settings, str(settings.resolved_timezone or (time.tzname, time.timezone)))


def get_ranking_inputs(db: Database, settings: Settings, method: str, prompts: PromptSet | None) -> RankingInputs:
    return RankingInputs(
        version=(SCORING_VERSION, RANKING_VERSION),
        scoring_hash=hash_values(method, prompts),
        settings_hash=hash_settings(settings),
        scan_options_hash=hash_values(metadata.EMBEDDING_SPACE_KEY.load(db), metadata.SCAN_OPTIONS.load(db)),
        generation=metadata.GENERATION.load(db),
    )

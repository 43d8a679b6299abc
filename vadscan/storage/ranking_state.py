"""The inputs and failures of the stored ranking. The state is replaced in the same transaction as the ranking."""

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sqlite_utils import Database

from vadscan.config.options import ReportOptions
from vadscan.core.scope import Scope
from vadscan.storage import metadata


class RankingInputs(BaseModel):
    """Everything that a ranking depends on, except its scope. A field's description is the message for a mismatch."""

    model_config = ConfigDict(frozen=True)

    version: tuple[int, int] = Field(description="another version of vadscan computed it")
    scoring_hash: str = Field(description="the list or the method has changed")
    settings_hash: str = Field(description="the settings have changed")
    scan_options_hash: str = Field(description="the scan options have changed")
    generation: int = Field(description="footage or verdicts have changed")

    def describe_difference(self, other: RankingInputs) -> str | None:
        fields = type(self).model_fields.items()
        return next((field.description for name, field in fields if getattr(self, name) != getattr(other, name)), None)


class RankingState(BaseModel):
    model_config = ConfigDict(frozen=True)

    inputs: RankingInputs | None = None  # None from the first write of a new ranking until its last
    scope: Scope = Scope()
    is_truncated: bool = False  # A limit dropped incidents that a narrower scope would list.
    unverified_video_ids: tuple[int, ...] = ()  # In the archive, but unreadable for verification.
    unverifiable_video_ids: tuple[int, ...] = ()  # Removed from the archive before any verification.
    notes: tuple[str, ...] = ()
    is_reported: bool = False  # report.html shows this ranking.
    top: int = ReportOptions.top  # The `top` option of the last report.

    def covers_scope(self, scope: Scope) -> bool:
        """Return whether every incident within `scope` would be in this ranking."""
        if self.is_truncated:
            return scope == self.scope
        ranked_scope = self.scope
        has_cameras = not ranked_scope.cameras or (
            bool(scope.cameras) and set(scope.cameras) <= set(ranked_scope.cameras)
        )
        has_period = ranked_scope.bounds[0] <= scope.bounds[0] and scope.bounds[1] <= ranked_scope.bounds[1]
        return has_cameras and has_period and ranked_scope.hours in (None, scope.hours)


def load_ranking_state(db: Database) -> RankingState:
    """Return the stored state. If it is absent or has another layout, return the default, which is stale."""
    try:
        return RankingState.model_validate(metadata.RANKING_STATE.load(db))
    except ValidationError:
        return RankingState()


def update_ranking_state(db: Database, **changes: object) -> None:
    metadata.RANKING_STATE.save(db, RankingState.model_validate(dict(load_ranking_state(db)) | changes).model_dump())

"""Access to stored verifications, whose feature set depends on the camera's ignore mask."""

from sqlite_utils import Database

from vadscan.config.settings import CameraSettings
from vadscan.core.feature_set import (
    CLOSE_UP_VERIFICATION_FEATURES,
    VERIFICATION_FEATURES,
    VERIFICATION_SPACE,
    FeatureSet,
)
from vadscan.storage.verifications import VerificationSample, load_verifications
from vadscan.utils.formatting import hash_values


def get_feature_set(camera_settings: CameraSettings, is_close_up: bool) -> FeatureSet:
    name = CLOSE_UP_VERIFICATION_FEATURES if is_close_up else VERIFICATION_FEATURES
    return FeatureSet(name, 1, VERIFICATION_SPACE, hash_values(camera_settings.ignore))


def load_camera_verifications(
    db: Database, camera_settings: CameraSettings, video_ids: list[int], is_close_up: bool
) -> list[VerificationSample]:
    """Load the verifications of one camera's videos. Missing videos keep theirs even if the ignore mask changes."""
    return load_verifications(db, video_ids, get_feature_set(camera_settings, is_close_up))

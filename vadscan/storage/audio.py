"""The audio feature set."""

import numpy as np
from sqlite_utils import Database

from vadscan.core.audio import ONSET_DTYPE, AudioFeatures
from vadscan.core.feature_set import AUDIO_FEATURES, EmbeddingSpace, FeatureSet
from vadscan.storage import extractions

AUDIO_FEATURE_SET = FeatureSet(
    AUDIO_FEATURES, 1, EmbeddingSpace(AUDIO_FEATURES, AUDIO_FEATURES, AUDIO_FEATURES, 0.0, False), ""
)


def load_audio_features(db: Database, video_ids: list[int]) -> list[tuple[int, AudioFeatures]]:
    """Return (video id, features) for each stored part of the videos in `video_ids`."""
    query = f"""
        select video_id, records, runs from extractions e join spans s on extraction_id = e.id
        join span_data d on d.id = s.id
        where is_usable and channel_id = ({extractions.FEATURE_SET_ID_QUERY}) \
and video_id in (select value from json_each(?))
    """
    rows = db.execute(query, [AUDIO_FEATURES, AUDIO_FEATURE_SET.version, AUDIO_FEATURES, "", str(video_ids)])
    return [
        (video_id, AudioFeatures(np.frombuffer(level_histogram, "<f4"), np.frombuffer(onsets, ONSET_DTYPE)))
        for video_id, level_histogram, onsets in rows
    ]

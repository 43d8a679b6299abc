"""Verification feature sets. They store individual frames, which are added as rankings request them."""

from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from vadscan.core.feature_set import FeatureSet
from vadscan.storage import extractions
from vadscan.storage.features import SegmentSummary, insert_segment

SEGMENT_DURATION_S = 1e-3  # Nominal duration of the segment that stores one frame, in seconds.


class VerificationSample(NamedTuple):
    video_id: int
    offset_s: float
    quantized_embeddings: np.ndarray  # int8, shape (crops, dimensions)

    @property
    def embeddings(self) -> np.ndarray:
        return self.quantized_embeddings / np.linalg.norm(
            self.quantized_embeddings.astype(np.float32), axis=1, keepdims=True
        )


def save_verification(db: Database, feature_set: FeatureSet, sample: VerificationSample, precision: str) -> None:
    # Always revision 0: a sample stays valid when the file grows.
    extraction_id = extractions.begin_extraction(db, sample.video_id, 0, feature_set)
    db.execute("update extractions set is_usable = 1 where id = ?", [extraction_id])
    statement = "insert or ignore into progress (extraction_id, part, precision, breaks) values (?, 0, ?, '[]')"
    db.execute(statement, [extraction_id, precision])
    db.execute("delete from spans where extraction_id = ? and start_s = ?", [extraction_id, sample.offset_s])
    end_s, summary = sample.offset_s + SEGMENT_DURATION_S, SegmentSummary(sample_count=1, active_count=1)
    insert_segment(db, extraction_id, sample.offset_s, end_s, summary, sample.quantized_embeddings)


def load_verifications(db: Database, video_ids: list[int], feature_set: FeatureSet) -> list[VerificationSample]:
    """Return the samples of `feature_set` for `video_ids`. For a missing video, any version and variant matches."""
    query = """
        select video_id, start_s, width, embeddings from json_each(?) cross join videos v on v.id = value
        cross join extractions e on video_id = v.id cross join channels c on c.id = channel_id
        cross join spans s on extraction_id = e.id cross join span_data d on d.id = s.id
        where c.name = ? and space = ? and (missing or (version, variant) = (?, ?))
    """
    rows = db.execute(
        query, [str(video_ids), feature_set.name, feature_set.space.key, feature_set.version, feature_set.variant]
    )
    return [
        VerificationSample(video_id, start_s, np.frombuffer(embeddings, np.int8).reshape(-1, width))
        for video_id, start_s, width, embeddings in rows
    ]

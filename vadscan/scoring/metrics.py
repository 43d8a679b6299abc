"""The first paper's evaluation metrics, from each video's boolean labels and scores on a common time grid."""

from collections.abc import Callable, Sequence

import numpy as np

LabeledScores = tuple[np.ndarray, np.ndarray]
Metric = Callable[[np.ndarray, np.ndarray], float]


def _count_by_score(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts of abnormal and of normal frames at each distinct score, in descending order of score."""
    _, score_ranks = np.unique(-scores, return_inverse=True)
    return np.bincount(score_ranks, labels), np.bincount(score_ranks, ~labels)


def compute_roc_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    true_positives, false_positives = _count_by_score(labels, scores)
    return float(
        false_positives
        @ (true_positives.cumsum() - true_positives / 2)
        / (true_positives.sum() * false_positives.sum())
    )


def compute_average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    true_positives, false_positives = _count_by_score(labels, scores)
    return float(
        true_positives @ (true_positives.cumsum() / (true_positives + false_positives).cumsum()) / true_positives.sum()
    )


def compute_micro_average(metric: Metric, videos: Sequence[LabeledScores]) -> float | None:
    """Return `metric` in percent over the frames of all `videos`, or None unless both classes are present."""
    labels, scores = (np.concatenate(arrays) for arrays in zip(*videos, strict=True)) if videos else (np.zeros(0),) * 2
    return 100 * float(metric(labels, scores)) if 0 < labels.sum() < len(labels) else None


def compute_macro_average(metric: Metric, videos: Sequence[LabeledScores]) -> float | None:
    values = [value for video in videos if (value := compute_micro_average(metric, [video])) is not None]
    return float(np.mean(values)) if values else None


def compute_score_ratio(videos: Sequence[LabeledScores]) -> float | None:
    """Eq. 12 and 13: return the ratio of the score separation within abnormal videos to that between videos."""
    groups = (
        [scores[labels] for labels, scores in videos],
        [scores[~labels] for labels, scores in videos if labels.any()],
        [scores for labels, scores in videos if not labels.any()],
    )
    if not all(sum(map(len, group)) for group in groups):
        return None
    abnormal_mean, within_video_mean, normal_video_mean = (float(np.concatenate(group).mean()) for group in groups)
    return (
        (abnormal_mean - within_video_mean) / (within_video_mean - normal_video_mean)
        if within_video_mean != normal_video_mean
        else None
    )


def compute_metrics(videos: Sequence[LabeledScores]) -> dict[str, float | None]:
    video_level_scores = [(np.array([labels.any()]), np.array([scores.mean()])) for labels, scores in videos]
    return {
        "micro_auc": compute_micro_average(compute_roc_auc, videos),
        "micro_ap": compute_micro_average(compute_average_precision, videos),
        "abnormal_auc": compute_micro_average(compute_roc_auc, [video for video in videos if video[0].any()]),
        "macro_auc": compute_macro_average(compute_roc_auc, videos),
        "macro_ap": compute_macro_average(compute_average_precision, videos),
        "video_auc": compute_micro_average(compute_roc_auc, video_level_scores),
        "score_ratio": compute_score_ratio(videos),
    }

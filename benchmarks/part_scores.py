"""The measures of Kwon et al. for detecting, naming and matching parts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlearnedkp.parts.annotations import Annotated

from .pairs import Array


class Found(NamedTuple):
    """One object's keypoints."""

    xy: Array
    names: Sequence[str]
    rows: Array


def _mutual(cost: Array) -> tuple[Array, Array]:
    if not cost.size:
        return np.empty(0, int), np.empty(0, int)
    nearest = cost.argmin(1)
    chosen = np.flatnonzero(cost.argmin(0)[nearest] == np.arange(len(cost)))
    return chosen, nearest[chosen]


def _distances(xy: Array, truth: Annotated) -> Array:
    """From each point to each true part, over the longer side of the box."""
    return np.linalg.norm(xy[:, None] - truth.xy, axis=2) / truth.box.longer_side


def _assigned(distances: Array, alpha: float) -> Array:
    """Each row's column, by rounds of mutual nearest neighbours, or -1 if none is within alpha."""
    columns, left = np.full(len(distances), -1), np.where(distances < alpha, distances, np.inf)
    while np.isfinite(left).any():
        row, column = np.unravel_index(left.argmin(), left.shape)
        columns[row] = column
        left[row], left[:, column] = np.inf, np.inf
    return columns


def _ratios(right: float, claimed: float, true: float) -> dict[str, float]:
    return {"precision": right / max(claimed, 1), "recall": right / max(true, 1)}


def detection(
    found: Sequence[Found], truths: Sequence[Annotated], alpha: float
) -> dict[str, float]:
    both = zip(found, truths, strict=True)
    right = sum((_assigned(_distances(f.xy, truth), alpha) >= 0).sum() for f, truth in both)
    return _ratios(int(right), sum(len(f.xy) for f in found), sum(len(t.xy) for t in truths))


def prediction(
    found: Sequence[Found], truths: Sequence[Annotated], alpha: float
) -> dict[str, float]:
    """Detection that needs the right name too. PCK is a part's recall; its mean is over parts."""
    right: Counter[str] = Counter()
    for each, truth in zip(found, truths, strict=True):
        same = np.array([[a == b for b in truth.names] for a in each.names], bool)
        distances = np.where(same.reshape(-1, len(truth.xy)), _distances(each.xy, truth), np.inf)
        right.update(truth.names[column] for column in _assigned(distances, alpha) if column >= 0)
    shown = Counter(name for truth in truths for name in truth.names)
    return {
        "mean PCK": float(np.mean([right[name] / count for name, count in shown.items()])),
        **_ratios(right.total(), sum(len(each.xy) for each in found), shown.total()),
    }


def matching(
    found: Sequence[Found], truths: Sequence[Annotated], pairs: Array, alpha: float
) -> dict[str, float]:
    """A mutual match is right if both ends are true detections of parts of one name."""
    true_names = [
        [truth.names[c] if c >= 0 else None for c in _assigned(_distances(f.xy, truth), alpha)]
        for f, truth in zip(found, truths, strict=True)
    ]
    right = claimed = true = 0
    for a, b in pairs:
        ends = list(zip(*_mutual(-found[a].rows @ found[b].rows.T), strict=True))
        right += sum(None is not true_names[a][i] == true_names[b][j] for i, j in ends)
        claimed += len(ends)
        true += (Counter(truths[a].names) & Counter(truths[b].names)).total()
    return _ratios(right, claimed, true)

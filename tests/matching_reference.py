"""Max-margin multi-scale pruning in plain NumPy: the specification of the pruning kernel."""

import numpy as np

SHORTLIST = 16


def nearest(queries, train, blocks, k, mask=None):
    """For each query, a list of (train row, distance), nearest first."""
    results = []
    for index, query in enumerate(queries.astype(float)):
        rows = np.arange(len(train)) if mask is None else np.flatnonzero(mask[index])
        squared = np.zeros(len(rows))
        for stage, (begin, width) in enumerate(blocks):
            if stage:
                survivors = _cut(np.sqrt(np.float32(squared[: max(k, SHORTLIST)])), max(k, 2))
                rows, squared = rows[:survivors], squared[:survivors]
            columns = slice(begin, begin + width)
            squared = squared + ((train[rows, columns] - query[columns]) ** 2).sum(1)
            order = np.lexsort([rows, squared])
            order = order[np.isfinite(squared[order])]
            rows, squared = rows[order], squared[order]
        results.append(list(zip(rows[:k], np.sqrt(squared[:k]), strict=True)))
    return results


def _cut(distances, least):
    gaps = np.diff(distances)
    return max(least, gaps.argmax() + 1) if gaps.any() else len(distances)

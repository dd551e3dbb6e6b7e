"""Natural breaks: where a spread of sizes divides best."""

import numpy as np
from numpy.typing import NDArray

_POINTS = 200


def natural_breaks(values: NDArray[np.float64], classes: int) -> NDArray[np.float64]:
    """The borders of the exact one-dimensional k-means of the values' quantiles, which a few outliers cannot move.

    There are fewer borders if there are too few distinct values.
    """
    quantiles = np.quantile(values, np.linspace(0.01, 0.99, _POINTS), method="nearest")
    points, counts = np.unique(quantiles, return_counts=True)
    weight, total, squares = (np.concatenate([[0], np.cumsum(counts * points**power)]) for power in range(3))

    def between(sums: NDArray) -> NDArray:
        return sums[None, :] - sums[:, None]

    scatter = between(squares) - between(total) ** 2 / np.maximum(between(weight), 1)
    scatter[between(weight) <= 0] = np.inf
    best, best_starts = scatter[0], []
    for _ in range(min(classes, len(points)) - 1):
        with_one_more = best[:, None] + scatter
        best = with_one_more.min(axis=0)
        best_starts.append(with_one_more.argmin(axis=0))
    edges = [len(points)]
    for starts in reversed(best_starts):
        edges.insert(0, starts[edges[0]])
    centres = np.diff(total[[0, *edges]]) / np.diff(weight[[0, *edges]])
    return (centres[1:] + centres[:-1]) / 2

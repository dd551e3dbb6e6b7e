"""Fisher ratios, and the two strata of features that they define."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


def fisher_ratios(values: NDArray[np.float32], positive: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each feature's between-class over within-class variance, ignoring NaN. A constant feature gets 0."""
    rare, rest = _Moments.of(values[positive]), _Moments.of(values[~positive])
    between = rare.count * rest.count / np.maximum(rare.count + rest.count, 1) * (rare.mean - rest.mean) ** 2
    # The floor keeps the ratio finite for a feature that parts the classes perfectly.
    within = np.maximum(rare.squares + rest.squares, 1e-9 * between)
    return np.divide(between, within, out=np.zeros_like(between), where=within > 0)


@dataclass(frozen=True)
class _Moments:
    count: NDArray[np.int64]
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]  # about the mean

    @staticmethod
    def of(values: NDArray[np.float32]) -> "_Moments":
        known = ~np.isnan(values)
        count = known.sum(axis=0)
        deviations = np.where(known, values, np.float64(0))
        mean = deviations.sum(axis=0) / np.maximum(count, 1)
        deviations -= mean
        deviations *= known
        return _Moments(count, mean, np.einsum("ij,ij->j", deviations, deviations))


def strong_features(ratios: NDArray[np.float64]) -> NDArray[np.bool_]:
    return ratios > ratios.mean()


def strong_quota(strong: NDArray[np.bool_], drawn: int) -> int:
    """How many of `drawn` features come from the strong stratum: its share, but at least one from each stratum."""
    strong_count = int(strong.sum())
    weak_count = len(strong) - strong_count
    quota = max(1, min(round(drawn * strong_count / len(strong)), drawn - 1))
    return min(max(quota, drawn - weak_count), strong_count)

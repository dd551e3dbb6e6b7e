"""From (customers, months, inputs), with NaN for what is unknown, to what the two branches read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_WIDEST_DEVIATIONS = 6
_MOST_ROWS_TO_MEASURE = 100_000


class Encoded(NamedTuple):
    """A named tuple, because JAX maps over those."""

    steps: NDArray[np.float32]  # customers × months × channels
    present: NDArray[np.bool_]  # customers × months: False before a short history begins, and in gaps
    bins: NDArray[np.int32]  # customers × inputs: the bin of each latest value, from 1; 0 for unknown

    def take(self, rows: NDArray[np.integer]) -> "Encoded":
        return Encoded(self.steps[rows], self.present[rows], self.bins[rows])


@dataclass(frozen=True)
class Encoding:
    mean: NDArray[np.float32]
    deviation: NDArray[np.float32]
    sometimes_unknown: NDArray[np.bool_]  # these inputs get a second channel that says when
    bin_edges: NDArray[np.float32]  # inputs × (bins - 1)

    @property
    def channels(self) -> int:
        return len(self.mean) + int(self.sometimes_unknown.sum())

    def apply(self, histories: NDArray[np.float32]) -> Encoded:
        unknown = np.isnan(histories)
        scaled = ((histories - self.mean) / self.deviation).clip(-_WIDEST_DEVIATIONS, _WIDEST_DEVIATIONS)
        scaled[unknown] = 0
        present = _present(histories)
        latest = _latest(histories, present)
        bins = np.where(np.isnan(latest), 0, 1 + (latest[:, :, None] > self.bin_edges).sum(axis=2))
        steps = np.concatenate([scaled, unknown[:, :, self.sometimes_unknown]], axis=2, dtype=np.float32)
        return Encoded(steps, present, bins.astype(np.int32))


def fit_encoding(histories: NDArray[np.float32], bins: int) -> Encoding:
    present = _present(histories)
    rows = histories[present]
    mean, deviation = np.zeros(rows.shape[1], np.float32), np.ones(rows.shape[1], np.float32)
    edges = np.zeros((rows.shape[1], bins - 1), np.float32)
    for index, latest in enumerate(_latest(histories, present).T):
        if len(known := _known(rows[:, index])):
            mean[index], deviation[index] = known.mean(), known.std() if np.ptp(known) else 1
        if len(known := _known(latest)):
            edges[index] = np.quantile(known, np.arange(1, bins) / bins)
    return Encoding(mean, deviation, np.isnan(rows).sum(axis=0) > 0, edges)


def _present(histories: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.logical_not(np.isnan(histories).all(axis=2))


def _known(values: NDArray[np.float32]) -> NDArray[np.float64]:
    known = values[~np.isnan(values)]
    return known[:: 1 + len(known) // _MOST_ROWS_TO_MEASURE].astype(np.float64)


def _latest(histories: NDArray[np.float32], present: NDArray[np.bool_]) -> NDArray[np.float32]:
    return histories[np.arange(len(histories)), present.shape[1] - 1 - present[:, ::-1].argmax(axis=1)]

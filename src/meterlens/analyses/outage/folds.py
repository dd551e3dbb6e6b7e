"""Stratified folds, fixed by each id's draw so that any batch can tell its rows' folds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meterlens.analyses.outage.labelled import Labelled, Rows

# Past both of these, one fold measures the model closely enough.
_MANY_ROWS = 250_000
_MANY_POSITIVES_PER_FOLD = 250


@dataclass(frozen=True)
class Folds:
    positive_cuts: NDArray[np.float64]
    negative_cuts: NDArray[np.float64]
    tested: int  # how many of the folds are held out in turn

    @staticmethod
    def for_table(table: Labelled, count: int) -> "Folds":
        shares = np.arange(1, count) / count
        positives, negatives = (table.sample.draws[table.sample.positive == side] for side in (True, False))
        large = table.rows > _MANY_ROWS and table.positives >= count * _MANY_POSITIVES_PER_FOLD
        return Folds(
            positive_cuts=positives[(shares * len(positives)).astype(int)],
            negative_cuts=negatives[(shares * len(negatives)).astype(int)],
            tested=1 if large else count,
        )

    @property
    def count(self) -> int:
        return len(self.positive_cuts) + 1

    def of(self, rows: Rows) -> NDArray[np.intp]:
        cuts = self.positive_cuts, self.negative_cuts
        return np.where(rows.positive, *(np.searchsorted(side, rows.draws, "right") for side in cuts))

"""Scores for rows from models that did not see them, and what those scores show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.analyses.outage.calibration import Calibration, best_threshold, calibrate
from meterlens.analyses.outage.folds import Folds
from meterlens.analyses.outage.labelled import Labelled, Rows
from meterlens.analyses.outage.measures import Measures, Ranking

Scorer = Callable[[pl.DataFrame], NDArray[np.float64]]


def out_of_fold(table: Labelled, folds: Folds, **scorers: Sequence[Scorer]) -> pl.DataFrame:
    """One row per tested customer: customer_id, label, fold, and a column for each list of scorers, one per fold."""
    scored = table.batches.flat_map(partial(_scored, folds, scorers)).collect("Testing")
    return pl.concat(scored).sort("customer_id", "label", *scorers)


def _scored(folds: Folds, scorers: dict[str, Sequence[Scorer]], rows: Rows) -> list[pl.DataFrame]:
    fold_of_row = folds.of(rows)
    held_out = {fold: rows.where(fold_of_row == fold) for fold in range(folds.tested)}
    return [
        pl.DataFrame(
            {"customer_id": part.ids, "label": part.positive, "fold": np.full(len(part), fold + 1)}
            | {name: by_fold[fold](part.frame) for name, by_fold in scorers.items()}
        )
        for fold, part in held_out.items()
        if len(part)
    ]


@dataclass(frozen=True)
class Validation:
    calibration: Calibration
    threshold: float
    probability: NDArray[np.float64]
    ranking: Ranking

    @staticmethod
    def of(scores: pl.Series, labels: pl.Series) -> "Validation":
        raw, positive = scores.to_numpy(), labels.to_numpy()
        calibration = calibrate(raw, positive)
        probability = calibration.probability(raw)
        return Validation(calibration, best_threshold(probability), probability, Ranking.of(probability, positive))

    @property
    def measures(self) -> Measures:
        return self.ranking.measures(self.threshold)

"""What each column does for the model, and whether one gives the label away."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.analyses.outage.encoding import Encoding
from meterlens.analyses.outage.labelled import Labelled
from meterlens.analyses.outage.member import Member
from meterlens.learn.forest.binning import BINS, Codes
from meterlens.learn.forest.fisher import fisher_ratios, strong_features

# One cut on one column this good is rarely knowledge that comes before the label.
GIVEAWAY_F1 = 0.9
GIVEAWAY_AUC = 0.995
_EXPLAINED_ROWS_PER_CLASS = 2000


def column_table(table: Labelled, member: Member) -> pl.DataFrame:
    """The columns in use, the most important first. Importance is the share of the movement in scores."""
    sample, encoding = table.sample, member.encoding
    names = sorted(set(encoding.sources))
    moves = np.zeros(len(names))
    for side in (True, False):
        explained = sample.where(sample.positive == side).frame.head(_EXPLAINED_ROWS_PER_CLASS)
        moves += np.abs(member.contributions(explained, names)).mean(axis=0, dtype=np.float64)
    importance = pl.DataFrame({"column": names, "importance": (moves / (moves.sum() or 1)).round(4)})
    by_column = _feature_table(table, encoding).group_by("column").agg(pl.all().max())
    return importance.join(by_column, on="column").sort("importance", "column", descending=[True, False])


def _feature_table(table: Labelled, encoding: Encoding) -> pl.DataFrame:
    sample = table.sample
    ratios = fisher_ratios(encoding.values(sample.frame), sample.positive)
    codes = encoding.codes(sample.frame)
    positives, negatives = (_shares_by_bin(codes[sample.positive == side]) for side in (True, False))
    auc = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    auc = np.maximum(auc, 1 - auc)
    # Judged on the rarer class, for which a high F1 cannot be had by flagging everyone.
    rare, common = sorted([positives * table.positives, negatives * table.negatives], key=np.sum)
    f1 = np.maximum(_best_f1(rare, common), _best_f1(rare[:, ::-1], common[:, ::-1]))
    return pl.DataFrame(
        {
            "column": encoding.sources,
            "fisher_ratio": ratios.round(6),
            "strong": strong_features(ratios),
            "auc_alone": auc.round(4),
            "gives_label_away": (f1 >= GIVEAWAY_F1) | (auc >= GIVEAWAY_AUC),
        }
    )


def _shares_by_bin(codes: Codes) -> NDArray[np.float64]:
    return np.array([np.bincount(column, minlength=BINS) for column in codes.T]) / len(codes)


def _best_f1(rare: NDArray[np.float64], common: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each feature, the best F1 from flagging every bin up to some cut."""
    reached = rare.cumsum(axis=1)
    return (2 * reached / (reached + common.cumsum(axis=1) + reached[:, -1:])).max(axis=1)

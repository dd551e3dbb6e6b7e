"""How well a method did on the test customers."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score


@dataclass(frozen=True)
class Evaluation:
    """Precision, recall, F and AUC are means over the classes that the test customers are in."""

    method: str
    accuracy: float
    precision: float
    recall: float
    f: float
    auc: float | None
    by_class: pl.DataFrame
    confusion: NDArray[np.int64]  # actual × predicted

    def row(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("method", "accuracy", "precision", "recall", "f", "auc")}


def evaluate(method: str, actual: NDArray, probabilities: NDArray, classes: tuple[str, ...]) -> Evaluation:
    predicted, numbers = probabilities.argmax(axis=1), np.arange(len(classes))
    *scores, customers = precision_recall_fscore_support(actual, predicted, labels=numbers, zero_division=0)
    areas = [roc_auc_score(actual == one, probabilities[:, one]) for one in numbers if 0 < customers[one] < len(actual)]
    precision, recall, f = (round(float(score[customers > 0].mean()), 4) for score in scores)
    by_class = {"method": method, "class": classes, "customers": customers}
    return Evaluation(
        method=method,
        accuracy=round(float((predicted == actual).mean()), 4),
        precision=precision,
        recall=recall,
        f=f,
        auc=round(float(np.mean(areas)), 4) if areas else None,
        by_class=pl.DataFrame(by_class | dict(zip(("precision", "recall", "f"), np.round(scores, 4), strict=True))),
        confusion=confusion_matrix(actual, predicted, labels=numbers),
    )

"""Columns of numbers that only tell rows apart. They say how the file was put together, which may follow the label."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from meterlens.analyses.outage.labelled import Labelled
from meterlens.files.vocabulary import words_of
from meterlens.problems import Finding

_NAME_ENDINGS = (" id", " no", " nr", " number", " phone", " mobile", "号", "号码", "电话", "手机", "标识")
_CHANCE_REPEATS = 20  # a measured quantity would have repeated about this often, so none at all is no accident
_NEARLY_ALL = 0.99
_LARGEST_EXACT = 2**24  # single precision merges longer numbers, so their repeats say nothing


def without_identifiers(table: Labelled) -> Labelled:
    first_rows = table.sample.frame.filter(table.sample.ids.is_first_distinct())
    numbers = [name for name, kind in table.kinds.items() if kind == "number"]
    found = [name for name in numbers if _identifies(name, first_rows[name].drop_nulls().to_numpy())]
    return replace(
        table,
        kinds={name: kind for name, kind in table.kinds.items() if name not in found},
        findings=[*table.findings, *(Finding(None, "outage.identifier", detail=name) for name in found)],
    )


def _identifies(name: str, values: NDArray[np.float32]) -> bool:
    if len(values) < 2 or not (np.isfinite(values) & (values == values.round())).all():
        return False
    distinct = len(np.unique(values))
    if f" {words_of(name)}".endswith(_NAME_ENDINGS):
        return distinct >= _NEARLY_ALL * len(values) or bool(np.median(values) > _LARGEST_EXACT)
    return distinct == len(values) and len(values) ** 2 / 2 >= _CHANCE_REPEATS * float(np.ptp(values))

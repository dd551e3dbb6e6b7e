"""The factors that bring a meter's own readings to the customer's: a multiplier, or its transformers' ratios."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.files.choices import Choices
from meterlens.files.raw.table import RawTable
from meterlens.files.values.measures import measure_of
from meterlens.files.values.numbers import MISSING_WORDS
from meterlens.files.vocabulary import best_column, folded, key_of, rank_of, says, shown
from meterlens.problems import InputError

RATIO_ROLES = ("current_ratio", "voltage_ratio")

_SIDE = r"([1-9]\d{0,2}(?:,\d{3})+)|(\d+(?:[.,]\d+)?)"
_RATIO_SIDE = re.compile(rf"(?:{_SIDE}) ?(k?)[av]?")


@dataclass(frozen=True)
class Multipliers:
    number: int | None = None  # a column of plain numbers
    ratios: tuple[int, ...] = ()  # columns that may hold 200/5

    @property
    def columns(self) -> tuple[int, ...]:
        return self.ratios if self.number is None else (self.number, *self.ratios)


def find_multipliers(table: RawTable, among: Sequence[int], meter: int | None, choices: Choices) -> Multipliers:
    """A multiplier is already the product of the ratios, so they count only without one."""
    names = table.names
    if named := choices.named("multiplier", names):
        number = next((column for column in named if not _is_written_as_ratio(table, column)), None)
        return Multipliers(number, tuple(column for column in named if column != number))
    ratios = [c for c in among if _names_ratio(names[c]) and _may_hold_ratios(table, c, meter)]
    number = _multiplier_column(table, [column for column in among if column not in ratios])
    if number is not None and (len(table.sampled(number)) or not ratios):
        return Multipliers(number)
    best = (best_column(role, names, ratios, table.source) for role in RATIO_ROLES)
    return Multipliers(None, tuple(column for column in best if column is not None))


def ratio_of(text: str) -> float:
    """40, 200/5 or 10kV:100V. It is 1 where it has not been set, and NaN where it cannot be read."""
    text = folded(text).strip(" '=\"")
    if text in MISSING_WORDS:
        return 1.0
    found = [_RATIO_SIDE.fullmatch(side.strip()) for side in re.split("[/:]", text)]
    sides = [side for side in found if side]
    if len(sides) < len(found) or len(sides) > 2:
        return math.nan
    sizes = [float(side[1].replace(",", "") if side[1] else side[2].replace(",", ".")) for side in sides]
    # In 10/0.1kV, the unit is that of both sides.
    kilos = [1000 if (side[3] if side[0][-1].isalpha() else sides[-1][3]) else 1 for side in sides]
    primary, secondary, *_ = [size * kilo for size, kilo in zip(sizes, kilos, strict=True)] + [1.0]
    return primary / secondary if primary and secondary else 1.0


def ratios_of(values: pl.Series) -> NDArray[np.float64]:
    return np.array([ratio_of(text) for text in values.cast(pl.String).fill_null("")], np.float64)


def _names_ratio(name: str) -> bool:
    return any(rank_of(name, role) is not None for role in RATIO_ROLES)


def _is_written_as_ratio(table: RawTable, column: int) -> bool:
    return _names_ratio(table.names[column]) or bool(table.sampled(column).cast(pl.String).str.contains("[/:]").any())


def _may_hold_ratios(table: RawTable, column: int, meter: int | None) -> bool:
    """CT and PT may also be places, with readings. A ratio hardly ever changes for one meter."""
    if len(key_of(table.names[column])) > 2:
        return True
    cells = table.sampled(column).unique()
    meters = 1 if meter is None else table.sampled(meter).n_unique()
    is_set = len(cells) > 0 or meter is not None
    return is_set and len(cells) <= meters + 1 and bool((ratios_of(cells) >= 1).all())


def _multiplier_column(table: RawTable, among: Sequence[int]) -> int | None:
    names = table.names
    best = best_column("multiplier", names, among, table.source)
    worded = [
        column for column in among if says(names[column], "multiplier") and not measure_of(names[column]).is_energy
    ]
    if best is None and len(worded) > 1:
        raise InputError(
            f"{table.source}: several columns could be the multiplier ({shown([names[c] for c in worded])}). "
            "Choose with --column multiplier=NAME."
        )
    return best if best is not None else next(iter(worded), None)

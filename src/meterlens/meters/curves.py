"""Day curves: the form in which every analysis sees meter readings."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from meterlens.files.batches import Batches
from meterlens.files.rows import Inferred
from meterlens.problems import Finding


class Quality(IntEnum):
    MEASURED = 0
    ESTIMATED = 1  # by the utility
    FILLED = 2  # a short gap, interpolated
    REPLACED = 3  # a fault
    MISSING = 4
    NO_SUCH_TIME = 5  # skipped by the spring clock change


@dataclass(frozen=True)
class RepeatedHours:
    """The second pass of hours that the autumn clock change repeats, one entry per interval."""

    row: NDArray[np.int64]
    slot: NDArray[np.int64]
    kwh: NDArray[np.float64]
    kwh_exported: NDArray[np.float64]
    quality: NDArray[np.uint8]


@dataclass(frozen=True)
class DayCurves:
    """Whole meters that share an interval: a row per meter and day, a slot per interval of the local day.

    A day without any reading has no row, and a meter may have no rows at all.
    """

    meter_ids: tuple[str, ...]
    first_row: NDArray[np.int64]  # meter i has rows first_row[i]:first_row[i + 1], by date
    day: NDArray[np.int32]  # per row, days since 1970-01-01
    interval_minutes: int
    kwh: NDArray[np.float64]  # rows × slots of imported energy; NaN where unknown or no such time, never zero
    kwh_exported: NDArray[np.float64] | None  # the same shape; None when none of these meters exports
    quality: NDArray[np.uint8]  # the same shape, of Quality
    repeated: RepeatedHours
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class MeterData:
    """Readings that have been read. Cleaning runs lazily, as part of each pass over the batches."""

    batches: Batches[DayCurves]
    inferred: tuple[Inferred, ...]
    findings: tuple[Finding, ...]  # about files; those about meters come with each batch

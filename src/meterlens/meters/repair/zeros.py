"""Zeros that stand for missing readings."""

import numpy as np

from meterlens.meters.curves import DayCurves
from meterlens.meters.grid.series import Flags, Integers
from meterlens.meters.repair.survey import Survey, cells_of, joined, most_by_meter, runs_of

LONG_RUN_MINUTES = 360
_OTHER_ZEROS_SHARE = 0.02
_MOST_ZEROS_SHARE = 0.75
_FEWEST_DAYS_PER_RUN = 5  # more often, and it is a routine: a shop shut at night, or heaters on a timer


def zero_cells(curves: DayCurves, cells: slice = slice(None)) -> Flags:
    """Importing nothing while exporting is no zero."""
    zero = curves.kwh.ravel()[cells] == 0
    return zero if curves.kwh_exported is None else zero & ~(curves.kwh_exported.ravel()[cells] > 0)


def false_zero_cells(curves: DayCurves, survey: Survey) -> Integers:
    """Long runs of zeros in meters that otherwise hardly ever read zero."""
    long_slots = max(3, LONG_RUN_MINUTES // curves.interval_minutes)
    found = []
    for meter in np.flatnonzero(most_by_meter(curves, survey.longest_zero_run) >= long_slots):
        own = cells_of(curves, meter)
        known = np.flatnonzero(~np.isnan(curves.kwh.ravel()[own]))
        zero = zero_cells(curves, own)[known]
        start, stop = runs_of(zero)
        long = stop - start >= long_slots
        in_long = np.repeat(long, stop - start)
        days = len(known) / curves.slots_per_day
        if (
            len(in_long) <= _MOST_ZEROS_SHARE * len(known)
            and np.count_nonzero(~in_long) <= 1 + _OTHER_ZEROS_SHARE * (len(known) - len(in_long))
            and long.sum() <= max(min(2, days / 2), days / _FEWEST_DAYS_PER_RUN)
        ):
            found.append(own.start + known[zero][in_long])
    return joined(found)

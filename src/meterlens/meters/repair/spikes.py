"""Spikes: readings that stand out from their neighbours and are implausible for their meter."""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from meterlens.meters.curves import DayCurves
from meterlens.meters.grid.series import Flags, Floats, Integers
from meterlens.meters.repair.survey import Survey, cells_of, joined, most_by_meter, runs_of

# Multiples of the meter's level, which is its 99th percentile.
IMPLAUSIBLE = 5
EVEN_IF_RECURRING = 20
_EVEN_IF_LASTING = 50
_EVEN_IF_DAILY = 200
LOWEST_LEVEL_KW = 1.0  # a kettle in an empty home is no fault
_WINDOW = 5
_SHORTEST_LOAD = 3  # readings: enough to carry the median of the window


def spike_cells(curves: DayCurves, kwh: Floats, survey: Survey) -> Integers:
    """`kwh` is the curves' imports or exports, and `survey` its survey."""
    floor_kwh = LOWEST_LEVEL_KW * curves.interval_minutes / 60
    found = []
    for meter in np.flatnonzero(_suspects(curves, kwh, survey, floor_kwh)):
        own = cells_of(curves, meter)
        values = kwh.ravel()[own]
        if curves.continues is None:
            spikes = _spikes(values, np.arange(len(values)), floor_kwh, curves.slots_per_day)
        else:
            begins = ~curves.continues.ravel()[own]
            spikes = _spikes(values[begins], np.flatnonzero(begins), floor_kwh, curves.slots_per_day)
            spikes = spikes[np.cumsum(begins) - 1]
        found.append(own.start + np.flatnonzero(spikes))
    return joined(found)


def _above_level(count: Floats | int) -> Floats:
    return np.maximum(2, count // 100)


def _most_faults(count: Floats | int) -> Floats:
    return np.maximum(6, count // 20)


def _suspects(curves: DayCurves, kwh: Floats, survey: Survey, floor_kwh: float) -> Flags:
    """Only a meter with few readings near its highest can have a spike."""
    highest = most_by_meter(curves, survey.highest_kwh)
    suspect = highest > IMPLAUSIBLE * floor_kwh
    if curves.continues is not None:
        return suspect
    meter = curves.meter_of_row
    limit = (highest / IMPLAUSIBLE)[meter]
    rows = np.flatnonzero(suspect[meter] & (survey.highest_kwh > limit))
    near = np.bincount(meter[rows], np.count_nonzero(kwh[rows] > limit[rows, None], axis=1), len(highest))
    known = curves.sum_by_meter(survey.known)
    allowed = np.where(highest > EVEN_IF_RECURRING * floor_kwh, _most_faults(known), _above_level(known))
    return suspect & (near <= allowed)


def _spikes(kwh: Floats, cell: Integers, floor_kwh: float, slots_per_day: int) -> Flags:
    level = _percentile_kwh(kwh, cell, floor_kwh, slots_per_day)
    if not (kwh > IMPLAUSIBLE * level).any():
        return np.zeros(len(kwh), bool)
    level = max(level, _held_kwh(kwh, level, slots_per_day))
    spike = kwh > IMPLAUSIBLE * level
    excusable = spike & (kwh <= EVEN_IF_RECURRING * level)
    days = np.unique(cell[excusable] // slots_per_day)
    recurs = len(days) >= 3 or (len(days) == 2 and days[1] - days[0] == 7)
    return spike & ~excusable if recurs else spike


def _percentile_kwh(kwh: Floats, cell: Integers, floor_kwh: float, slots_per_day: int) -> float:
    """The 99th percentile of what is not zero. In a short history the faults themselves would be that percentile,
    so a top group that stands far above everything else is left out first."""
    used = kwh[kwh > 0]
    # One busy month among idle ones is ordinary; one busy quarter of an hour is not.
    count = int(np.count_nonzero(kwh >= 0)) if slots_per_day >= 24 else len(used)
    most_faults = min(int(_most_faults(count)), count // 3)
    looked_at = most_faults + int(_above_level(len(used))) + 1
    padded = np.append(used, np.zeros(looked_at))
    top = np.sort(np.partition(padded, len(used))[len(used) :])[::-1].clip(floor_kwh)
    jumps = top[:most_faults] / top[1 : most_faults + 1]
    left_out = np.flatnonzero(jumps > EVEN_IF_RECURRING).max(initial=-1) + 1
    times_of_day = np.unique(cell[kwh > top[left_out]] % slots_per_day)
    if left_out >= 5 and jumps[left_out - 1] < _EVEN_IF_DAILY and len(times_of_day) <= 2:
        left_out = 0  # a machine on a timer
    return float(top[left_out + min(int(_above_level(len(used) - left_out)), (count - left_out) // 2)])


def _held_kwh(kwh: Floats, percentile_kwh: float, slots_per_day: int) -> float:
    """The most that the meter has drawn for a while, which is a load that it has, such as a car's charger."""
    if len(kwh) < _SHORTEST_LOAD:
        return 0.0
    absurd = kwh > _EVEN_IF_LASTING * percentile_kwh
    start, stop = runs_of(absurd)
    lasting = stop - start >= _SHORTEST_LOAD
    habitual = lasting.sum() >= 3 or (stop - start > slots_per_day / 6)[lasting].any()
    # A pump or a kiln on an idle site is far above the percentile too. Unlike an error code, its readings vary.
    if habitual and len(np.unique(kwh[absurd])) > 2:
        absurd[:] = False
    windows = sliding_window_view(np.where(absurd | np.isnan(kwh), 0, kwh), _SHORTEST_LOAD)
    return float(reduce(np.minimum, windows.T).max())  # min(axis=1) is many times slower on such short rows


def published_spikes(curves: DayCurves) -> tuple[Integers, Floats]:
    """The cells outside median ± 3 MAD of their five-point window, and the means of those windows."""
    cells, means = [], [np.zeros(0)]
    for meter in np.flatnonzero(np.diff(curves.first_row) * curves.slots_per_day >= _WINDOW):
        own = cells_of(curves, meter)
        windows = sliding_window_view(curves.kwh.ravel()[own], _WINDOW)
        deviations = np.abs(windows - np.median(windows, axis=1, keepdims=True))
        outside = np.flatnonzero(deviations[:, _WINDOW // 2] > 3 * np.median(deviations, axis=1))
        cells.append(own.start + outside + _WINDOW // 2)
        means.append(windows[outside].mean(axis=1))
    return joined(cells), np.concatenate(means)

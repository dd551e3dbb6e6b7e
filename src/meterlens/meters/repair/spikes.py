"""Spikes: readings that stand out from their neighbours and are implausible for their meter."""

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
    return np.maximum(4, count // 20)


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
    level = _level_kwh(kwh, cell % slots_per_day, floor_kwh)
    if not (kwh > IMPLAUSIBLE * level).any():
        return np.zeros(len(kwh), bool)
    absurd = kwh > _EVEN_IF_LASTING * level
    start, stop = runs_of(absurd)
    if np.count_nonzero(stop - start >= _SHORTEST_LOAD) >= 3 and not (kwh > _EVEN_IF_DAILY * level).any():
        absurd[:] = False  # a pump or a kiln on an idle site
    # What the meter has held for a while is a load that it can draw, as is a car's charger.
    if len(kwh) >= _SHORTEST_LOAD:
        level = max(level, sliding_window_view(np.where(absurd | np.isnan(kwh), 0, kwh), _SHORTEST_LOAD).min(1).max())
    spike = kwh > IMPLAUSIBLE * level
    excusable = spike & (kwh <= EVEN_IF_RECURRING * level)
    days = np.unique(cell[excusable] // slots_per_day)
    recurs = len(days) >= 3 or (len(days) == 2 and days[1] - days[0] == 7)
    return spike & ~excusable if recurs else spike


def _level_kwh(kwh: Floats, slot: Integers, floor_kwh: float) -> float:
    """The 99th percentile of what is not zero. In a short history the faults themselves would be that percentile,
    so a top group that stands far above everything else is left out first."""
    used = kwh[kwh > 0]
    looked_at = min(len(used), int(_most_faults(len(used)) + _above_level(len(used))) + 1)
    top = np.append(np.sort(np.partition(used, len(used) - looked_at)[-looked_at:])[::-1], 0).clip(floor_kwh)
    most_faults = min(int(_most_faults(len(used))), len(used) // 2)
    jumps = top[:most_faults] / top[1 : most_faults + 1]
    left_out = np.flatnonzero(jumps > EVEN_IF_RECURRING).max(initial=-1) + 1
    if left_out >= 5 and jumps[left_out - 1] < _EVEN_IF_DAILY and len(np.unique(slot[kwh > top[left_out]])) <= 2:
        left_out = 0  # a machine on a timer
    remaining = len(used) - left_out
    return float(top[left_out + min(int(_above_level(remaining)), remaining // 2)])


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

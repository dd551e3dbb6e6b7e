"""Readings with every gap estimated, so that a gap never makes a bill look smaller."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meterlens.analyses.hours import DAY_MINUTES
from meterlens.analyses.tariffs.kernels import Floats, Ints, estimate_gaps, sum_by
from meterlens.meters.coverage import known_minutes
from meterlens.meters.curves import DayCurves, Quality
from meterlens.meters.system_load import LARGE_SHARE, PeakHour, SystemLoad

LEAST_SHARE_READ = 0.25


@dataclass(frozen=True)
class FullDays:
    """Every day from each meter's first to its last, with no NaN. A meter with too few readings has no rows.

    The second pass of a repeated hour is a further row of its day, at the end, and zero elsewhere.
    """

    interval_minutes: int
    first_day: Ints  # per meter
    day_count: Ints
    estimated_kwh: Floats
    meter: Ints  # per row
    day: Ints
    day_share: Floats  # how much of the day lies in the period read
    kwh: Floats  # rows × slots
    demand_kwh: Floats  # gaps hold copies of real days here, because means would flatten the peaks
    exported_kwh: Floats | None

    def load(self) -> SystemLoad:
        """Without the second pass of a repeated hour, and without meters that have no hours."""
        rows = self.day_count.sum() if self.interval_minutes <= 60 else 0
        return SystemLoad.of(self.day[:rows], self.kwh[:rows])

    def large_shares(self, peak: PeakHour) -> dict[int, float]:
        """The meters that make a large share of a peak."""
        rows = np.flatnonzero(self.day[: self.day_count.sum()] == peak.day)
        slots = self.kwh.shape[1] // 24
        share = self.kwh[rows, peak.hour * slots : (peak.hour + 1) * slots].sum(axis=1) / peak.kw
        large = share > LARGE_SHARE
        return dict(zip(self.meter[rows[large]].tolist(), share[large].tolist(), strict=True))


@dataclass(frozen=True)
class _Layout:
    """Where the rows of some day curves go among consecutive days."""

    first_day: Ints  # per meter
    first_row: Ints
    place: Ints  # per row of the curves; -1 for a meter that is left out

    def spread(self, values: NDArray, missing: float) -> NDArray:
        kept = self.place >= 0
        if kept.all() and len(values) == self.first_row[-1]:
            return values
        spread = np.full((self.first_row[-1], values.shape[1]), missing, values.dtype)
        spread[self.place[kept]] = values[kept]
        return spread


def full_days(curves: DayCurves, left_out: Collection[str] = (), needs_hours: bool = False) -> FullDays:
    """With `needs_hours`, the shape of a day that was read less often than hourly is estimated too."""
    shapeless = curves.coarse_days() & needs_hours
    layout = _layout(curves, left_out, shapeless)
    day_count = np.diff(layout.first_row)
    meter = np.repeat(np.arange(len(day_count)), day_count)
    day = np.arange(len(meter)) + (layout.first_day - layout.first_row[:-1])[meter]
    quality = layout.spread(curves.quality, Quality.MISSING)
    slots = curves.slots_per_day
    outside = _outside_period(quality, layout.first_row)
    unread = np.flatnonzero(quality >= Quality.FILLED.value)
    unused = np.concatenate([outside, unread[quality.take(unread) == Quality.NO_SUCH_TIME.value]])
    if curves.continues is not None and shapeless.any():
        totals = layout.spread(shapeless[:, None] & ~np.isnan(curves.kwh), False)
        reading = np.cumsum(~layout.spread(curves.continues, False))[totals.ravel()]
        kwh, demand_kwh = _shaped(layout.spread(curves.kwh, np.nan), totals, reading, layout.first_row, unused)
        unread = np.union1d(unread, np.flatnonzero(totals))
    else:
        kwh, demand_kwh = _estimated(layout.spread(curves.kwh, np.nan), layout.first_row, unused)
    estimated_kwh = sum_by(meter[unread // slots], kwh.take(unread), len(day_count))
    exported_kwh = None
    if curves.kwh_exported is not None:
        # Where imports were read and exports were not, there may have been no panels yet: no credit is made up.
        exported = layout.spread(curves.kwh_exported, np.nan)
        exported = np.where(np.isnan(exported) & (quality < Quality.MISSING.value), 0.0, exported)
        exported_kwh, _ = _estimated(exported, layout.first_row, unused)
    day_share = 1 - np.bincount(outside // slots, minlength=len(day)) / slots
    days = FullDays(
        curves.interval_minutes,
        layout.first_day,
        day_count,
        estimated_kwh,
        meter,
        day,
        day_share,
        kwh,
        demand_kwh,
        exported_kwh,
    )
    return _with_repeated_hours(days, curves, layout)


def _layout(curves: DayCurves, left_out: Collection[str], shapeless: NDArray[np.bool_]) -> _Layout:
    row_count = np.diff(curves.first_row)
    meter = curves.meter_of_row
    has_rows = row_count > 0
    first_day, day_count = np.zeros((2, len(row_count)), np.int64)
    first_day[has_rows] = curves.day[curves.first_row[:-1][has_rows]]
    day_count[has_rows] = curves.day[curves.first_row[1:][has_rows] - 1] - first_day[has_rows] + 1
    minutes_read = sum_by(meter, known_minutes(curves) * ~shapeless, len(row_count))
    day_count[minutes_read < LEAST_SHARE_READ * DAY_MINUTES * day_count] = 0
    day_count[[meter_id in left_out for meter_id in curves.meter_ids]] = 0
    first_row = np.concatenate([[0], day_count.cumsum()])
    place = np.where(day_count[meter] > 0, first_row[meter] + curves.day - first_day[meter], -1)
    return _Layout(first_day, first_row, place)


def _outside_period(quality: NDArray[np.uint8], first_row: Ints) -> Ints:
    """The flat positions of the intervals of a first day before its first reading, and of a last day after its last."""
    outside = np.zeros(quality.shape, bool)
    has_rows = np.diff(first_row) > 0
    for rows, order in ((first_row[:-1][has_rows], 1), (first_row[1:][has_rows] - 1, -1)):
        unread = np.logical_and.accumulate(quality[rows, ::order] == Quality.MISSING.value, axis=1)
        outside[rows, ::order] |= unread & ~unread[:, -1:]
    return np.flatnonzero(outside)


def _estimated(kwh: Floats, first_row: Ints, unused: Ints) -> tuple[Floats, Floats]:
    """The readings with gaps filled by means of like days, and by copies of them."""
    if not np.isnan(kwh).any():
        return kwh, kwh
    mean_kwh, copied_kwh = kwh.copy(), kwh.copy()
    estimate_gaps(np.ascontiguousarray(kwh), first_row, mean_kwh, copied_kwh)
    mean_kwh.flat[unused] = copied_kwh.flat[unused] = 0.0
    # What is left is a time of day that the meter never recorded.
    for meter in np.unique(np.searchsorted(first_row, np.flatnonzero(np.isnan(mean_kwh).any(axis=1)), "right") - 1):
        rows = slice(first_row[meter], first_row[meter + 1])
        left = np.isnan(mean_kwh[rows])
        mean_kwh[rows][left] = copied_kwh[rows][left] = np.nanmean(kwh[rows])
    return mean_kwh, copied_kwh


def _shaped(
    kwh: Floats, totals: NDArray[np.bool_], reading: Ints, first_row: Ints, unused: Ints
) -> tuple[Floats, Floats]:
    """As `_estimated`, but the slots of `totals` are estimated too, and scaled to add up to their `reading`."""
    estimates = _estimated(np.where(totals, np.nan, kwh), first_row, unused)
    read_kwh = sum_by(reading, kwh[totals])[reading]
    for estimate in estimates:
        like_kwh = sum_by(reading, estimate[totals])[reading]
        estimate[totals] = np.divide(estimate[totals] * read_kwh, like_kwh, out=kwh[totals], where=like_kwh > 0)
    return estimates


def _with_repeated_hours(days: FullDays, curves: DayCurves, layout: _Layout) -> FullDays:
    repeated = curves.repeated
    kept = layout.place[repeated.row] >= 0
    if not kept.any():
        return days
    row, slot = layout.place[repeated.row[kept]], repeated.slot[kept]
    rows, further_row = np.unique(row, return_inverse=True)

    def extended(first_pass: Floats, second_pass: Floats) -> Floats:
        further = np.zeros((len(rows), first_pass.shape[1]))
        further[further_row, slot] = np.where(np.isnan(second_pass[kept]), first_pass[row, slot], second_pass[kept])
        return np.concatenate([first_pass, further])

    kwh = extended(days.kwh, repeated.kwh)
    estimated = kwh[len(days.kwh) + further_row, slot] * (repeated.quality[kept] >= Quality.FILLED.value)
    return replace(
        days,
        estimated_kwh=days.estimated_kwh + sum_by(days.meter[row], estimated, len(days.day_count)),
        meter=np.concatenate([days.meter, days.meter[rows]]),
        day=np.concatenate([days.day, days.day[rows]]),
        day_share=np.concatenate([days.day_share, np.zeros(len(rows))]),
        kwh=kwh,
        demand_kwh=kwh if days.demand_kwh is days.kwh else extended(days.demand_kwh, repeated.kwh),
        exported_kwh=None if days.exported_kwh is None else extended(days.exported_kwh, repeated.kwh_exported),
    )

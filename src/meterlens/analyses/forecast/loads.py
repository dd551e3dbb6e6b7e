"""What to forecast, from what was read: one series, several, or meters added up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from meterlens.analyses.forecast.large_meters import LatestUse
from meterlens.analyses.forecast.power import names_series
from meterlens.analyses.forecast.series import (
    LoadSeries,
    empty_series,
    end_to_end,
    series_of_group,
    series_of_meter,
    unit_of,
)
from meterlens.analyses.segments.model import SegmentModel
from meterlens.files.rows import Inferred
from meterlens.meters.curves import DayCurves, MeterData
from meterlens.meters.summary import CleaningSummary
from meterlens.meters.totals import Totals, totals_of

_TOTAL = "total"
_LARGEST_OVERLAP = 1.5  # files that cover their period less often than this follow one another


@dataclass(frozen=True)
class Loads:
    series: Sequence[LoadSeries]
    unit: str  # empty when a load's file states none
    are_named: bool  # whether the outputs have a `series` column
    meters: int | None  # how many were added up; None for a load that was read as such
    model: SegmentModel | None
    cleaning: CleaningSummary
    latest_use: tuple[LatestUse, ...] = ()  # of the meters that were added up

    @property
    def source(self) -> str:
        return ", ".join(file.source for file in self.cleaning.inferred[:3])


@dataclass(frozen=True)
class Choice:
    """Which days count, and how meters are grouped."""

    first_day: int | None
    series_named: bool  # by --column
    model: SegmentModel | None
    placed_before: int | None  # in a backtest, meters get their segments from earlier days alone
    zeros_are_real: bool


@dataclass(frozen=True)
class _Part:
    cleaning: CleaningSummary
    series: tuple[LoadSeries, ...] = ()
    totals: Totals | None = None
    latest_use: tuple[LatestUse, ...] = ()

    def merge(self, other: "_Part") -> "_Part":
        totals = self.totals.merge(other.totals) if self.totals and other.totals else self.totals or other.totals
        return _Part(
            self.cleaning.merge(other.cleaning), self.series + other.series, totals, self.latest_use + other.latest_use
        )


def loads_of(data: MeterData, choice: Choice, command: str) -> Loads:
    """`data` must be unrepaired, because the usual repairs look at a meter's whole record, its future included."""
    unit = unit_of(data.inferred)

    def gathered(apart: bool) -> _Part:
        return data.batches.map(partial(_part_of, choice=choice, apart=apart, unit=unit)).reduce(
            _Part.merge, "Gathering the load"
        )

    named = not choice.model and (choice.series_named or all(map(names_series, data.inferred)))
    nameless = not choice.model and all(map(_is_nameless, data.inferred))
    apart = named or (nameless and len(data.inferred) == 1)
    part = gathered(apart)
    cleaning = part.cleaning.with_files(data)
    cleaning.require_hourly(command)
    meters = cleaning.meters
    is_one_load = not choice.model and (meters.height == 1 or (nameless and _follow_one_another(meters)))
    if not (apart or is_one_load):
        groups = _groups(part.totals, choice, unit)
        return Loads(groups, unit, bool(choice.model), meters.height, choice.model, cleaning, part.latest_use)

    series = (part if apart else gathered(apart=True)).series
    stated_unit = unit if any(file.unit_stated for file in data.inferred) else ""
    if not named:
        whole = end_to_end(series, stated_unit) if series else empty_series(_TOTAL)
        return Loads([whole], stated_unit, False, None, None, cleaning)
    by_name = {one.name: one for one in series}
    return Loads(
        [by_name.get(name) or empty_series(name) for name in meters["meter_id"]],
        stated_unit,
        True,
        None,
        None,
        cleaning,
    )


def _is_nameless(file: Inferred) -> bool:
    return file.layout in ("long", "row-per-day") and "meter_id" not in file.columns


def _follow_one_another(files: pl.DataFrame) -> bool:
    """Files without ids are read as a meter each, but a file for each year or month is one load."""
    first, last = pl.col("first_day").cast(pl.Int64), pl.col("last_day").cast(pl.Int64) + 1
    return bool(files.select((last - first).sum() < _LARGEST_OVERLAP * (last.max() - first.min())).item())


def _part_of(curves: DayCurves, choice: Choice, apart: bool, unit: str) -> _Part:
    cleaning = CleaningSummary.of(curves)
    if choice.first_day is not None:
        curves = curves.of_rows(curves.day >= choice.first_day)
    if not curves.has_hours or not len(curves.day):
        return _Part(cleaning)
    if apart:
        singles = (curves.of_meters(meter, meter + 1) for meter in range(len(curves.meter_ids)))
        return _Part(
            cleaning, tuple(series_of_meter(one, unit, choice.zeros_are_real) for one in singles if len(one.day))
        )
    group, groups = np.zeros(len(curves.meter_ids), np.int64), 1
    if choice.model:
        earlier = curves if choice.placed_before is None else curves.of_rows(curves.day < choice.placed_before)
        group, groups = choice.model.segments_of(earlier), max(choice.model.numbers) + 1
    return _Part(cleaning, (), totals_of(curves, group, groups, choice.zeros_are_real), (LatestUse.of(curves, group),))


def _groups(totals: Totals | None, choice: Choice, unit: str) -> list[LoadSeries]:
    if totals is None:
        return [empty_series(_TOTAL)]
    names: dict[int | None, str] = {None: _TOTAL}
    if choice.model:
        names = {number: choice.model.label(number) for number in (*choice.model.numbers, 0)}
    groups = [series_of_group(totals, segment, name, unit, choice.zeros_are_real) for segment, name in names.items()]
    return [group for group in groups if group.segment != 0 or (group.as_read > 0).any()]

"""readings.parquet: a row per reading, each at its own interval, by meter id and time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.analyses.clean.store import CurveStore
from meterlens.files.batches import BatchedTable, LocalBatches
from meterlens.meters.clock import DAY_S
from meterlens.meters.curves import DayCurves, Quality

READINGS_SCHEMA = pl.Schema(
    {
        "meter_id": pl.String(),
        "timestamp": pl.Datetime("us"),
        "kwh": pl.Float64(),
        "kwh_exported": pl.Float64(),
        "quality": pl.String(),
    }
)
_READINGS_PER_FRAME = 500_000
_QUALITY_NAMES = pl.Series([quality.name.lower() for quality in Quality])


def readings_table(store: CurveStore, meters: pl.DataFrame) -> BatchedTable:
    """`meters` is the cleaning summary's table, which is sorted by id."""
    # Export-only meters have rows but no readings, so the size goes by the days as well.
    slots = (pl.col("last_day") - pl.col("first_day")).dt.total_days().fill_null(0) * 1440 // pl.col("interval_minutes")
    size = pl.when(pl.col("readings") > 0).then("readings").otherwise(slots)
    ranges = meters.group_by(size.cum_sum() // _READINGS_PER_FRAME, maintain_order=True).agg(
        first=pl.col("meter_id").first(), last=pl.col("meter_id").last()
    )
    parts = [partial(_frames, store, first, last) for first, last in ranges.select("first", "last").iter_rows()]
    return BatchedTable(LocalBatches(parts), READINGS_SCHEMA)


def _frames(store: CurveStore, first_id: str, last_id: str) -> list[pl.DataFrame]:
    slices: list[tuple[str, pl.DataFrame]] = []
    parts = store.between(first_id, last_id)
    for curves in parts:
        frame, bounds = _frame(curves)
        if len(parts) == 1:
            return [frame]
        slices += [(meter_id, frame[bounds[at] : bounds[at + 1]]) for at, meter_id in enumerate(curves.meter_ids)]
    return [pl.concat([frame for _, frame in sorted(slices, key=lambda entry: entry[0])], rechunk=True)]


@dataclass(frozen=True)
class _Rows:
    cell: NDArray[np.int64]  # in the flattened grid, ascending
    kwh: NDArray[np.float64]
    kwh_exported: NDArray[np.float64]
    quality: NDArray[np.uint8]


def _frame(curves: DayCurves) -> tuple[pl.DataFrame, list[int]]:
    """Also gives where each meter's rows begin."""
    rows, slots = _with_second_passes(_first_pass(curves), curves), curves.slots_per_day
    start_s = curves.day.astype(np.int64)[:, None] * DAY_S + np.arange(slots) * curves.interval_minutes * 60
    bounds = np.searchsorted(rows.cell, curves.first_row * slots)
    meter = np.repeat(np.arange(len(curves.meter_ids), dtype=np.uint32), np.diff(bounds))
    columns = [
        pl.Series(curves.meter_ids, dtype=pl.String).gather(meter),
        pl.Series(start_s.ravel()[rows.cell] * 10**6).cast(pl.Datetime("us")),
        pl.Series(rows.kwh, nan_to_null=True),
        pl.Series(rows.kwh_exported, nan_to_null=True),
        _QUALITY_NAMES.gather(rows.quality.astype(np.uint32)),
    ]
    return pl.DataFrame(dict(zip(READINGS_SCHEMA, columns, strict=True))), bounds.tolist()


def _first_pass(curves: DayCurves) -> _Rows:
    kwh, quality = curves.kwh.ravel(), curves.quality.ravel()
    exported = None if curves.kwh_exported is None else curves.kwh_exported.ravel()
    present = ~np.isnan(kwh)
    if exported is not None:
        present |= exported > 0
    if curves.blank_ends is not None:  # so that the table spans the same period as the file
        present |= curves.blank_ends.ravel() & (quality == np.uint8(Quality.MISSING))
    cell = np.flatnonzero(present)
    rows = _Rows(cell, kwh[cell], np.zeros(len(cell)) if exported is None else exported[cell], quality[cell])
    if curves.continues is None or not len(cell):
        return rows
    first = np.flatnonzero(~curves.continues.ravel()[cell] | (np.diff(cell, prepend=-2) > 1))
    sums = (np.add.reduceat(column, first).round(9) for column in (rows.kwh, rows.kwh_exported))
    return _Rows(cell[first], next(sums), next(sums), np.maximum.reduceat(rows.quality, first))


def _with_second_passes(rows: _Rows, curves: DayCurves) -> _Rows:
    again = curves.repeated.take(~np.isnan(curves.repeated.kwh) | (curves.repeated.kwh_exported > 0))
    if not len(again.row):
        return rows
    cell = again.row * curves.slots_per_day + again.slot
    continues = np.zeros(len(cell), bool) if curves.continues is None else curves.continues.ravel()[cell]
    first = np.flatnonzero(~continues | (np.diff(cell, prepend=-2) > 1))
    places = np.searchsorted(rows.cell, cell[first], "right")

    def merged(column: NDArray[Any], added: NDArray[Any], combine: np.ufunc = np.add) -> NDArray[Any]:
        return np.insert(column, places, combine.reduceat(added, first))

    return _Rows(
        merged(rows.cell, cell, np.minimum),
        merged(rows.kwh, again.kwh),
        merged(rows.kwh_exported, again.kwh_exported),
        merged(rows.quality, again.quality, np.maximum),
    )

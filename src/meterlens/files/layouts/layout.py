"""A file's layout, and applying it to a chunk. A layout pickles, so the chunks may be read anywhere."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.files import limits
from meterlens.files.grouping import Grouped, grouped
from meterlens.files.layouts.labels import Label, is_estimated, labelled
from meterlens.files.layouts.slots import Slots
from meterlens.files.raw.cells import Cells, Coded, Wanted, number_keys
from meterlens.files.raw.table import Chunk, Heading, cells_of
from meterlens.files.raw.trouble import (
    Fault,
    Rows,
    Trouble,
    any_fault,
    cell_fault,
    furniture,
    number_fault,
    trouble_in,
    width_faults,
)
from meterlens.files.stamps.clock import Clock, RowStamps, interval_starts, local_stamps, may_change_clocks, row_stamps
from meterlens.files.stamps.marks import Span, span_of
from meterlens.files.values.dates import DAY_S, NO_OFFSET, Stamps, is_known
from meterlens.files.values.ids import as_ids, as_text
from meterlens.files.values.measures import Measure
from meterlens.files.values.numbers import Mark, without_missing_codes
from meterlens.problems import InputError

ClockKind = Literal["unknown", "known", "fixed"]


@dataclass(frozen=True)
class Layout:
    kind: Literal["long", "row-per-day", "column-per-meter"]
    heading: Heading
    clock: Clock
    values: tuple[int, ...]  # the columns of readings
    measures: tuple[Measure, ...]  # one for each of them; in a row per day, one for all
    meter: int | None  # the column of ids
    meter_names: tuple[str, ...]  # without one: the file's meter, or each column's
    slots: Slots | None = None
    labels: tuple[Label, ...] = ()  # columns that say what a row measures
    quality: int | None = None
    multiplier: int | None = None
    mark: Mark = "."
    zone: str | None = None
    has_times: bool = True  # False where the stamps are only dates
    ignored: tuple[str, ...] = ()  # columns of numbers that are not counted
    unexplained: tuple[str, ...] = ()  # columns that may tell apart rows with one meter and stamp

    @property
    def wanted(self) -> Wanted:
        texts = (*self.clock.columns, self.meter, self.quality, *(label.column for label in self.labels))
        numbers = self.values if self.multiplier is None else (*self.values, self.multiplier)
        return Wanted(tuple(dict.fromkeys(c for c in texts if c is not None)), numbers, (self.mark,) * len(numbers))


@dataclass(frozen=True)
class Part:
    """The readings of one chunk, in the file's own units.

    Its rows have stamp_s and value_0, value_1, …; and, where they apply, series, estimated and offset_minutes.
    """

    rows: Grouped
    series: tuple[tuple[Measure, ...], ...]  # for each number in the series column, what each value measures
    clock: ClockKind
    span: Span
    trouble: Trouble


def read_part(chunk: Chunk, layout: Layout) -> Part:
    cells = cells_of(chunk, layout.heading, layout.wanted)
    stamped = row_stamps(cells, layout.clock, layout.heading)
    meters = _meters(cells, layout)
    values = cells.numbers[: len(layout.values)]
    if layout.kind == "column-per-meter":
        # One bad cell must not cost every other meter its reading.
        unreadable, values = _number_fault(cells, layout), np.where(np.isinf(values), np.nan, values)
        fatal = [*width_faults(cells, layout.heading), stamped.fault]
        faults = [*fatal, unreadable]
    else:
        fatal = faults = _faults(cells, layout, stamped, meters)
    is_skipped = any_fault(fatal, len(cells.lines))
    trouble = trouble_in(cells, faults, furniture(cells, layout.heading, is_skipped))
    kept = np.flatnonzero(~is_skipped) if is_skipped.any() else slice(None)
    values = without_missing_codes(values)[:, kept]
    if layout.multiplier is not None:
        values = values * np.nan_to_num(cells.numbers[-1, kept], nan=1.0)
    series_codes, series = _series(cells, layout, kept)
    extras = {} if series_codes is None else {"series": series_codes}
    if layout.quality is not None:
        flags = cells.texts[layout.quality]
        estimated = is_estimated(flags.values, layout.heading.names[layout.quality])
        extras |= {"estimated": estimated[flags.codes[kept]]} if estimated.any() else {}
    shape = {"long": _long, "row-per-day": _row_per_day, "column-per-meter": _column_per_meter}[layout.kind]
    rows = shape(
        layout, Coded(meters.codes[kept], meters.values), replace(stamped, codes=stamped.codes[kept]), values, extras
    )
    return Part(rows, series, _clock_kind(stamped.stamps, layout.zone), span_of(stamped.stamps), trouble)


def _meters(cells: Cells, layout: Layout) -> Coded:
    if layout.meter is None:
        return Coded(np.zeros(len(cells.lines), np.int32), pl.Series(layout.meter_names))
    ids = cells.texts[layout.meter]
    return Coded(ids.codes, as_ids(ids.values, layout.heading.source, layout.heading.names[layout.meter]))


def _number_fault(cells: Cells, layout: Layout) -> Fault:
    return number_fault(cells.numbers, [layout.heading.names[column] for column in layout.wanted.numbers])


def _faults(cells: Cells, layout: Layout, stamped: RowStamps, meters: Coded) -> list[Fault]:
    may_be_short = None
    if layout.slots is not None and cells.widths is not None:
        # The spring day has an hour less, and only the autumn day fills the columns that are kept for it.
        changing = may_change_clocks(stamped.stamps.seconds // DAY_S)[stamped.codes]
        usual_width = layout.values[layout.slots.per_day - 1] + 1
        may_be_short = cells.widths >= usual_width - changing * (layout.slots.per_day // 24)
    faults = [*width_faults(cells, layout.heading, may_be_short), stamped.fault, _number_fault(cells, layout)]
    if layout.meter is not None and meters.values.has_nulls():
        faults.append(
            cell_fault(meters, meters.values.is_null().to_numpy(), layout.heading.names[layout.meter], "an id")
        )
    return faults


def _series(
    cells: Cells, layout: Layout, kept: NDArray[np.int64] | slice
) -> tuple[NDArray[np.int32] | None, tuple[tuple[Measure, ...], ...]]:
    """Number the distinct combinations of labels."""
    if layout.kind == "column-per-meter":
        return None, tuple((measure,) for measure in dict.fromkeys(layout.measures))
    if not layout.labels:
        return None, (layout.measures,)
    columns = [cells.texts[label.column] for label in layout.labels]
    codes = np.zeros(len(cells.lines), np.int32)[kept]
    for column in columns:
        codes, first_rows = number_keys(codes.astype(np.int64) << 32 | column.codes[kept])
    if len(first_rows) > limits.MOST_CHANNELS:
        name = layout.heading.names[max(layout.labels, key=lambda label: len(cells.texts[label.column].values)).column]
        raise InputError(
            f"{layout.heading.source}: column {name!r} names more than {limits.MOST_CHANNELS:,} channels, the limit. "
            f"If it holds something else, give --column ignore={name}."
        )
    texts = [as_text(column.values).fill_null("").gather(column.codes[kept][first_rows]) for column in columns]
    series = [
        tuple(labelled(measure, layout.labels, row) for measure in layout.measures) for row in zip(*texts, strict=True)
    ]
    return codes, tuple(series)


def _clock_kind(stamps: Stamps, zone: str | None) -> ClockKind:
    offsets = stamps.offset_minutes[is_known(stamps.seconds)]
    if not len(offsets) or (offsets == NO_OFFSET).any():
        return "unknown"
    return "known" if zone or offsets.any() else "fixed"


def _stamp_columns(stamps: Stamps, codes: NDArray[np.int32], zone: str | None) -> dict[str, NDArray[np.integer]]:
    local = local_stamps(stamps, zone)
    columns = {"stamp_s": local.seconds.take(codes, axis=0).ravel()}
    if _clock_kind(stamps, zone) == "known":
        columns["offset_minutes"] = local.offset_minutes.take(codes, axis=0).ravel()
    return columns


Extras = dict[str, NDArray[np.generic]]


def _long(layout: Layout, meters: Coded, stamped: RowStamps, values: NDArray[np.float64], extras: Extras) -> Grouped:
    columns = _stamp_columns(stamped.stamps, stamped.codes, layout.zone)
    frame = pl.DataFrame({**columns, **{f"value_{place}": row for place, row in enumerate(values)}, **extras})
    return grouped(meters.values, meters.codes, frame)


def _column_per_meter(
    layout: Layout, meters: Coded, stamped: RowStamps, values: NDArray[np.float64], extras: Extras
) -> Grouped:
    count, rows = values.shape
    shared = _stamp_columns(stamped.stamps, stamped.codes, layout.zone) | extras
    columns = {name: np.tile(column, count) for name, column in shared.items()} | {"value_0": values.ravel()}
    numbers = {measure: number for number, measure in enumerate(dict.fromkeys(layout.measures))}
    if len(numbers) > 1:
        columns["series"] = np.repeat(np.array([numbers[measure] for measure in layout.measures], np.int32), rows)
    return grouped(meters.values, np.repeat(np.arange(count, dtype=np.int32), rows), pl.DataFrame(columns))


def _row_per_day(
    layout: Layout, meters: Coded, stamped: RowStamps, values: NDArray[np.float64], extras: Extras
) -> Grouped:
    assert layout.slots is not None
    by_meter = grouped(meters.values, meters.codes, pl.DataFrame({"row": np.arange(len(meters.codes))}))
    order = by_meter.rows["row"].to_numpy()
    days = (stamped.stamps.seconds // DAY_S)[stamped.codes[order]]
    values = values.T.take(order, axis=0)
    stamps_s, exists = _slot_stamps(days, values, layout.slots)
    columns = {"stamp_s": stamps_s.ravel(), "value_0": values.ravel()}
    if layout.clock.is_utc and layout.zone:
        codes, first = number_keys(columns["stamp_s"])
        columns |= _stamp_columns(Stamps(columns["stamp_s"][first], np.zeros(len(first), np.int16)), codes, layout.zone)
    columns |= {name: np.repeat(column[order], values.shape[1]) for name, column in extras.items()}
    frame, counts = pl.DataFrame(columns), by_meter.counts * values.shape[1]
    if exists is not None and len(counts):
        frame = frame.filter(exists.ravel())
        counts = np.add.reduceat(exists.sum(axis=1), np.cumsum(by_meter.counts) - by_meter.counts)
    return Grouped(by_meter.ids, counts, frame)


def _slot_stamps(
    days: NDArray[np.int64], values: NDArray[np.float64], slots: Slots
) -> tuple[NDArray[np.int64], Rows | None]:
    """Each cell's stamp, and which cells stand for an interval at all (None: every one)."""
    if slots.numbering is None:
        return days[:, None] * DAY_S + np.array(slots.times_s), None
    per_day, per_hour = slots.per_day, slots.numbering.per_hour
    is_long = np.nan_to_num(values[:, per_day:]).any(axis=1)
    is_short = may_change_clocks(days)
    is_short[is_short] = np.isnan(values[is_short, per_day - per_hour : per_day]).all(axis=1) & ~np.isnan(
        values[is_short, : per_day - per_hour]
    ).any(axis=1)
    numbers = np.array(slots.numbers)
    starts = interval_starts(days[:, None], numbers, is_long[:, None], is_short[:, None], slots.numbering)
    if len(numbers) == per_day and not is_short.any():
        return starts, None
    return starts, np.arange(len(numbers)) < (per_day + per_hour * is_long - per_hour * is_short)[:, None]

"""Working out the layout of one table of readings."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from meterlens.files.choices import Choices
from meterlens.files.layouts.labels import find_labels, find_quality
from meterlens.files.layouts.layout import Layout
from meterlens.files.layouts.meter_columns import meter_columns
from meterlens.files.layouts.meter_ids import meter_column, unnamed_ids
from meterlens.files.layouts.multipliers import find_multipliers
from meterlens.files.layouts.slots import Slots, find_slots
from meterlens.files.layouts.titles import read_titles
from meterlens.files.layouts.value_columns import ValueColumns, channel_columns
from meterlens.files.raw.conventions import decimal_mark
from meterlens.files.raw.table import RawTable
from meterlens.files.stamps.columns import FoundClock, find_clock
from meterlens.files.stamps.counting import completed
from meterlens.files.values.dates import DateOrder
from meterlens.files.values.ids import as_text
from meterlens.files.values.measures import Measure, measure_of, unit_in
from meterlens.files.values.numbers import holds_numbers, written_unit
from meterlens.files.vocabulary import rank_of, says, shown
from meterlens.problems import InputError

_MOST_COLUMNS_WATCHED = 12


def infer_layout(table: RawTable, choices: Choices) -> Layout:
    """Everything but what needs the order of day and month, which may come from other files: see `with_date_order`."""
    names = table.names
    given = [column for role in ("kwh", "kwh_exported", "load") for column in choices.named(role, names)]
    free = _without(range(len(names)), choices.named("ignore", names))
    meter = meter_column(table, _without(free, given), choices)
    no_clock = [*given, *choices.named("channel", names)]
    found, slots = _clock_and_slots(table, _without(free, [meter]), no_clock, meter is not None, choices)
    free = _without(free, [meter, *found.related, *(slots.columns if slots else ())])
    if meter is None and not table.has_header:
        meter = unnamed_ids(table, free, choices)
    multipliers = find_multipliers(table, _without(free, [*given, meter]), meter, choices)
    revision = _revision_column(table, _without([*free, *found.related], [*given, *found.clock.columns]), choices)
    free = _without(free, [meter, *multipliers.columns, revision])
    numeric = [column for column in free if column in given or _may_hold_readings(table, column, choices)]
    quality = find_quality(table, _without(free, numeric), choices)
    labels = find_labels(table, _without(free, [quality, *numeric]), choices)
    others = _without(free, [quality, *numeric, *(label.column for label in labels)])
    values = _values(table, slots, numeric, others, meter, choices)
    unused = _without(numeric, values.measures)
    doubtful = [*others, *(label.column for label in labels if label.trust != "given"), *unused]
    # Beside the hour there may be a column that numbers its quarters.
    doubtful += [c for c in _without(found.related, found.clock.columns) if rank_of(names[c], "period") is not None]
    doubtful = [column for column in doubtful if measure_of(names[column]).flow != "not_energy"]
    columns = slots.columns if slots else tuple(values.measures)
    layout = Layout(
        kind="row-per-day" if slots else "column-per-meter" if values.meter_names else "long",
        heading=table.heading,
        clock=found.clock,
        values=columns,
        measures=tuple(values.measures.values()),
        meter=meter,
        meter_names=values.meter_names or (table.stem,),
        slots=slots,
        labels=labels,
        end=found.end,
        revision=revision,
        quality=quality,
        multipliers=multipliers,
        mark=decimal_mark(table, columns, choices.mark),
        zone=choices.zone,
        has_times=found.has_times or slots is not None,
        ignored=tuple(names[column] for column in unused if names[column] and not slots and len(table.sampled(column))),
        unexplained=tuple(names[column] for column in doubtful),
        usual_cells=_usual_cells(table, doubtful),
    )
    return _with_titles(_with_written_unit(layout, table), table, choices)


def with_date_order(layout: Layout, table: RawTable, order: DateOrder | None, choices: Choices) -> Layout:
    clock = replace(layout.clock, date_order=order) if layout.slots else completed(layout.clock, table, order, choices)
    return replace(layout, clock=clock)


def _without(columns: Sequence[int], taken: Sequence[int | None] | dict[int, Measure]) -> list[int]:
    gone = set(taken)
    return [column for column in columns if column not in gone]


def _usual_cells(table: RawTable, doubtful: Sequence[int]) -> tuple[tuple[int, str], ...]:
    """The first cell of each column that could name series: not a row's number, a measurement or an export's date."""
    could_name = [
        column
        for column in doubtful[:_MOST_COLUMNS_WATCHED]
        if len(cells := table.sampled(column)) > 0 and 2 * cells.n_unique() <= table.sample.height
        if not (unit_in(table.names[column]) or says(table.names[column], "clerical"))
        if rank_of(table.names[column], "unit") is None
        if not cells.cast(pl.String).str.contains(r"^-?\d+[.,]\d*[1-9]0*$").any()
    ]
    return tuple((column, as_text(table.sampled(column).head(1))[0] or "") for column in could_name)


def _revision_column(table: RawTable, among: Sequence[int], choices: Choices) -> int | None:
    named = choices.named("revision", table.names)
    return next(iter(named or [c for c in among if rank_of(table.names[c], "revision") is not None]), None)


def _clock(table: RawTable, among: Sequence[int], choices: Choices) -> FoundClock:
    found = find_clock(table, among, choices)
    if found is not None:
        return found
    choices.require_named("timestamp", table.names, table.source)
    named = next(
        (c for c in among for role in ("timestamp", "date", "time") if rank_of(table.names[c], role) is not None), None
    )
    if named is not None and len(cells := table.sampled(named)):
        raise InputError(
            f"{table.source}: column {table.names[named]!r} holds {str(cells[0])[:40]!r}, which is not a date that can "
            "be read. Write it as 2025-01-31 00:15, or name another column with --column timestamp=NAME."
        )
    raise InputError(
        f"{table.source}: no column holds the date and time (found: {shown(table.names)}). Readings need a timestamp "
        "and kwh. Name it with --column timestamp=NAME."
    )


def _clock_and_slots(
    table: RawTable, free: Sequence[int], given_values: Sequence[int], has_ids: bool, choices: Choices
) -> tuple[FoundClock, Slots | None]:
    among = _without(free, given_values)
    found = _clock(table, among, choices)
    slots = find_slots(table, _without(free, found.related), choices)
    # Beside stamps that have times, and without ids, columns such as P1 … P24 are meters.
    if slots is None or (found.has_times and not has_ids and not slots.times_s):
        if not (table.has_header or found.has_times):
            raise InputError(
                f"{table.source}: it has no header, no times of day, and not 24, 48 or 96 values to a row. "
                "Add a header that names its columns."
            )
        return found, None
    by_day = find_clock(table, _without(among, slots.columns), choices, dates_only=True) if found.has_times else found
    if by_day is None:
        raise InputError(
            f"{table.source}: its columns are the times of a day, but no column holds plain dates. "
            "Give each row its date, without a time."
        )
    return by_day, slots


def _may_hold_readings(table: RawTable, column: int, choices: Choices) -> bool:
    name = table.names[column]
    roles = ("quality", "channel", "unit", "vague_channel")
    if any(rank_of(name, role) is not None or column in choices.named(role, table.names) for role in roles):
        # "Units" is the energy itself in some countries.
        return (
            rank_of(name, "unit") is not None
            and len(table.sampled(column)) > 0
            and holds_numbers(table.sampled(column))
        )
    if holds_numbers(table.sampled(column)) or rank_of(name, "kwh") is not None:
        return True
    return (measure_of(name).is_energy or measure_of(name).is_value) and bool(written_unit(table.sampled(column)))


def _values(
    table: RawTable, slots: Slots | None, numeric: list[int], others: list[int], meter: int | None, choices: Choices
) -> ValueColumns:
    if slots is not None:
        measure = measure_of(slots.wording)
        # The letter of W1 … W96 or Q1 … Q96 is neither a unit nor a channel.
        return ValueColumns({slots.columns[0]: measure if len(slots.wording) > 1 else Measure("", "unsaid")})
    by_meter = meter_columns(table, numeric, others, choices) if meter is None else None
    return by_meter or channel_columns(table, numeric, choices)


def _with_written_unit(layout: Layout, table: RawTable) -> Layout:
    """A unit in the cells outweighs the header's. Numbers in any other unit are then unreadable."""
    units = [written_unit(table.sampled(column)) for column in layout.values[:_MOST_COLUMNS_WATCHED]]
    if not (unit := next(filter(None, units), "")):
        return layout
    has_none = {place for place, own in enumerate(units) if not own and len(table.sampled(layout.values[place]))}
    measures = [m if place in has_none else replace(m, unit=unit_in(unit)) for place, m in enumerate(layout.measures)]
    return replace(layout, measures=tuple(measures), written_unit=unit)


def _with_titles(layout: Layout, table: RawTable, choices: Choices) -> Layout:
    if not table.titles:
        return layout
    titles = read_titles(table)
    lacks_unit = choices.unit is None and any(measure.unit is None for measure in layout.measures)
    has_unit_column = any(rank_of(label.name, "unit") is not None for label in layout.labels)
    unit = titles.unit(table.source) if lacks_unit and not has_unit_column else None
    factor = 1.0 if layout.multipliers.columns else titles.multiplier
    titled_meter = titles.meter_id if layout.meter is None and layout.kind != "column-per-meter" else None
    measures = [
        replace(
            m,
            flow="export" if titles.says_export and m.flow == "unsaid" else m.flow,
            tariff=m.tariff or (titles.register if titled_meter and not layout.labels else ""),
            unit=m.unit or unit,
            multiplier=m.multiplier if m.multiplier != 1 else factor,
        )
        for m in layout.measures
    ]
    marks = layout.clock.marks or ("end" if titles.says_end else None)
    clock = replace(layout.clock, marks=marks, is_utc=layout.clock.is_utc or titles.is_utc)
    return replace(layout, measures=tuple(measures), clock=clock, titled_meter=titled_meter)

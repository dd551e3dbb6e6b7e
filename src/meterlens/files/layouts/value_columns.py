"""Which columns of numbers hold the readings of a long table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meterlens.files.choices import METERS_IN_HEADER, Choices, distinct_names
from meterlens.files.raw.table import RawTable
from meterlens.files.values.measures import Measure, counted, is_outgoing, measure_of
from meterlens.files.values.numbers import is_missing, mark_clues, parse_numbers, shown_mark
from meterlens.files.vocabulary import key_of, says, shown
from meterlens.problems import InputError

_MOST_COLUMNS_COMPARED = 30


@dataclass(frozen=True)
class ValueColumns:
    measures: dict[int, Measure]
    meter_names: tuple[str, ...] = ()  # where each column is a meter


def channel_columns(table: RawTable, numeric: Sequence[int], choices: Choices) -> ValueColumns:
    names = table.names
    measures = {column: measure_of(names[column]) for column in numeric}
    exports = {c: _given(names[c], "export") for c in choices.named("kwh_exported", names)}
    imports = {c: _given(names[c], "import") for c in choices.named("kwh", names) or choices.named("load", names)}
    if len(imports) > 1:
        imports = {column: replace(measure, tariff=names[column]) for column, measure in imports.items()}
    free = {c: measure for c, measure in measures.items() if c not in imports and c not in exports}
    energy = {column: measure for column, measure in free.items() if measure.is_energy}
    incoming = {column: measure for column, measure in energy.items() if not is_outgoing(measure)}
    vague = {
        c: measure for c, measure in free.items() if measure.flow == "unsaid" and (measure.is_value or measure.tariff)
    }
    if not imports and incoming and all(m.is_cumulative or (m.is_power and m.tariff) for m in incoming.values()):
        values = [column for column, measure in vague.items() if measure.is_value and column not in incoming]
        if values:
            raise _several(table, [*values, *incoming], "kwh")
    imports = imports or _one_series(table, incoming or vague, "kwh")
    # A net flow shows its exports as negative readings, to which the generation must not be added.
    is_net = any(m.flow == "net" or (m.flow == "unsaid" and says(m.label, "from_grid")) for m in imports.values())
    outgoing = {c: m for c, m in energy.items() if m.flow == "export" or (m.flow == "generation" and not is_net)}
    exports = exports or _one_series(table, outgoing, "kwh_exported")
    if not imports and not table.has_header and len(free) == 1:
        imports = free
    if not imports and (not exports or any(measure.flow == "unsaid" for measure in free.values())):
        choices.require_named("kwh", names, table.source)
        example = next((names[column] for column in reversed(free) if free[column].flow == "unsaid"), "NAME")
        raise InputError(
            f"{table.source}: no column holds the energy (found: {shown(names)}). Readings need a timestamp and kwh. "
            f"Name it with --column {_option('kwh', example)}."
        )
    return ValueColumns(imports | exports)


def _sampled_numbers(table: RawTable, column: int) -> NDArray[np.float64]:
    texts = table.sample.to_series(column).cast(str)
    return parse_numbers(texts, shown_mark(mark_clues(texts.drop_nulls())) or ".")


def is_sum(table: RawTable, total: int, parts: Sequence[int]) -> bool:
    """Whether the first rows of a column are the sums of some others."""
    whole = _sampled_numbers(table, total)
    summed = sum(np.nan_to_num(_sampled_numbers(table, part), posinf=0) for part in parts)
    agrees = np.isclose(whole, summed, rtol=0.02, atol=0.01)[np.isfinite(whole)]
    return bool(parts) and agrees.sum() >= 0.9 * len(agrees)


def _is_running_total(table: RawTable, register: int, steps: int) -> bool:
    """Whether the first rows of a column rise by the values of another."""
    if register == steps or len(table.names) > _MOST_COLUMNS_COMPARED:
        return False
    rises, values = np.diff(_sampled_numbers(table, register)), _sampled_numbers(table, steps)
    agreeing = (np.isclose(rises, some, rtol=0.02, atol=0.0015) & (rises > 0) for some in (values[1:], values[:-1]))
    return any(agrees.sum() >= max(6, 0.9 * np.count_nonzero(rises)) for agrees in agreeing)


def _given(name: str, flow: str) -> Measure:
    measure = replace(measure_of(name), tariff="", is_total=False, is_energy=True)
    return replace(measure, flow="export") if flow == "export" else replace(measure, flow="unsaid")


def _one_series(table: RawTable, measures: dict[int, Measure], role: str) -> dict[int, Measure]:
    """The columns of one direction: a single one, or the rates that add up to it."""
    own_name = [column for column in measures if key_of(table.names[column]) == key_of(role)]
    if len(own_name) == 1 and not any(measure.tariff for measure in measures.values()):
        return {own_name[0]: measures[own_name[0]]}
    filled = {column: measure for column, measure in measures.items() if _has_values(table, column) or measure.tariff}
    kept = counted(list((filled or measures).values()))
    measures = {column: measure for column, measure in measures.items() if measure in kept}
    measures = {c: m for c, m in measures.items() if not any(_is_running_total(table, c, other) for other in measures)}
    rated = [column for column, measure in measures.items() if measure.tariff]
    unrated = [column for column in measures if column not in rated]
    if len(unrated) == 1 and len(rated) > 1 and is_sum(table, unrated[0], rated):
        return {unrated[0]: measures[unrated[0]]}
    from_grid = [c for c in unrated if says(table.names[c], "from_grid") and not measures[c].unknown]
    if len(from_grid) == 1 and not rated:
        return {from_grid[0]: measures[from_grid[0]]}
    is_beside_main = all(re.search(r"controlled|cl|[eb]\d", measures[column].tariff) for column in rated)
    if len({measure.tariff for measure in measures.values()}) < len(measures) or (unrated and not is_beside_main):
        raise _several(table, list(measures), role)
    return measures


def _has_values(table: RawTable, column: int) -> bool:
    return not is_missing(table.sampled(column).cast(str)).all()


def _several(table: RawTable, columns: Sequence[int], role: str) -> InputError:
    distinct = distinct_names(table.names)
    names = [distinct[column] for column in columns]
    return InputError(
        f"{table.source}: several columns could hold the energy ({shown(names)}). Name the right one, as in "
        f"--column {_option(role, names[0])}, or repeat that option for columns that add up. "
        f"If each column is a meter, give --column meter_id={METERS_IN_HEADER}."
    )


def _option(role: str, name: str) -> str:
    return f"{role}={name}" if re.fullmatch(r"\w+", name) else f'"{role}={name}"'

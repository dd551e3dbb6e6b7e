"""The weather file, as a table of numbers that cannot give the load away."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from meterlens.analyses.forecast.weather import TEMPERATURES
from meterlens.files.options import ReadOptions, Source
from meterlens.files.table import Role, Table, read_table
from meterlens.files.vocabulary import rank_of, shown
from meterlens.problems import InputError

_ROLES = (
    Role("timestamp", "timestamp"),
    Role("series", "id", required=False),
    *(Role(name, "number", required=False) for name in TEMPERATURES),
)
_KEYS = cs.by_name("timestamp", "series", require_all=False)
_MOST_QUANTITIES = 30


def read_weather(source: Source, options: ReadOptions, load_columns: Collection[str]) -> Table:
    """Columns `timestamp`, perhaps `series`, and numbers. A column of load, in a file that holds both, is left out."""
    table = read_table(source, _ROLES, options, what="weather", others="infer")
    frame = table.frame
    if (spread := _a_column_per_quantity(frame)) is not None:
        frame = read_table(spread, _ROLES, {}, what="weather", others="infer").frame
    values = frame.select((cs.numeric() | cs.boolean()).cast(pl.Float64))
    values = values.select(name for name in values.columns if values[name].count() and not _is_load(name, load_columns))
    if not values.width:
        raise InputError(
            f"{table.source}: there is no column of numbers about the weather (found: {shown(table.frame.columns)}). "
            "Give a timestamp or date, and columns such as temperature."
        )
    return replace(table, frame=frame.select(_KEYS).hstack(values))


def _is_load(name: str, load_columns: Collection[str]) -> bool:
    return name in load_columns or any(rank_of(name, role) is not None for role in ("load", "kwh"))


def _a_column_per_quantity(frame: pl.DataFrame) -> pl.DataFrame | None:
    """For a table with a row for each time and quantity; None for any other."""
    keys, values, labels = (frame.select(kind).columns for kind in (_KEYS, cs.numeric(), cs.string() - _KEYS))
    if len(values) != 1 or values[0] in TEMPERATURES or not labels or frame.height < 1.5 * frame.n_unique(keys):
        return None
    label = max(labels, key=lambda name: frame[name].n_unique())
    if frame[label].n_unique() > _MOST_QUANTITIES:
        return None
    return frame.drop_nulls(label).pivot(label, index=keys, values=values, aggregate_function="median")

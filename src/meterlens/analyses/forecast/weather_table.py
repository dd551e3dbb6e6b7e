"""The weather file, as a table of numbers that cannot give the load away."""

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from meterlens.analyses.forecast.weather import TEMPERATURES
from meterlens.files.options import ReadOptions, Source
from meterlens.files.table import Role, Table, read_table
from meterlens.files.vocabulary import rank_of, shown, words_of
from meterlens.problems import InputError

_ROLES = (
    Role("timestamp", "timestamp"),
    Role("series", "id", required=False),
    *(Role(name, "number", required=False) for name in TEMPERATURES),
)
_KEYS = cs.by_name("timestamp", "series", require_all=False)
_MOST_QUANTITIES = 30
_AIR_TEMPERATURE = re.compile(r"\b(air|max|min)?temp|温")
_OTHER_TEMPERATURE = re.compile(r"dew|wet|apparent|feel|soil|ground|water|sea\b|露点|体感|湿|地|水|差")
_EXTREMES = {"temperature_max": re.compile(r"max|high|高"), "temperature_min": re.compile(r"min|low|低")}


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
    return replace(table, frame=frame.select(_KEYS).hstack(_with_temperatures_named(values)))


def _with_temperatures_named(values: pl.DataFrame) -> pl.DataFrame:
    """Weather services add units and heights to the names, as in temperature_2m_max and 最高温度℃."""
    for name in sorted(set(values.columns) - set(TEMPERATURES)):
        words = words_of(name)
        if _AIR_TEMPERATURE.search(words) and not _OTHER_TEMPERATURE.search(words):
            role = next((role for role, says in _EXTREMES.items() if says.search(words)), "temperature")
            values = values if role in values else values.rename({name: role})
    return values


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

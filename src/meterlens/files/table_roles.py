"""Which column of a table has which role, and what kind the others are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from meterlens.files.choices import Choices, column_named
from meterlens.files.raw.conventions import decimal_mark
from meterlens.files.raw.table import RawTable
from meterlens.files.stamps.columns import date_and_time
from meterlens.files.table_cells import TEMPORAL, Column, Kind, parse_flags
from meterlens.files.values.dates import known_in_either_order
from meterlens.files.values.numbers import is_missing, mark_clues, parse_numbers, shown_mark
from meterlens.files.values.times import DAY_S
from meterlens.files.vocabulary import best_column, says, shown
from meterlens.problems import InputError

Others = Literal["drop", "infer", "text"] | Mapping[str, Kind]

_SAME_THING = {"customer_id": "meter_id", "meter_id": "customer_id", "timestamp": "date", "date": "timestamp"}
_MOSTLY = 0.9  # of the first rows must be of a kind; the whole table is checked as it is read


@dataclass(frozen=True)
class Role:
    name: str
    kind: Kind
    required: bool = True
    column: str | None = None  # its name in the file, where an option of the command gives that


def table_columns(
    table: RawTable, roles: Sequence[Role], choices: Choices, what: str, others: Others, kinds: dict[str, Kind]
) -> list[Column]:
    """The columns to read, roles first. `kinds` remembers what was inferred, for the next file of the source."""
    ignored = choices.named("ignore", table.names)
    columns = _role_columns(table, roles, choices, what, ignored)
    taken = {position for column in columns for position in column.positions}
    free = [position for position in range(len(table.names)) if position not in taken and position not in ignored]
    if isinstance(others, Mapping):
        named = {name: column_named(name, table.names) for name in others}
        columns += [Column(name, others[name], at) for name, at in named.items() if at is not None and at in free]
    elif others != "drop":
        used = {role.name for role in roles}
        for position in filter(lambda position: table.names[position], free):
            name = _unused(table.names[position], used)
            kind = "text" if others == "text" else kinds.setdefault(name, _kind_of(table.sampled(position), name))
            columns.append(Column(name, kind, position, is_guessed=kind != "text"))
    return _with_forms(table, columns, choices)


def _role_columns(
    table: RawTable, roles: Sequence[Role], choices: Choices, what: str, ignored: list[int]
) -> list[Column]:
    names = table.names
    found = {role.name: at for role in roles if (at := _given_column(table, role, roles, choices)) is not None}

    def free() -> list[int]:
        return [position for position in range(len(names)) if position not in (*found.values(), *ignored)]

    for role in roles:  # a column that bears a role's own name is never taken for another role
        if role.name not in found and names.count(role.name) == 1 and names.index(role.name) in free():
            found[role.name] = names.index(role.name)
    for role in roles:
        if role.name not in found and (at := best_column(role.name, names, free(), table.source)) is not None:
            found[role.name] = at
    columns = []
    key = next((role for role in roles if role.required and role.kind in TEMPORAL), None)
    for role in roles:
        clock = None
        if role.name == "timestamp" and role.kind == "timestamp":
            clock = date_and_time(table, found.get(role.name), free(), choices)
            found |= {role.name: clock.date[0]} if clock else {}
        if role.name in found:
            is_key = role.required and (role.kind == "id" or role is key)
            clock = clock if clock and (len(clock.columns) > 1 or clock.is_utc) else None
            columns.append(Column(role.name, role.kind, found[role.name], is_key, role.required, clock=clock))
        elif role.required:
            choices.require_named(role.name, names, table.source)
            raise InputError(
                f"{table.source}: no column holds the {role.name} of the {what} (found: {shown(names)}). "
                f"Name it with --column {role.name}=NAME."
            )
    if not columns and roles:
        raise InputError(
            f"{table.source}: the {what} need one of the columns {shown([role.name for role in roles])} "
            f"(found: {shown(names)}). Name it with --column ROLE=NAME."
        )
    return columns


def _given_column(table: RawTable, role: Role, roles: Sequence[Role], choices: Choices) -> int | None:
    if role.column is not None:
        position = column_named(role.column, table.names)
        if position is None and role.required:
            raise InputError(
                f"{table.source}: there is no column {role.column!r} for the {role.name} (found: {shown(table.names)})."
            )
        return position
    named = choices.named(role.name, table.names)
    twin = _SAME_THING.get(role.name)
    if not named and twin and role.name not in table.names and all(other.name != twin for other in roles):
        named = choices.named(twin, table.names)
    return named[0] if named else None


def _unused(name: str, used: set[str]) -> str:
    unused = next(tried for n in range(len(used) + 1) if (tried := f"{name}_{n + 1}" if n else name) not in used)
    used.add(unused)
    return unused


def _kind_of(sample: pl.Series, name: str) -> Kind:
    if sample.dtype != pl.String:
        kinds: dict[type, Kind] = {pl.Boolean: "flag", pl.Date: "date", pl.Datetime: "timestamp"}
        return kinds.get(sample.dtype.base_type(), "number" if sample.dtype.is_numeric() else "text")
    texts = sample.filter(~is_missing(sample))
    if texts.str.contains(r"^0\d+$|^\d{16,}$").any():
        return "text"  # a code, whose digits a number would lose
    is_dated = says(name, "time") and len(texts) and texts.str.contains(r"^(?:19|20)\d\d[01]\d[0-3]\d$").all()
    numbers = parse_numbers(texts, shown_mark(mark_clues(texts)) or ".")
    if not is_dated and (not len(texts) or np.isfinite(numbers).mean() >= _MOSTLY):
        return "number"
    if texts.str.to_lowercase().is_in(["true", "false"]).all() and not parse_flags(texts.unique()).has_nulls():
        return "flag"
    seconds = known_in_either_order(texts) if texts.str.contains(r"\d\d").any() else np.empty(0, np.int64)
    if len(seconds) >= _MOSTLY * len(texts):
        return "timestamp" if (seconds % DAY_S).any() else "date"
    return "text"


def _with_forms(table: RawTable, columns: list[Column], choices: Choices) -> list[Column]:
    """Each column of numbers keeps the decimal mark that it shows; the rest follow the table."""
    written = [column.position for column in columns if column.kind == "number" and table.holds_text(column.position)]
    common = decimal_mark(table, written, choices.mark)

    def formed(column: Column) -> Column:
        sample = table.sampled(column.position)
        if _needs_no_parsing(sample.dtype, column):
            return replace(column, is_typed=True, is_guessed=False)
        if column.kind != "number":
            return column
        return replace(column, mark=shown_mark(mark_clues(sample.cast(pl.String).head(100))) or common)

    return [formed(column) for column in columns]


def _needs_no_parsing(dtype: pl.DataType, column: Column) -> bool:
    if column.kind in TEMPORAL:
        return column.clock is None and (dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone))
    return column.kind == "number" and (dtype.is_numeric() or dtype == pl.Boolean)

"""Finding what names the meters of a table that has no column for each."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from meterlens.files.choices import METERS_IN_HEADER, Choices
from meterlens.files.layouts.layout import Layout
from meterlens.files.raw.table import RawTable
from meterlens.files.values.measures import unit_in
from meterlens.files.values.numbers import holds_numbers
from meterlens.files.vocabulary import best_column, means, rank_of
from meterlens.problems import InputError


def meter_column(table: RawTable, among: Sequence[int], choices: Choices) -> int | None:
    names = table.names
    if METERS_IN_HEADER in choices.columns.get("meter_id", ()) and METERS_IN_HEADER not in names:
        return None
    if named := choices.named("meter_id", names) or choices.named("series", names):
        return named[0]
    among = [c for c in among if rank_of(names[c], "meter_id") is not None and _may_hold_ids(table, c)]
    column = best_column("meter_id", names, among, table.source)
    if "meter_id" not in names and (named := choices.named("customer_id", names)):
        return named[0]
    if column is None:
        choices.require_named("meter_id", names, table.source)
    return column


def unnamed_ids(table: RawTable, among: Sequence[int], choices: Choices) -> int | None:
    """The first column of text in a table without a header. After a type of record, codes are as common as ids."""
    taken = [column for role in choices.columns for column in choices.named(role, table.names)]
    free = [column for column in among if column not in taken]
    texts = [column for column in free if not holds_numbers(table.sampled(column))]
    if not means(str(table.sampled(0).first()), "detail_records"):
        return next(iter(texts), None)
    numbered = [c for c in free if c in texts or c == 1 if table.sampled(c).cast(pl.String).str.contains(r"\d").any()]
    if numbered and (numbered[0] not in texts or len(numbered) > 1):
        name = table.names[numbered[0]]
        raise InputError(
            f"{table.source}: it has no header, and {name} may hold the meters' ids. Name their column, as in "
            f"--column meter_id={name}, or give --column ignore={name}."
        )
    return next(iter(numbered), None)


def _may_hold_ids(table: RawTable, column: int) -> bool:
    """Not if it is never filled, numbers the rows, or holds readings, as "Home (kW)" does."""
    cells = table.sampled(column)
    if cells.is_empty() or unit_in(table.names[column]):
        return False
    fractions = cells.cast(pl.String).unique().str.contains(r"^-?\d+[.,]\d*[1-9]0*$").sum()
    is_measured = fractions > 8 and 4 * fractions > len(cells) and _has_many_stamps(table)
    return not (is_measured or _numbers_rows(table, column))


def _numbers_rows(table: RawTable, column: int) -> bool:
    """Whether a column counts the rows while their stamps move on. One called just "id" may skip numbers."""
    numbers = table.sampled(column).cast(pl.Int64, strict=False)
    steps = numbers.diff().drop_nulls()
    counts = steps > 0 if rank_of(table.names[column], "identifier") is not None else (steps == 1) & (numbers[0] == 1)
    return not numbers.has_nulls() and bool(counts.all()) and _has_many_stamps(table)


def _has_many_stamps(table: RawTable) -> bool:
    stamps = [
        c
        for c, name in enumerate(table.names[:30])
        if any(rank_of(name, role) is not None for role in ("timestamp", "time"))
    ]
    return table.sample.height > 8 and any(table.sampled(c).n_unique() > 8 for c in stamps)


def joined_by_titles(planned: list[tuple[RawTable, Layout]]) -> list[tuple[RawTable, Layout]]:
    """Once two tables have the same id in their titles, the names of the files no longer stand for the meters."""
    ids = [layout.titled_meter for _, layout in planned if layout.titled_meter]
    if len(set(ids)) == len(ids):
        return planned
    return [
        (table, replace(layout, meter_names=(layout.titled_meter,)) if layout.titled_meter else layout)
        for table, layout in planned
    ]

"""Reading any table but readings: bills, customers, weather, outages, features."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar

import polars as pl

from meterlens.files import limits
from meterlens.files.batches import Batches, LocalBatches
from meterlens.files.choices import Choices, checked
from meterlens.files.grouping import Grouped, Sorter, grouped
from meterlens.files.options import ReadOptions, Source
from meterlens.files.raw.conventions import DateOrders
from meterlens.files.raw.opening import EmptyTableError, open_tables
from meterlens.files.raw.table import Chunk, RawTable
from meterlens.files.raw.trouble import Trouble, judged
from meterlens.files.table_cells import DTYPES, TEMPORAL, Column, Kind, TablePart, TablePlan, table_part
from meterlens.files.table_roles import Others, Role, table_columns
from meterlens.files.values.dates import DateOrder
from meterlens.problems import Finding
from meterlens.runtime import progress
from meterlens.runtime.threads import in_threads

__all__ = ["Kind", "Role", "Table", "TableBatches", "customer_batches", "read_table"]

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str  # for messages
    columns: dict[str, str]  # role: name in the file
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class TableBatches:
    batches: Batches[pl.DataFrame]
    schema: pl.Schema
    source: str
    columns: dict[str, str]
    findings: tuple[Finding, ...]


def read_table(
    source: Source, roles: Sequence[Role], options: ReadOptions, *, what: str, others: Others = "drop"
) -> Table:
    """Read a table whole, in the file's order. Each role that is found becomes a column of its name and kind.

    `others` says what becomes of the remaining columns: dropped, kept with inferred kinds, kept as text, or kept with
    the kinds given by name.
    """
    reader = _Reader(source, roles, options, what, others)
    frames: list[pl.DataFrame] = []
    while not reader.read(lambda part: part.frame, frames.append):
        frames.clear()
    frame = pl.concat([_completed(frame, reader.schema) for frame in frames])
    return Table(frame, reader.source, reader.columns, tuple(reader.findings))


def customer_batches(
    source: Source, roles: Sequence[Role], options: ReadOptions, *, what: str, others: Others = "drop"
) -> TableBatches:
    """Read a table of any size, like `read_table`, as batches that hold every row of some values of the first id."""
    reader = _Reader(source, roles, options, what, others)

    def sort(part: TablePart) -> Grouped:
        assert part.first_id is not None
        return grouped(part.first_id.values, part.first_id.codes, part.frame)

    while not reader.read(sort, (sorter := Sorter()).add):
        continue
    batches = LocalBatches([partial(_loaded, load, reader.schema) for load in sorter.batches()])
    return TableBatches(batches, reader.schema, reader.source, reader.columns, tuple(reader.findings))


def _loaded(load: Callable[[], Grouped], schema: pl.Schema) -> list[pl.DataFrame]:
    return [_completed(load().rows, schema).rechunk()]


def _completed(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """With the columns that only other files have."""
    if frame.schema == schema:
        return frame
    return pl.DataFrame(
        [
            frame[name] if name in frame else pl.Series(name, dtype=kind).extend_constant(None, frame.height)
            for name, kind in schema.items()
        ]
    )


class _Reader:
    """Plans the tables of a source, and reads them."""

    def __init__(self, source: Source, roles: Sequence[Role], options: ReadOptions, what: str, others: Others) -> None:
        choices = checked(options, [role.name for role in roles])
        self._what = what
        kinds: dict[str, Kind] = {}  # the first file that has a column decides its kind for all
        opened = open_tables(
            source, choices, what, lambda table: table_columns(table, roles, choices, what, others, kinds)
        )
        found, self._opening_findings, self._size_bytes = opened.planned, opened.findings, opened.size_bytes
        orders = DateOrders(choices.date_order, _step(roles))
        answers = [orders.of(table, [c.position for c in columns if c.kind in TEMPORAL]) for table, columns in found]
        self._tables = [table for table, _ in found]
        self._plans = [
            _plan(table, columns, order(), choices) for (table, columns), order in zip(found, answers, strict=True)
        ]
        first = self._tables[0]
        role_names = {role.name for role in roles}
        self.source = first.source if len(found) == 1 else f"{first.source} and {len(found) - 1} more"
        self.columns = {c.name: first.names[c.position] for c in self._plans[0].columns if c.name in role_names}
        self.findings: list[Finding] = []

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: DTYPES[column.kind] for plan in self._plans for column in plan.columns})

    def read(self, prepare: Callable[[TablePart], Kept], keep: Callable[[Kept], None]) -> bool:
        """False when a column's kind turned out to be text: then drop what was kept, and read again."""

        def work(task: tuple[int, Chunk]) -> tuple[int, float, TablePart, Kept]:
            part = table_part(task[1], self._plans[task[0]])
            return task[0], task[1].size_bytes, part, prepare(part)

        skipped, emptied = [Trouble()] * len(self._plans), [Trouble()] * len(self._plans)
        misfits: Counter[str] = Counter()
        filled: Counter[str] = Counter()
        tasks = ((number, chunk) for number, table in enumerate(self._tables) for chunk in table.chunks())
        with progress.task(f"Reading the {self._what}", self._size_bytes or None) as advance:
            for number, size_bytes, part, prepared in in_threads(work, tasks):
                keep(prepared)
                skipped[number] = skipped[number].followed_by(part.skipped)
                emptied[number] = emptied[number].followed_by(part.emptied)
                misfits.update(part.misfits)
                filled.update(part.filled)
                advance(size_bytes)
        self.findings = list(self._opening_findings)
        for plan, trouble in zip(self._plans, skipped, strict=True):
            self.findings += judged(trouble, plan.heading)
        if not any(trouble.rows for trouble in skipped):
            raise EmptyTableError(f"{self.source}: it has no rows of data. Expected a table of {self._what}.")
        if texts := {name for name, count in misfits.items() if count > limits.MOST_UNREADABLE_SHARE * filled[name]}:
            self._plans = [_with_texts(plan, texts) for plan in self._plans]
            return False
        for plan, trouble in zip(self._plans, emptied, strict=True):
            self.findings += judged(trouble, plan.heading, "files.unreadable_cells")
        return True


def _step(roles: Sequence[Role]) -> Literal["days", "months"] | None:
    """How the dates of such a table follow one another, if they do."""
    if any(role.kind == "month" for role in roles):
        return "months"
    return None if any(role.kind == "id" for role in roles) else "days"


def _plan(table: RawTable, columns: Sequence[Column], order: DateOrder | None, choices: Choices) -> TablePlan:
    ordered = [replace(c, clock=replace(c.clock, date_order=order)) if c.clock else c for c in columns]
    return TablePlan(table.heading, tuple(ordered), order, choices.zone)


def _with_texts(plan: TablePlan, names: set[str]) -> TablePlan:
    columns = [replace(c, kind="text", is_guessed=False) if c.name in names else c for c in plan.columns]
    return replace(plan, columns=tuple(columns))

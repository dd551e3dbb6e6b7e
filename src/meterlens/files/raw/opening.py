"""From a source to its raw tables, choosing among the sheets of a workbook."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from meterlens.files.choices import Choices
from meterlens.files.column_check import note_columns
from meterlens.files.options import Source
from meterlens.files.raw.delimited import delimited_table
from meterlens.files.raw.frames import frame_table, parquet_table
from meterlens.files.raw.sources import File, find_files, is_paths
from meterlens.files.raw.table import RawTable
from meterlens.files.scattered import Scattered
from meterlens.files.vocabulary import key_of, shown
from meterlens.problems import Finding, InputError

Plan = TypeVar("Plan")


class EmptyTableError(InputError):
    """A file holds no rows. That stops a run only when no other file has any."""


@dataclass(frozen=True)
class Opened(Generic[Plan]):
    planned: list[tuple[RawTable, Plan]]
    set_aside: list[File]
    findings: list[Finding]
    size_bytes: int = 0


def open_tables(
    source: Source,
    choices: Choices,
    what: str,
    plan: Callable[[RawTable], Plan],
    is_set_aside: Callable[[File], bool] = lambda file: False,
) -> Opened[Plan]:
    """Find every table of a source, and plan how to read each. `plan` refuses a table that is not of its kind."""
    if isinstance(source, Scattered):
        return _opened_on_cluster(source, choices, what, plan)
    if not is_paths(source):
        table = _with_rows(frame_table(source, what), what)
        note_columns(choices.columns, table.names)
        return Opened([(table, plan(table))], [], [])
    found = find_files(source, choices.encoding)
    opened = Opened[Plan]([], [], list(found.findings), sum(file.size_bytes for file in found.files))
    empty: dict[str, EmptyTableError] = {}
    for file in found.files:
        try:
            if is_set_aside(file):
                opened.set_aside.append(file)
            else:
                opened.planned.extend(_planned_tables(file, choices, what, plan, opened.findings))
        except EmptyTableError as error:
            empty[file.name] = error
    for table, _ in opened.planned:
        note_columns(choices.columns, table.names)
    if len(empty) == len(found.files):
        raise next(iter(empty.values()))
    if empty:
        opened.findings.append(_empty_files(list(empty)))
    return opened


def _opened_on_cluster(
    source: Scattered, choices: Choices, what: str, plan: Callable[[RawTable], Plan]
) -> Opened[Plan]:
    found = source.find_tables(what, choices.encoding)
    filled = [table for table in found.tables if table.sample.height] or [_with_rows(found.tables[0], what)]
    empty = [table.file for table in found.tables if not table.sample.height]
    for table in filled:
        note_columns(choices.columns, table.names)
    findings = [*found.findings, *([_empty_files(empty)] if empty else [])]
    return Opened([(table, plan(table)) for table in filled], [], findings)


def _empty_files(names: Sequence[str]) -> Finding:
    return Finding(None, "files.empty", len(names), detail=", ".join(names[:10]))


def _planned_tables(
    file: File, choices: Choices, what: str, plan: Callable[[RawTable], Plan], findings: list[Finding]
) -> list[tuple[RawTable, Plan]]:
    """Of a workbook's sheets, those that `plan` refuses are passed over."""
    if file.kind == "xml":
        raise InputError(f"{file.name}: this is XML or a web page, but the {what} must be a table. Save it as CSV.")
    if file.kind != "workbook":
        table = _with_rows(parquet_table(file) if file.kind == "parquet" else delimited_table(file), what)
        return [(table, plan(table))]
    from meterlens.files.raw.workbooks import sheet_tables

    sheets = sheet_tables(file, choices.sheet)
    fitting: list[tuple[RawTable, Plan]] = []
    refusals: list[InputError] = []
    for sheet in [sheet for sheet in sheets if key_of(sheet.sheet or "") == key_of(what)] or sheets:
        try:
            fitting.append((sheet, plan(_with_rows(sheet, what))))
        except InputError as refusal:
            refusals.append(refusal)
    if not fitting:
        refusals.sort(key=lambda refusal: isinstance(refusal, EmptyTableError))
        raise refusals[0] if refusals else EmptyTableError(f"{file.name}: the workbook has no visible sheet.")
    _require_alike([sheet for sheet, _ in fitting], file.name, what)
    read = {sheet.sheet for sheet, _ in fitting}
    if unread := [str(sheet.sheet) for sheet in sheets if sheet.sheet not in read and sheet.sample.height]:
        findings.append(Finding(None, "files.sheet_not_read", len(unread), detail=f"{file.name}: {shown(unread)}"))
    return fitting


def _with_rows(table: RawTable, what: str) -> RawTable:
    if not table.names:
        raise EmptyTableError(f"{table.source}: it is empty. Expected a table of {what}, with a header and rows.")
    if not table.sample.height:
        raise EmptyTableError(
            f"{table.source}: it has only a header ({shown(table.names)}) and no rows. Expected a table of {what}."
        )
    return table


def _require_alike(sheets: Sequence[RawTable], source: str, what: str) -> None:
    if len({sheet.names for sheet in sheets}) > 1:
        names = shown([str(sheet.sheet) for sheet in sheets])
        raise InputError(f"{source}: several different sheets could hold the {what} ({names}). Choose with --sheet.")

"""Finding the columns that hold a table's stamps, by their names and by what is in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from meterlens.files.choices import Choices
from meterlens.files.raw.table import RawTable
from meterlens.files.stamps.candidates import TIME_ROLES, Candidate, candidate_in
from meterlens.files.stamps.clock import (
    HOUR_S,
    Clock,
)
from meterlens.files.values.dates import is_known, parse_stamps
from meterlens.files.values.ids import as_text
from meterlens.files.values.times import DAY_S
from meterlens.files.vocabulary import best_column, says, shown
from meterlens.problems import InputError

_COLUMNS_JUDGED = 30  # at each end of a wide table


@dataclass(frozen=True)
class FoundClock:
    clock: Clock
    has_times: bool
    related: tuple[int, ...]  # every column of dates or times, used or not


def find_clock(table: RawTable, among: Sequence[int], choices: Choices, dates_only: bool = False) -> FoundClock | None:
    given = {role: named[0] for role in TIME_ROLES if (named := choices.named(role, table.names))}
    parts = () if given.keys() & {"timestamp", "date"} else _year_month_day(table, among)
    related = _candidates(table, [column for column in among if column not in parts], given)
    columns = (*parts, *(candidate.column for candidate in related))
    usable = [c for c in related if c.column in given.values() or not says(c.name, "clerical")] or related
    usable = [c for c in usable if c.holds == "date" or not dates_only]
    dates, times = ([c for c in usable if (c.holds == "time") == is_time] for is_time in (False, True))
    dates, times = ([c for c in some if c.column in given.values()] or some for some in (dates, times))
    stamps = [c for c in dates if c.holds == "stamp" and not given.keys() & {"time", "period"}]
    if times and any(c.holds == "date" and c.has_known_name for c in dates):
        # A date and a time go before a stamp that nothing explains, such as that of the last contact with the meter.
        stamps = [stamp for stamp in stamps if stamp.has_known_name or stamp.marks]
    if stamps:
        stamp = _best(stamps, table, "timestamp")
        for end in (other for other in stamps if other.marks == "end" and stamp.marks == "start"):
            _require_no_daily_totals(table, stamp.column, end.column)
        return FoundClock(_clock((stamp.column,), stamp, None), True, columns)
    if not dates and not parts:
        return None
    time = _best([c for c in times if c.time_form == "clock"] or times, table, "time") if times else None
    dates = [c for c in dates if c.holds == "date"] or dates
    # An end time goes with the end's date where there is one.
    ends = [c for c in dates if c.marks == "end"] if time and time.marks == "end" else []
    date = _best(ends or dates, table, "date") if dates else None
    clock = _clock((date.column,) if date else parts, date, time)
    minute = best_column("minute", table.names, among, table.source) if clock.time_form == "numbered" else None
    if minute is not None:
        return FoundClock(replace(clock, time_form="hhmm", minute=minute), True, (*columns, minute))
    return FoundClock(clock, time is not None, columns)


def _candidates(table: RawTable, among: Sequence[int], given: Mapping[str, int]) -> list[Candidate]:
    judged = sorted({*among[:_COLUMNS_JUDGED], *among[-_COLUMNS_JUDGED:], *given.values()})
    found = {column: candidate_in(table, column, column in given.values()) for column in judged}
    for role, column in given.items():
        if found[column] is None:
            raise InputError(
                f"{table.source}: --column {role}={table.names[column]} holds "
                f"{str(table.sampled(column).first() or '')[:40]!r}, which is not a date or time that can be read. "
                "Write it as 2025-01-31 00:15."
            )
    return [candidate for candidate in found.values() if candidate is not None]


def date_and_time(table: RawTable, column: int | None, free: Sequence[int], choices: Choices) -> Clock | None:
    """The stamps of a table other than readings, where `column` is the one named like a timestamp, if any."""
    found = find_clock(table, [*free, *([] if column is None else [column])], choices)
    if found is None or (column is not None and column not in found.clock.columns):
        return None if column is None else Clock((column,), is_utc=_says_utc(table.names[column]))
    return found.clock


def _clock(date: tuple[int, ...], dated: Candidate | None, time: Candidate | None) -> Clock:
    used = [candidate for candidate in (time, dated) if candidate is not None]
    return Clock(
        date,
        time.column if time else None,
        time.time_form if time else "clock",
        marks=next((candidate.marks for candidate in used if candidate.marks), None),
        is_utc=any(_says_utc(candidate.name) for candidate in used),
    )


def _require_no_daily_totals(table: RawTable, start: int, end: int) -> None:
    """A day's total among its readings would be taken for the reading at midnight."""
    for order in ("dmy", "mdy"):
        starts, ends = (parse_stamps(table.sample.to_series(column), order).seconds for column in (start, end))
        is_day = np.abs(ends - starts - DAY_S) <= HOUR_S
        is_interval = is_known(starts) & (ends > starts) & (ends - starts <= HOUR_S)
        if (is_day & np.isin(starts, starts[is_interval])).any():
            raise InputError(
                f"{table.source}: rows that span a whole day stand among the readings of that day "
                f"(see {table.names[start]!r} and {table.names[end]!r}). Remove the daily totals."
            )


def _says_utc(name: str) -> bool:
    """A name such as "Time (UTC+8)" is that of a wall clock."""
    return says(name, "utc") and not says(name, "local") and not re.search(r"(?i)(?:utc|gmt) ?[+-] ?0?[1-9]", name)


def _year_month_day(table: RawTable, among: Sequence[int]) -> tuple[int, ...]:
    near = among[:_COLUMNS_JUDGED]
    parts = [best_column(role, table.names, near, table.source) for role in ("year", "month_number", "day_number")]
    found = tuple(part for part in parts if part is not None)
    return found if len(found) == 3 and as_text(table.sampled(found[2])).str.contains(r"^\d\d?$").all() else ()


def _best(candidates: list[Candidate], table: RawTable, role: str) -> Candidate:
    """Starts before ends, local time before UTC, and a known name before an unknown one."""
    variety = {candidate: table.sampled(candidate.column).n_unique() for candidate in candidates}
    most = max(variety.values())
    for is_better in (
        # A register's read looks like one of Excel's days.
        lambda candidate: not re.fullmatch(r"\d{5}(?:[.,]\d+)?", str(table.sampled(candidate.column)[0])),
        # The first and last day of the whole export may stand in every row.
        lambda candidate: 4 * variety[candidate] > most or most < 8,
        lambda candidate: candidate.marks == "start",
        lambda candidate: candidate.marks != "end",
        lambda candidate: not says(candidate.name, "utc"),
        lambda candidate: candidate.has_known_name,
        lambda candidate: candidate.name == role,
    ):
        candidates = [candidate for candidate in candidates if is_better(candidate)] or candidates
    first = table.sample.to_series(candidates[0].column)
    if any(not first.equals(table.sample.to_series(other.column)) for other in candidates[1:]):
        raise InputError(
            f"{table.source}: several columns could be the {role} ({shown([c.name for c in candidates])}). "
            f"Choose with --column {role}=NAME."
        )
    return candidates[0]

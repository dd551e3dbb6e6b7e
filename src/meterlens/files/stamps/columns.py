"""Finding the columns that hold a table's stamps, by their names and by what is in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from meterlens.files.choices import Choices
from meterlens.files.raw.table import RawTable
from meterlens.files.stamps.clock import (
    HOUR_S,
    Clock,
    Marks,
    Numbering,
    TimeForm,
    may_change_clocks,
    read_time,
    row_stamps,
)
from meterlens.files.values.dates import (
    DAY_S,
    DateOrder,
    is_known,
    is_range,
    known_in_either_order,
    parse_stamps,
    time_of_day,
)
from meterlens.files.values.ids import as_text
from meterlens.files.values.measures import unit_in
from meterlens.files.values.numbers import looks_like_number
from meterlens.files.vocabulary import best_column, key_of, rank_of, says, shown, wording
from meterlens.problems import InputError

INTERVALS_PER_DAY = (24, 48, 96, 144, 288, 1440)
_TIME_ROLES = ("timestamp", "date", "time", "period")
_CELLS_JUDGED = 200
_COLUMNS_JUDGED = 30  # at each end of a wide table


@dataclass(frozen=True)
class _Candidate:
    column: int
    name: str
    holds: Literal["stamp", "date", "time"]
    time_form: TimeForm = "clock"
    is_range: bool = False

    @property
    def marks(self) -> Marks | None:
        if self.is_range or says(self.name, "start"):
            return "start"
        return "end" if says(self.name, "end") else None


@dataclass(frozen=True)
class FoundClock:
    clock: Clock
    has_times: bool
    related: tuple[int, ...]  # every column of dates or times, used or not


def find_clock(table: RawTable, among: Sequence[int], choices: Choices, dates_only: bool = False) -> FoundClock | None:
    given = {role: named[0] for role in _TIME_ROLES if (named := choices.named(role, table.names))}
    near_ends = {*among[:_COLUMNS_JUDGED], *among[-_COLUMNS_JUDGED:], *given.values()}
    parts = () if given.keys() & {"timestamp", "date"} else _year_month_day(table, among)
    related = [
        candidate
        for column in sorted(near_ends - set(parts))
        if (candidate := _candidate(table, column, column in given.values())) is not None
    ]
    for role, column in given.items():
        if all(candidate.column != column for candidate in related):
            example = next(iter(table.sampled(column)), "")
            raise InputError(
                f"{table.source}: --column {role}={table.names[column]} holds {str(example)[:40]!r}, which is not a "
                "date or time that can be read. Write it as 2025-01-31 00:15."
            )
    usable = [c for c in related if c.column in given.values() or not says(c.name, "clerical")] or related
    usable = [c for c in usable if c.holds == "date" or not dates_only]
    dates, times = ([c for c in usable if (c.holds == "time") == is_time] for is_time in (False, True))
    dates, times = ([c for c in some if c.column in given.values()] or some for some in (dates, times))
    stamps = [c for c in dates if c.holds == "stamp"] if not given.keys() & {"time", "period"} else []
    columns = (*parts, *(candidate.column for candidate in related))
    if stamps:
        stamp = _best(stamps, table, "timestamp")
        for end in (other for other in stamps if other.marks == "end" and stamp.marks == "start"):
            _require_no_daily_totals(table, stamp.column, end.column)
        return FoundClock(_clock((stamp.column,), stamp, None), True, columns)
    if not dates and not parts:
        return None
    time = _best([c for c in times if c.time_form == "clock"] or times, table, "time") if times else None
    # An end time goes with the end's date where there is one.
    ends = [c for c in dates if c.marks == "end"] if time and time.marks == "end" else []
    date = _best(ends or dates, table, "date") if dates else None
    return FoundClock(_clock((date.column,) if date else parts, date, time), time is not None, columns)


def date_and_time(table: RawTable, column: int | None, free: Sequence[int], choices: Choices) -> Clock | None:
    """The stamps of a table other than readings, where `column` is the one named like a timestamp, if any."""
    found = find_clock(table, [*free, *([] if column is None else [column])], choices)
    if found is None or (column is not None and column not in found.clock.columns):
        return None if column is None else Clock((column,), is_utc=_says_utc(table.names[column]))
    return found.clock


def completed(clock: Clock, table: RawTable, order: DateOrder | None, choices: Choices) -> Clock:
    """With the order of day and month, and with what can be seen only once the dates can be read."""
    clock = replace(clock, date_order=order)
    return (
        _with_numbering(clock, table, choices) if clock.time_form == "numbered" else _with_midnight_rule(clock, table)
    )


def _with_numbering(clock: Clock, table: RawTable, choices: Choices) -> Clock:
    """Work out from the whole table how its intervals are numbered, and which days have more or fewer."""
    assert clock.time is not None
    pairs = np.empty(0, np.int64)
    for cells in table.scan(clock.columns):
        seconds = row_stamps(cells, clock, table.heading).stamps.seconds
        pairs = np.union1d(pairs, seconds[is_known(seconds)])
    days, numbers = np.divmod(pairs, DAY_S)
    if not len(pairs):
        return clock
    if numbers.max() >= 100 and not (numbers % 5).any() and (numbers % 100 < 60).all():
        return replace(clock, time_form="hhmm")
    is_last = np.append(days[1:] != days[:-1], True)
    last_days, last_numbers = days[is_last], numbers[is_last]
    usual = int(np.sort(last_numbers)[len(last_numbers) // 2])
    name = table.names[clock.time]
    per_day = next((count for count in INTERVALS_PER_DAY if abs(usual - count) <= count // 24), None)
    if per_day is None and usual < 24 and rank_of(name, "period") is not None:
        per_day = 24
    if per_day is None:
        raise InputError(
            f"{table.source}: column {name!r} counts up to {usual}, which is not the 24, 48 or 96 intervals of a day. "
            "Name the column of times with --column time=NAME."
        )
    marks = choices.stamps or clock.marks or ("start" if numbers.min() == 0 else "end")
    # "Hour beginning 1" to 24 and hours 0 to 23 both begin at midnight.
    first = int(marks == "end" or (choices.stamps is None and numbers.min() > 0 and usual >= per_day))
    count, per_hour = last_numbers + 1 - min(int(numbers.min()), 1), per_day // 24
    changing = may_change_clocks(last_days)
    long_days, short_days = (
        frozenset(last_days[changing & (count == per_day + more)].tolist()) for more in (per_hour, -per_hour)
    )
    return replace(clock, numbering=Numbering(per_day, first, choices.zone, long_days, short_days), marks=marks)


def _with_midnight_rule(clock: Clock, table: RawTable) -> Clock:
    """Some files run 00:15 … 23:45, 00:00 under one date. The order of their first rows shows it."""
    opens_at_midnight = re.search(r"(?:^|[T ])0?0:00(?::00)?(?![:\d])", str(table.sampled(clock.columns[-1]).first()))
    cells = None if opens_at_midnight else next(table.scan(clock.columns), None)
    if cells is None:
        return clock
    seconds = row_stamps(cells, clock, table.heading).stamps.seconds
    seconds = seconds[is_known(seconds)]
    is_midnight = seconds % DAY_S == 0
    moved = seconds + DAY_S * is_midnight
    # Moving them must put the rows in order, each midnight within an hour of the row before it.
    steps = np.diff(moved)
    closes = (steps > 0) & (steps <= HOUR_S)
    is_shown = is_midnight[1:].any() and closes[is_midnight[1:]].mean() > 0.9 and (steps > 0).mean() > 0.95
    return replace(clock, midnight_closes_day=bool(is_shown))


def _clock(date: tuple[int, ...], dated: _Candidate | None, time: _Candidate | None) -> Clock:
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


def _candidate(table: RawTable, column: int, is_given: bool) -> _Candidate | None:
    name, sample = table.names[column], table.sampled(column)
    if sample.dtype == pl.Boolean or sample.is_empty():
        return None
    if not sample.dtype.is_temporal():
        is_named = is_given or _names_time(name)
        if not is_named and not _may_be_unnamed_time(table, column):
            return None
        sample = as_text(sample.gather_every(len(sample) // _CELLS_JUDGED | 1)).drop_nulls()
        if form := _time_form(sample.to_list(), name, is_given, is_named):
            time = time_of_day(sample[0])
            return _Candidate(column, name, "time", form, bool(time and time.is_range))
    seconds = known_in_either_order(sample)
    if 2 * len(seconds) < max(len(sample), 1):
        return None
    has_times = bool((seconds % DAY_S).any()) or _has_times_later(table, column)
    return _Candidate(column, name, "stamp" if has_times else "date", is_range=is_range(str(sample[0])))


def _names_time(name: str) -> bool:
    kinds = wording(name).found.keys()
    is_worded = kinds & {"time", "start", "end", "utc"} and not kinds & {"import", "export", "energy", "value"}
    return bool(is_worded and not unit_in(name)) or any(rank_of(name, role) is not None for role in _TIME_ROLES)


def _may_be_unnamed_time(table: RawTable, column: int) -> bool:
    """Under an unknown name, a plain number is a time only in the place of a frame's index."""
    cells = [str(cell) for cell in table.sampled(column).head(5)]
    if any(re.search(r"\d", cell) and not looks_like_number(cell) for cell in cells):
        return True
    if table.has_header:
        return column == 0 and key_of(table.names[0]) in ("", "index", "unnamed0")
    return column == 0 or (column < 4 and all(len(cell) == 8 for cell in cells))


def _has_times_later(table: RawTable, column: int) -> bool:
    """A file sorted by time may begin with thousands of rows at midnight."""
    if table.sampled(column).n_unique() > 1 or table.sampled(column).dtype == pl.Date:
        return False
    for cells in table.scan([column]):
        seconds = known_in_either_order(cells.texts[column].values)
        if (seconds % DAY_S).any() or len(seconds) > 1:
            return bool((seconds % DAY_S).any())
    return False


def _time_form(texts: list[str], name: str, is_given: bool, is_named: bool) -> TimeForm | None:
    def mostly(form: TimeForm) -> bool:
        return 2 * sum(read_time(text, form) is not None for text in texts) > len(texts)

    if is_named and any(len(text) > 6 and looks_like_number(text) for text in texts) and mostly("day_fraction"):
        return "day_fraction"
    if mostly("clock"):
        return "clock"
    is_counted = is_given or rank_of(name, "period") is not None
    is_counted |= says(name, "time") and (says(name, "start") or says(name, "end"))
    digits = [text.lstrip("HEPhep ") for text in texts]
    if is_counted and 2 * sum(text.isdecimal() and len(text) <= 4 for text in digits) > len(texts):
        return "numbered"
    return None


def _best(candidates: list[_Candidate], table: RawTable, role: str) -> _Candidate:
    """Starts before ends, local time before UTC, and a known name before an unknown one."""
    variety = {candidate: table.sampled(candidate.column).n_unique() for candidate in candidates}
    for is_better in (
        lambda candidate: (
            4 * variety[candidate] > max(variety.values()) or max(variety.values()) < 8
        ),  # not the export's period
        lambda candidate: candidate.marks == "start",
        lambda candidate: candidate.marks != "end",
        lambda candidate: not says(candidate.name, "utc"),
        lambda candidate: any(rank_of(candidate.name, known) is not None for known in _TIME_ROLES),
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

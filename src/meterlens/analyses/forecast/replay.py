"""Backtests: the live forecast, issued day after day on what was known at the time."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from meterlens.analyses.calendar import date_of
from meterlens.analyses.forecast.errors import Band
from meterlens.analyses.forecast.forecaster import Forecaster, Recipe, UnforecastableError, recent_past
from meterlens.analyses.forecast.history import Days, Floats, History, Horizon
from meterlens.analyses.forecast.loads import Loads
from meterlens.analyses.forecast.results import Backtest
from meterlens.analyses.forecast.rows import forecast_rows, history_findings
from meterlens.analyses.forecast.scores import with_day_kinds
from meterlens.analyses.forecast.series import LoadSeries
from meterlens.analyses.forecast.setting import Conditions, Setting, each_series
from meterlens.analyses.hours import DAY_MINUTES
from meterlens.problems import Finding, InputError
from meterlens.runtime import progress


@dataclass(frozen=True)
class Schedule:
    first_day: int
    last_day: int
    refit_days: int
    issued_minute: int | None  # of the day before; None when that day has ended

    @property
    def first_issue_day(self) -> int:
        return self.first_day - (self.issued_minute is not None)


@dataclass(frozen=True)
class _Answer:
    rows: pl.DataFrame
    findings: list[Finding]


def replay(loads: Loads, setting: Setting, schedule: Schedule) -> Backtest:
    _require_actuals(loads, schedule)
    days = np.arange(schedule.first_day, schedule.last_day + 1)
    conditions = Conditions(setting, loads, days, may_carry_weather=True)
    work = partial(_answer, days=days, conditions=conditions, setting=setting, schedule=schedule)
    answers, reasons = each_series(work, loads, "Testing")
    return Backtest(
        subject=conditions.subject(loads, reasons, [found for answer in answers for found in answer.findings]),
        rows=with_day_kinds(pl.concat(answer.rows for answer in answers), conditions.calendar),
        refit_days=schedule.refit_days,
        issued_minute=schedule.issued_minute,
    )


def _require_actuals(loads: Loads, schedule: Schedule) -> None:
    read = [series.history.first_day + np.flatnonzero(~np.isnan(series.as_read).all(axis=1)) for series in loads.series]
    days = np.concatenate(read)
    if not len(days):
        raise InputError(f"{loads.source}: there is no load to test on.")
    span = f"the load runs from {date_of(days.min())} to {date_of(days.max())}"
    if schedule.first_day <= days.min():
        raise InputError(f"{loads.source}: {span}, which leaves no history before --from. Choose a later day.")
    if schedule.last_day > days.max():
        raise InputError(
            f"{loads.source}: {span}, so it cannot be tested up to {date_of(schedule.last_day)}. "
            "Choose an earlier --to."
        )
    if not ((days >= schedule.first_day) & (days <= schedule.last_day)).any():
        raise InputError(f"{loads.source}: {span}, but has a gap from --from to --to. Choose other days.")


def _answer(series: LoadSeries, days: Days, conditions: Conditions, setting: Setting, schedule: Schedule) -> _Answer:
    if series.history.end() is None:
        raise UnforecastableError("it has no load, at intervals of an hour or less, on the days that count.")
    recipe, tables = conditions.recipe(series), []
    issue_slot = (schedule.issued_minute or 0) * series.history.slots // DAY_MINUTES
    for ahead in range(min(setting.days, len(days))):
        horizon = Horizon(schedule.first_day + ahead - schedule.first_issue_day, issue_slot)
        bands, last_week = _issued(series.history, days[ahead:], horizon, recipe, schedule.refit_days)
        rows = forecast_rows(series, days[ahead:], bands, setting.zone, last_week=last_week)
        tables.append(rows.with_columns(days_ahead=pl.lit(ahead + 1, pl.Int64)))
    return _Answer(pl.concat(tables), history_findings(series))


def _issued(
    history: History, days: Days, horizon: Horizon, recipe: Recipe, refit_days: int
) -> tuple[list[Band], Floats]:
    bands, last_week = [], []
    for count, day in enumerate(progress.tracked(days.tolist(), "Replaying the days")):
        known = history.known_at(day - horizon.lead_days, horizon.issue_slot)
        if count % refit_days == 0:
            forecaster = Forecaster(known, day, horizon, recipe)
        recent = recent_past(known)
        bands.append(forecaster.forecast(recent, day))
        last_week.append(recent.filled[day - horizon.week_days - recent.first_day])
    return bands, np.array(last_week)

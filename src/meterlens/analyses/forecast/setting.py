"""What all series of a run share: the method, the calendar and the weather."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl
from threadpoolctl import threadpool_limits

from meterlens.analyses.calendar import calendar_of, date_of
from meterlens.analyses.forecast.drivers import MARGIN_DAYS, Drivers, drivers_of
from meterlens.analyses.forecast.forecaster import METHODS, Recipe, UnforecastableError
from meterlens.analyses.forecast.history import Days
from meterlens.analyses.forecast.loads import Loads
from meterlens.analyses.forecast.results import Subject
from meterlens.analyses.forecast.series import LoadSeries
from meterlens.analyses.forecast.weather import weather_by_hour
from meterlens.files.table import Table
from meterlens.problems import Finding, InputError
from meterlens.runtime import progress
from meterlens.runtime.threads import in_threads

Answer = TypeVar("Answer")

_MOST_CARRIED_SHARE = 0.2  # of a backtest's days
_OF_METERS_ONLY = ("meters.all_zero", "meters.export", "meters.gap", "meters.no_imports")


@dataclass(frozen=True)
class Setting:
    method: str
    days: int  # forecast at each issue
    country: str | None
    weather: Table | None
    zone: str | None
    seed: int


class Conditions:
    """The calendar and the weather around some days to forecast."""

    def __init__(self, setting: Setting, loads: Loads, days: Days, may_carry_weather: bool) -> None:
        first_day = min([days[0], *(one.history.first_day for one in loads.series if len(one.as_read))])
        self._span = int(first_day) - MARGIN_DAYS, int(days[-1]) + MARGIN_DAYS
        self._setting, self._days, self._may_carry = setting, days, may_carry_weather
        self.calendar = calendar_of(setting.country, *self._span)
        self.weather = setting.weather if METHODS[setting.method].uses_weather else None
        self.findings = list(self.weather.findings if self.weather else ())
        stations = self.weather and loads.are_named and not loads.model and "series" in self.weather.frame
        self._shared = None if stations else self._drivers(None)

    def recipe(self, series: LoadSeries) -> Recipe:
        return Recipe(METHODS[self._setting.method], self._shared or self._drivers(series.name), self._setting.seed)

    def subject(self, loads: Loads, reasons: dict[str, str], findings: Sequence[Finding]) -> Subject:
        columns = self.weather.frame.drop("timestamp", "series", strict=False).columns if self.weather else ()
        # What stops a meter from having a daily shape is no trouble to a series.
        read = [found for found in loads.cleaning.findings if loads.meters or found.code not in _OF_METERS_ONLY]
        if loads.meters:  # then the findings' subjects are meters, and a sum is none
            sums = {series.name for series in loads.series}
            findings = [
                replace(found, subject=None, detail=f"{found.subject}: {found.detail}")
                if found.subject in sums
                else found
                for found in findings
            ]
        return Subject(
            method=self._setting.method,
            unit=loads.unit,
            segments={series.name: series.segment for series in loads.series},
            are_named=loads.are_named,
            reasons=reasons,
            meters=loads.meters,
            model=loads.model,
            country=self._setting.country,
            weather_columns=tuple(columns),
            cleaning=loads.cleaning,
            findings=(*read, *self.findings, *findings),
        )

    def _drivers(self, series: str | None) -> Drivers:
        if self.weather is None:
            return drivers_of(self.calendar, None)
        table = self.weather.frame if series is None else self.weather.frame.filter(pl.col("series") == series)
        weather = weather_by_hour(table.drop("series", strict=False), *self._span)
        lacking = self._days[~weather.covered[self._days - weather.first_day]]
        at_an_end = len(lacking) and (lacking[0] == self._days[0] or lacking[-1] == self._days[-1])
        if len(lacking) and (at_an_end or not self._may_carry or len(lacking) > _MOST_CARRIED_SHARE * len(self._days)):
            first, last = table.select(pl.min("timestamp"), last=pl.max("timestamp")).row(0)
            found = f"it runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}" if first else "it has no rows"
            message = (
                f"the weather does not cover {date_of(lacking[0])}, a day to forecast ({found}). "
                "Add the weather for the whole of that day, forecast fewer days, or leave out --weather."
            )
            raise UnforecastableError(message) if series else InputError(f"{self.weather.source}: {message}")
        if len(lacking):
            self.findings.append(
                Finding(series, "forecast.weather_carried", len(lacking), detail=str(date_of(lacking[0])))
            )
        return drivers_of(self.calendar, weather)


def each_series(
    work: Callable[[LoadSeries], Answer], loads: Loads, title: str
) -> tuple[Sequence[Answer], dict[str, str]]:
    """The answers, and by name the reason why a series has none. It is an error when no series has one."""

    def attempt(series: LoadSeries) -> Answer | UnforecastableError:
        try:
            return work(series)
        except UnforecastableError as error:
            return error

    # With one BLAS thread, sums do not depend on the number of cores. A lone series keeps the pool for its hours.
    with threadpool_limits(1, "blas"):
        if len(loads.series) == 1:
            outcomes = [attempt(loads.series[0])]
        else:
            outcomes = list(progress.tracked(in_threads(attempt, loads.series), title, len(loads.series)))
    named = zip(loads.series, outcomes, strict=True)
    reasons = {series.name: str(error) for series, error in named if isinstance(error, UnforecastableError)}
    if len(reasons) == len(outcomes):
        name, reason = next(iter(reasons.items()))
        raise InputError(f"{loads.source}{f', series {name}' if loads.are_named else ''}: {reason}")
    return [outcome for outcome in outcomes if not isinstance(outcome, UnforecastableError)], reasons

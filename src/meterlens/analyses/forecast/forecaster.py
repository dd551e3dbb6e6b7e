"""One method fitted to one series for one horizon. Live forecasts and backtests both go through it."""

from dataclasses import dataclass

import numpy as np

from meterlens.analyses.calendar import date_of
from meterlens.analyses.forecast.blend import fit_blend
from meterlens.analyses.forecast.drivers import Drivers
from meterlens.analyses.forecast.errors import Band, ErrorRecord
from meterlens.analyses.forecast.history import Days, History, Horizon
from meterlens.analyses.forecast.lags import WINDOW_DAYS
from meterlens.analyses.forecast.last_week import fit_last_week
from meterlens.analyses.forecast.method import Method, Past, Training
from meterlens.analyses.forecast.repair import Repaired, plausible, repaired
from meterlens.analyses.forecast.scale import Scale
from meterlens.analyses.forecast.svr import fit_similar_day, fit_svr
from meterlens.problems import InputError

METHODS = {
    "blend": Method(fit_blend, follows_errors=True),
    "similar-day": Method(fit_similar_day),
    "svr": Method(fit_svr),
    "last-week": Method(fit_last_week, uses_weather=False),
}
FEWEST_DAYS = 14
_MOST_TRAINING_DAYS = 1100  # the kernels' time grows with its cube, and older days add little
_LAG_DAYS = 7  # the first days only supply lags


class UnforecastableError(InputError):
    """One series cannot be forecast. Among several, it is listed with this reason and the run goes on."""


@dataclass(frozen=True)
class Recipe:
    method: Method
    drivers: Drivers
    seed: int


class Forecaster:
    """It is only ever shown what `History.known_at` the moment of issue holds."""

    def __init__(self, known: History, day: int, horizon: Horizon, recipe: Recipe) -> None:
        self.training_days = _training_days(known, day, recipe.drivers)
        history = repaired(known.since(int(self.training_days[0]) - WINDOW_DAYS))
        self._scale = Scale.of(history.filled[history.trusted_rows])
        self._goes_negative = np.nanmin(history.trusted) < 0
        past = self._scaled(history)
        fitted = recipe.method.fit(Training(past, self.training_days, day, horizon, recipe.drivers, recipe.seed))
        self._model = fitted.model
        last_day = recipe.drivers.first_day + len(recipe.drivers.day_off)
        self._errors = ErrorRecord(fitted.held_out, past, horizon, recipe.method.follows_errors, last_day)

    def forecast(self, recent: Repaired, day: int) -> Band:
        """From the `recent_past` of the moment of issue."""
        past = self._scaled(recent)
        band = self._errors.issue(self._model.predict(past, day), past)
        lowest = -np.inf if self._goes_negative or recent.filled.min() < 0 else 0
        loads = (np.maximum(self._scale.load(scaled[0]), lowest) for scaled in (band.forecast, band.p10, band.p90))
        return Band(*loads)

    def _scaled(self, history: Repaired) -> Past:
        filled = self._scale.scaled(history.filled)
        return Past(history.first_day, np.where(np.isnan(history.trusted), np.nan, filled), filled)


def recent_past(known: History) -> Repaired:
    return repaired(known.latest(WINDOW_DAYS))


def _training_days(known: History, day: int, drivers: Drivers) -> Days:
    """The last row is the day of issue, which is unfinished."""
    read = plausible(known).known_days()
    read = read[read < known.days[-1]]
    if len(read) < FEWEST_DAYS:
        raise UnforecastableError(
            f"a forecast for {date_of(day)} needs at least {FEWEST_DAYS} days of load before it, "
            f"but found {len(read)}. Give a longer history, or forecast from a later day."
        )
    days = read[_LAG_DAYS:]
    days = days[drivers.weather_known[days - drivers.first_day]]
    if len(days) < FEWEST_DAYS - _LAG_DAYS:
        raise UnforecastableError(
            f"the weather covers too little of the load's history ({date_of(read[0])} to {date_of(read[-1])}) to learn "
            "its effect. Give the past weather as well as the forecast, or leave out --weather."
        )
    return days[-_MOST_TRAINING_DAYS:]

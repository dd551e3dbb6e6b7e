"""The yardstick: each interval repeats the same time a week before."""

from dataclasses import dataclass

import numpy as np

from meterlens.analyses.forecast.history import Days
from meterlens.analyses.forecast.method import Fitted, Guesses, Past, Training


@dataclass(frozen=True)
class LastWeek:
    days_back: int

    def predict(self, past: Past, day: int) -> Guesses:
        return self.repeated(past, np.array([day]))

    def repeated(self, past: Past, days: Days) -> Guesses:
        rows = days - past.first_day - self.days_back
        load = past.filled[np.where(rows < 0, rows % 7, rows)]
        return Guesses(days, load, np.ones_like(load))


def fit_last_week(training: Training) -> Fitted:
    model = LastWeek(training.horizon.week_days)
    return Fitted(model, model.repeated(training.past, training.days))

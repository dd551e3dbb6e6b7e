"""What every forecasting method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from meterlens.analyses.forecast.drivers import Drivers
from meterlens.analyses.forecast.history import Days, Floats, Horizon


@dataclass(frozen=True)
class Past:
    """Scaled load, days × slots, up to the moment of issue."""

    first_day: int
    trusted: Floats  # NaN where unknown or faulty
    filled: Floats


@dataclass(frozen=True)
class Training:
    past: Past
    days: Days  # those fit to learn from
    first_forecast_day: int
    horizon: Horizon
    drivers: Drivers
    seed: int


@dataclass(frozen=True)
class Guesses:
    """Scaled forecasts of some days."""

    days: Days
    load: Floats  # days × slots
    novelty: Floats  # the same shape: the error to expect, relative to that of a familiar day


class Model(Protocol):
    def predict(self, past: Past, day: int) -> Guesses: ...


@dataclass(frozen=True)
class Fitted:
    model: Model
    held_out: Guesses  # of training days, each made without that day's load


@dataclass(frozen=True)
class Method:
    fit: Callable[[Training], Fitted]
    uses_weather: bool = True
    follows_errors: bool = False  # whether forecasts are moved by a share of the latest errors

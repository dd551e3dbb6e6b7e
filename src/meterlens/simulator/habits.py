"""When each kind of simulated customer uses power, and how the weather changes that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meterlens.simulator.weather import Weather

Busy = tuple[tuple[float, float, float], ...]  # from hour, to hour, load above the base


@dataclass(frozen=True)
class Habit:
    base: float
    weekday: Busy
    weekend: Busy
    heating_per_degree: float = 0.012
    cooling_per_degree: float = 0.015


HABITS = {
    "commuter home": Habit(0.3, ((6.3, 8, 0.8), (17.5, 22.3, 1.7)), ((8.5, 14, 0.9), (17, 22.8, 1.4))),
    "daytime home": Habit(0.3, ((7.5, 21.5, 0.7), (10.5, 14, 1.1)), ((8, 21.5, 0.7), (11, 14, 1.1))),
    "storage-heated home": Habit(0.2, ((0, 6, 2.4), (17.5, 22, 0.5)), ((0, 6, 2.4), (9, 22, 0.35)), 0.06, 0.005),
    "electric-car home": Habit(0.2, ((6.5, 8, 0.4), (18, 22, 0.7), (21.5, 25, 1.9)), ((9, 22, 0.5), (21.5, 25, 1.2))),
    "office": Habit(0.35, ((8, 17.5, 1.7),), ((9, 13, 0.15),), 0.008, 0.04),
    "restaurant": Habit(0.3, ((10.5, 14.5, 1.3), (17, 23, 1.6)), ((10, 15, 1.6), (17, 23.7, 1.9)), 0.005, 0.03),
    "factory": Habit(1.0, ((6, 22, 0.22),), ((6, 14, 0.05),), 0.002, 0.006),
}
_HEATING_BELOW_C, _COOLING_ABOVE_C, _TYPICAL_HEATING_DEGREES = 15, 21, 5
_RAMP_HOURS = 0.35


def _level(habit: Habit, busy: Busy, hours: NDArray[np.float64]) -> NDArray[np.float64]:
    level = np.full(hours.shape, habit.base)
    for start, end, height in busy:
        hours_from_middle = np.abs((hours - (start + end) / 2 + 12) % 24 - 12)
        level += height / (1 + np.exp((hours_from_middle - (end - start) / 2) / _RAMP_HOURS))
    return level


def day_shapes(habit: Habit, hours: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weekday and weekend load at these hours, as a multiple of the week's mean load."""
    whole_day = np.arange(0, 24, 0.25)
    mean = (5 * _level(habit, habit.weekday, whole_day).mean() + 2 * _level(habit, habit.weekend, whole_day).mean()) / 7
    return np.stack([_level(habit, habit.weekday, hours), _level(habit, habit.weekend, hours)]) / mean


def weather_factor(habit: Habit, weather: Weather, hours: NDArray[np.float64]) -> NDArray[np.float64]:
    """Days × hours."""
    temperature_c = weather.temperature_c(hours)
    heating = np.maximum(_HEATING_BELOW_C - temperature_c, 0) - _TYPICAL_HEATING_DEGREES
    cooling = np.maximum(temperature_c - _COOLING_ABOVE_C, 0)
    return 1 + habit.heating_per_degree * heating + habit.cooling_per_degree * cooling


def is_weekend(weather: Weather) -> NDArray[np.intp]:
    """1 or 0 per day, to index `day_shapes`."""
    return (~np.is_busday(weather.date)).astype(np.intp)

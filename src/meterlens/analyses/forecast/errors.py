"""A method's own past errors: they set its band, and can correct its next forecast."""

from dataclasses import dataclass

import numpy as np

from meterlens.analyses.forecast.history import HOURS, Days, Floats, Horizon, hourly
from meterlens.analyses.forecast.method import Guesses, Past

_BAND_QUANTILES = (0.1, 0.9)
_BAND_DAYS = 365
_RECENT_DAYS = 14
_LATEST_SHARE, _RECENT_SHARE = 0.15, 0.5  # of the latest error and the mean recent one, added to a forecast
_LARGEST_FOLLOWED = 1.0  # one strange day must not move the next fortnight
_RECENT_POWER = 0.6  # how closely the band follows the size of the recent errors
# Held-out errors flatter a method, which saw the days on both sides and chose its settings on them.
_OPTIMISM = 1.03
_HANDICAP_DAYS = 2  # in a short history, those that are followed overstate the errors to come
_TINY = 1e-9


@dataclass(frozen=True)
class Band:
    forecast: Floats
    p10: Floats
    p90: Floats


class ErrorRecord:
    """Scaled forecasts made without their day's load: those held out in fitting, then those issued since."""

    def __init__(self, held_out: Guesses, past: Past, horizon: Horizon, follows_errors: bool, last_day: int) -> None:
        slots = held_out.load.shape[1]
        self._back = horizon.days_back(slots) + np.arange(_RECENT_DAYS)[:, None]
        self._follows_errors = follows_errors
        self._first_day = past.first_day - int(self._back.max())
        self._raw, self._issued, self._novelty = np.full((3, last_day - self._first_day + 1, slots), np.nan)
        days, raw, novelty = held_out.days[-_BAND_DAYS:], held_out.load[-_BAND_DAYS:], held_out.novelty[-_BAND_DAYS:]
        issued = self._enter(Guesses(days, raw, novelty), past)

        errors = (past.trusted[days - past.first_day] - issued) / novelty
        by_hour = hourly(_slot_means(np.abs(errors)))
        smoothed = np.convolve(np.pad(by_hour, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        self._usual_size = np.repeat(np.maximum(smoothed, 0.1 * by_hour.mean()) + _TINY, slots // HOURS)
        relative = errors / (self._usual_size * self._recent_size(days, past))
        low, high = np.quantile(relative[~np.isnan(relative)], _BAND_QUANTILES)
        # The band is centred on the forecast, since a bias in few past errors says little about the next.
        self._half_width = (high - low) / 2 * _OPTIMISM * len(days) / (len(days) + _HANDICAP_DAYS * follows_errors)

    def issue(self, guesses: Guesses, past: Past) -> Band:
        forecast = self._enter(guesses, past)
        reach = self._half_width * self._usual_size * self._recent_size(guesses.days, past) * guesses.novelty
        return Band(forecast, forecast - reach, forecast + reach)

    def _enter(self, guesses: Guesses, past: Past) -> Floats:
        rows = guesses.days - self._first_day
        self._raw[rows], self._novelty[rows], self._issued[rows] = guesses.load, guesses.novelty, guesses.load
        if self._follows_errors:
            errors = self._recent(past.trusted, past.first_day, guesses.days) - self._own(self._raw, guesses.days)
            errors = np.nan_to_num(errors).clip(-_LARGEST_FOLLOWED, _LARGEST_FOLLOWED)
            self._issued[rows] += _LATEST_SHARE * errors[:, 0] + _RECENT_SHARE * errors.mean(axis=1)
        return self._issued[rows]

    def _recent_size(self, days: Days, past: Past) -> Floats:
        """Days × 1: the errors before each day, against the usual ones."""
        errors = self._recent(past.trusted, past.first_day, days) - self._own(self._issued, days)
        sizes = np.abs(errors) / (self._own(self._novelty, days) * self._usual_size)
        return np.maximum(np.nan_to_num(sizes, nan=1).mean(axis=(1, 2)), 0.1)[:, None] ** _RECENT_POWER

    def _own(self, values: Floats, days: Days) -> Floats:
        return self._recent(values, self._first_day, days)

    def _recent(self, values: Floats, first_day: int, days: Days) -> Floats:
        """Days × lags × slots: the latest values known when each day's forecast was issued."""
        rows = days[:, None, None] - first_day - self._back
        return np.where(rows < 0, np.nan, values[np.maximum(rows, 0), np.arange(values.shape[1])])


def _slot_means(values: Floats) -> Floats:
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)

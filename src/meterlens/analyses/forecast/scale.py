"""The scale on which load is modelled, so that one set of settings suits loads of any size and sign."""

from dataclasses import dataclass

import numpy as np

from meterlens.analyses.forecast.history import Floats

_LOG_FROM_SHARE = 0.05  # of the mean load: a load that falls lower is modelled as it is
_LOG_UP_TO_SWING = 4  # so is one whose daily peak is more times its trough, or the troughs' noise would rule


@dataclass(frozen=True)
class Scale:
    """Logarithmic above the knee and linear below it, in units of the usual change from one day to the next."""

    knee: float
    step: float = 1.0

    @staticmethod
    def of(load: Floats) -> "Scale":
        """For a days × slots load without gaps."""
        size, lowest = np.abs(load).mean(), np.quantile(load, 0.002)
        swings = np.median(load.max(axis=1) - _LOG_UP_TO_SWING * load.min(axis=1)) > 0
        knee = float(lowest / 2 if lowest > _LOG_FROM_SHARE * size and not swings else 10 * np.abs(load).max() or 1)
        scaled = Scale(knee).scaled(load)
        return Scale(knee, max(1.5 * np.abs(np.diff(scaled, axis=0)).mean(), 0.01 * scaled.std(), 1e-9))

    def scaled(self, load: Floats) -> Floats:
        ratio = load / self.knee
        return (np.log(np.maximum(ratio, 1)) + np.minimum(ratio, 1)) / self.step

    def load(self, scaled: Floats) -> Floats:
        value = scaled * self.step
        return self.knee * (np.exp(np.maximum(value, 1) - 1) + np.minimum(value, 1) - 1)

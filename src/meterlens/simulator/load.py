"""The load of the simulated utility's whole grid, of which its customers are a sample."""

import numpy as np
import polars as pl

from meterlens.simulator.habits import HABITS, day_shapes, is_weekend, weather_factor
from meterlens.simulator.population import KINDS
from meterlens.simulator.weather import HOUR_MIDDLES, stamps, weather

_GRID_CUSTOMERS = 200_000


def grid_load(days: int, seed: int) -> pl.DataFrame:
    """Hourly load in MW: the kinds' habits under the same weather, with a drift that nothing explains."""
    climate, hours = weather(days, seed), HOUR_MIDDLES
    load_mw = np.zeros((days, 24))
    for kind, (share, kwh_per_day, _) in KINDS.items():
        shapes = np.mean([day_shapes(HABITS[kind], hours + shift) for shift in (-0.7, 0, 0.7)], axis=0)
        mean_mw = _GRID_CUSTOMERS * share * kwh_per_day / 24 / 1000
        load_mw += mean_mw * shapes[is_weekend(climate)] * weather_factor(HABITS[kind], climate, hours)
    shocks = np.random.default_rng([seed, 3]).normal(size=(2, load_mw.size))
    memory = 0.96 ** np.arange(120)
    drift = np.convolve(shocks[0], memory / np.linalg.norm(memory))[: load_mw.size]
    load = load_mw.ravel() * np.exp(0.015 * drift + 0.006 * shocks[1])
    return pl.DataFrame({"timestamp": stamps(climate.date, 60), "load": load.round(2)})

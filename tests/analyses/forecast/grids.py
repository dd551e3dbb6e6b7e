"""Small made-up grids whose load is a known function of the hour, the weekday and the temperature."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2024, 4, 8)  # a Monday
STAMP = pl.col("timestamp")


def day(number, hour=0):
    return START + timedelta(days=number, hours=hour)


def grid(days=50, minutes=60, seed=0, start=START):
    """Columns timestamp, load and temperature. The noise is 1% of the load."""
    rng = np.random.default_rng(seed)
    stamps = pl.datetime_range(start, start + timedelta(days=days), f"{minutes}m", closed="left", eager=True)
    hours = np.arange(len(stamps)) * minutes / 60
    temperature = 22 + rng.normal(0, 4, days)[hours.astype(int) // 24] - 4 * np.cos(2 * np.pi * (hours - 3) / 24)
    shape = 100 - 25 * np.cos(2 * np.pi * (hours - 4) / 24) - 20 * (stamps.dt.weekday().to_numpy() > 5)
    load = (shape + 2 * temperature) * rng.normal(1, 0.01, len(hours))
    return pl.DataFrame({"timestamp": stamps, "load": load, "temperature": temperature})


def load_of(table, before=None):
    return table.filter(before is None or STAMP.lt(before)).drop("temperature")


def weather_of(table):
    return table.select("timestamp", "temperature")


def changed(table, first, last, value, column="load"):
    inside = STAMP.is_between(first, last, closed="left")
    return table.with_columns(pl.when(inside).then(value).otherwise(column).alias(column))


def meters(count=6, days=35):
    """Readings of meters that follow one grid, each at its own size."""
    load = grid(days)
    return pl.concat(
        load.select(meter_id=pl.lit(f"m{number}"), timestamp="timestamp", kwh=pl.col("load") * (number + 1) / 100)
        for number in range(count)
    )


def mape(result, truth):
    both = result.forecast.join(truth, on="timestamp")
    assert both.height == result.forecast.height
    return 100 * (both["forecast"] / both["load"] - 1).abs().mean()

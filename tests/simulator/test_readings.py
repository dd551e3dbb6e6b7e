from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from meterlens.runtime.threads import thread_limit
from meterlens.simulator import population
from meterlens.simulator.readings import simulated_readings
from meterlens.simulator.weather import weather

CUSTOMERS = population.customers(300)
HOUR = pl.col("timestamp").dt.hour()


@pytest.fixture(scope="module")
def blocks():
    return simulated_readings(CUSTOMERS, 120, 60).collect()


@pytest.fixture(scope="module")
def readings(blocks):
    faults = pl.concat(block.faults for block in blocks)
    sound = pl.concat(block.readings for block in blocks).join(faults, on=["meter_id", "timestamp"], how="anti")
    return sound.join(CUSTOMERS, left_on="meter_id", right_on="customer_id")


def mean_kwh(readings, kind, *conditions):
    return readings.filter(pl.col("kind") == kind, *conditions)["kwh"].mean()


def test_kinds_keep_their_habits(readings):
    is_weekend = pl.col("timestamp").dt.weekday() > 5
    assert mean_kwh(readings, "office", ~is_weekend) > 2 * mean_kwh(readings, "office", is_weekend)
    assert mean_kwh(readings, "commuter home", HOUR == 19) > 3 * mean_kwh(readings, "commuter home", HOUR == 3)
    heated, month = "storage-heated home", pl.col("timestamp").dt.month()
    assert mean_kwh(readings, heated, HOUR == 3) > 5 * mean_kwh(readings, heated, HOUR == 13)
    assert mean_kwh(readings, heated, month == 12) > 1.3 * mean_kwh(readings, heated, month == 9)


def test_only_solar_homes_export_and_only_by_day(readings):
    exporting = readings.filter(pl.col("kwh_exported") > 0)
    assert set(exporting["meter_id"]) == set(CUSTOMERS.filter(pl.col("solar_kw") > 0)["customer_id"])
    assert exporting.select(HOUR.is_between(5, 19).all()).item()


def test_the_listed_gaps_are_exactly_what_is_missing(blocks):
    gaps = pl.concat(block.faults for block in blocks).filter(pl.col("fault") != "spike")
    last = pl.col("timestamp") + pl.duration(hours=pl.col("intervals") - 1)
    missing = gaps.select("meter_id", pl.datetime_ranges("timestamp", last, timedelta(hours=1))).explode("timestamp")
    present = pl.concat(block.readings for block in blocks)
    assert missing.height > 0
    assert missing.join(present, on=["meter_id", "timestamp"]).is_empty()
    assert missing.height + present.height == 300 * 120 * 24


def test_threads_change_nothing(blocks):
    with thread_limit(1):
        again = simulated_readings(CUSTOMERS, 120, 60).collect()
    assert len(blocks) > 1
    assert all(one.readings.equals(other.readings) for one, other in zip(blocks, again, strict=True))


def test_a_dates_weather_is_the_same_in_a_short_and_a_long_history():
    np.testing.assert_allclose(weather(30, 0).mean_c, weather(700, 0, days_ahead=7).mean_c[-37:-7])

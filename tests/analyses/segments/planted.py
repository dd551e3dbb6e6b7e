"""Readings with known shapes. A meter's id starts with its kind."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

HOURS = np.arange(24)


def raised(base, hours, by):
    return base + by * np.isin(HOURS, hours)


SHAPES = {
    "evening": raised(0.3, [18, 19, 20], 1.5),
    "night": raised(0.2, [23, 0, 1, 2, 3, 4], 3.0),
    "office": raised(0.5, range(8, 17), 4.0),
    "morning": raised(0.3, [6, 7, 8], 1.5),
    "flat": np.ones(24),
}
MONDAY = datetime(2025, 1, 6)


def meter(meter_id, day_kw, days=28, start=MONDAY, minutes=60, noise=0.15, seed=0):
    """`day_kw` is 24 hourly loads, or a row of them for each day."""
    kw = np.broadcast_to(day_kw, (days, 24)).repeat(60 // minutes, axis=1).ravel()
    kw = kw * np.random.default_rng([seed, *meter_id.encode()]).uniform(1 - noise, 1 + noise, len(kw))
    stamps = pl.datetime_range(start, start + timedelta(days=days), f"{minutes}m", closed="left", eager=True)
    return pl.DataFrame({"meter_id": meter_id, "timestamp": stamps, "kwh": kw * minutes / 60})


def readings(counts, **options):
    """Meters of one kind differ in size, and offices rest at weekends."""
    days, first = options.get("days", 28), options.get("start", MONDAY).weekday()
    weekend = ((np.arange(days) + first) % 7 >= 5)[:, None]
    shapes = SHAPES | {"office": np.where(weekend, 0.5, SHAPES["office"])}
    return pl.concat(
        meter(f"{kind}-{number:02}", shapes[kind] * (1 + number / 4), **options)
        for kind, count in counts.items()
        for number in range(count)
    )


def by_kind(table, column):
    """The values that each kind of meter has in a column."""
    kinds = table.group_by(kind=pl.col("meter_id").str.split("-").list.first()).agg(pl.col(column).unique().sort())
    return dict(kinds.iter_rows())


def row_of(table, meter_id):
    return table.row(by_predicate=pl.col("meter_id") == meter_id, named=True)

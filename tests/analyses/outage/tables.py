"""Small tables with a planted cause of sensitivity."""

from datetime import date, timedelta

import numpy as np
import polars as pl

QUICK = {"trees": 20, "folds": 3}


def customers(count=1500, seed=0, cause="calls"):
    """Sensitivity follows `cause` and the trade; the other columns are noise, gaps and constants."""
    rng = np.random.default_rng(seed)
    counts = {"calls": rng.poisson(1, count), "visits": rng.poisson(1, count)}
    trade = rng.choice(["home", "shop", "bakery"], count, p=[0.6, 0.3, 0.1])
    log_odds = -5 + 1.5 * counts[cause] + 2 * (trade == "bakery")
    return pl.DataFrame(
        {
            "customer_id": [f"{seed}{number:05}" for number in range(count)],
            "feeder_id": [f"F{number % 5}" for number in range(count)],
            **counts,
            "trade": trade,
            "kwh": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(5, 1, count).round(1)),
            "joined": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 900, count)],
            "country": "CH",
            "notes": pl.Series([None] * count, dtype=pl.String),
            "label": (rng.random(count) < 1 / (1 + np.exp(-log_odds))).astype(int),
        },
        nan_to_null=True,
    )

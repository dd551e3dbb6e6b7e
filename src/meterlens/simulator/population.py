"""The simulated utility's customers. Every other simulated table is about these."""

from datetime import date

import numpy as np
import polars as pl

# kind: (share of customers, typical kWh a day, is a business)
KINDS = {
    "commuter home": (0.30, 9.0, False),
    "daytime home": (0.20, 11.0, False),
    "storage-heated home": (0.14, 28.0, False),
    "electric-car home": (0.10, 17.0, False),
    "office": (0.13, 90.0, True),
    "restaurant": (0.07, 130.0, True),
    "factory": (0.06, 420.0, True),
}
TODAY = date(2025, 12, 31)  # the last day of every simulated history
CUSTOMERS_PER_FEEDER = 50
SOLAR_SHARE_OF_HOMES = 0.12


def customers(count: int, seed: int = 0) -> pl.DataFrame:
    """One row per customer. `kind`, `kwh_per_day` and `solar_kw` are the truth that a utility would not know."""
    rng = np.random.default_rng([seed, 0])
    shares, typical_kwh, is_business = (np.array(column) for column in zip(*KINDS.values(), strict=True))
    kind = rng.choice(len(KINDS), count, p=shares)
    business = is_business[kind]
    kwh_per_day = typical_kwh[kind] * rng.lognormal(0, np.where(business, 0.7, 0.35))
    has_solar = ~business & (rng.random(count) < SOLAR_SHARE_OF_HOMES)
    age_days = 60 + rng.exponential(2600, count).clip(max=12_000).astype(int)
    feeder = rng.integers(0, max(2, count // CUSTOMERS_PER_FEEDER), count)
    return pl.DataFrame(
        {
            "customer_id": "C" + pl.int_range(1, count + 1, eager=True).cast(pl.String).str.zfill(8),
            "customer_class": pl.Series(["home", "business"]).gather(business.astype(int)),
            "feeder_id": "F" + pl.Series(feeder + 1).cast(pl.String).str.zfill(4),
            "capacity_kva": np.ceil(np.maximum(kwh_per_day * rng.uniform(0.2, 0.4, count), 6)),
            "opened_on": np.datetime64(TODAY) - age_days.astype("timedelta64[D]"),
            "life_support": ~business & (rng.random(count) < 0.005),
            "kind": pl.Series(list(KINDS)).gather(kind),
            "kwh_per_day": kwh_per_day.round(2),
            "solar_kw": (has_solar * rng.uniform(2.5, 7, count)).round(1),
        }
    )

"""Load segments as an analyst would make them with pandas and scikit-fuzzy: `python pandas_segments.py CSV K`."""

import sys

import numpy as np
import pandas as pd
from skfuzzy.cluster import cmeans

STARTS = 10


def main(path, k):
    readings = pd.read_csv(path, engine="pyarrow", dtype={"meter_id": "string"})  # pandas' fastest reader
    load = readings.pivot(index="timestamp", columns="meter_id", values="kwh")
    del readings
    load = load.interpolate(limit=2, limit_area="inside")
    median = load.rolling(5, center=True, min_periods=1).median()
    deviation = (load - median).abs()
    spike = (deviation > 3 * deviation.rolling(5, center=True, min_periods=1).median()) & (
        load > 5 * load.quantile(0.99)
    )
    load = load.mask(spike, median)
    hourly = load.groupby(load.index.hour).mean()
    shapes = np.sqrt(hourly / hourly.sum()).dropna(axis=1)
    runs = (cmeans(shapes.to_numpy(), k, 1.3, error=1e-4, maxiter=300, seed=seed) for seed in range(STARTS))
    memberships = min(runs, key=lambda run: run[4][-1])[1]
    pd.DataFrame({"meter_id": shapes.columns, "segment": memberships.argmax(axis=0) + 1}).to_csv(
        sys.stdout, index=False
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

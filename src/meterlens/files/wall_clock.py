"""From UTC to the customer's wall clock."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def in_zone(utc_s: NDArray[np.int64], zone: str) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Wall-clock seconds, and which of them lie in the second pass of a repeated hour."""
    instant = pl.Series(utc_s * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    wall = instant.dt.replace_time_zone(None)
    first_time = wall.dt.replace_time_zone(zone, ambiguous="earliest")
    return wall.dt.epoch("s").to_numpy(), (first_time != instant).to_numpy()

"""Who drew the system peak."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.meters.hourly import HourlyDays
from meterlens.meters.system_load import LARGE_SHARE, PeakHour, hourly_milliwatts


@dataclass(frozen=True)
class PeakDay:
    """What some meters drew on the day of the peak."""

    milliwatts: NDArray[np.int64]  # clusters × hours, with a last row for what is in no cluster
    large_meters: pl.DataFrame  # meter_id, cluster and kw of each that makes over LARGE_SHARE of the peak

    @classmethod
    def of(cls, hourly: HourlyDays, cluster_of_day: NDArray[np.intp], k: int, peak: PeakHour) -> "PeakDay":
        on_day = hourly.day == peak.day
        kw, clusters = hourly.kw[on_day], cluster_of_day[on_day]
        meter_ids = pl.Series(hourly.meter_ids, dtype=pl.String).gather(hourly.meter[on_day])
        meters = pl.DataFrame({"meter_id": meter_ids, "cluster": clusters, "kw": kw[:, peak.hour].astype(np.float64)})
        large = meters.filter(pl.col("kw").fill_nan(0) > LARGE_SHARE * peak.kw)
        return cls(hourly_milliwatts(kw, clusters, k + 1), large)

    def merge(self, other: "PeakDay") -> "PeakDay":
        return PeakDay(self.milliwatts + other.milliwatts, pl.concat([self.large_meters, other.large_meters]))

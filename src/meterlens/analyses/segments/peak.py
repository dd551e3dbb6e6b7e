"""The hour in which all meters together drew most, and who drew it. Sums are in whole milliwatts, so are exact."""

from dataclasses import dataclass
from datetime import date, datetime, time

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.meters.hourly import HOURS, HourlyDays

LARGE_SHARE = 0.05
MILLIWATTS_PER_KW = 10**6
_HOUR_COLUMNS = [str(hour) for hour in range(HOURS)]


@dataclass(frozen=True)
class PeakHour:
    day: date
    hour: int
    kw: float

    @property
    def start(self) -> datetime:
        return datetime.combine(self.day, time(self.hour))


def _milliwatts(kw: NDArray[np.float32]) -> pl.DataFrame:
    whole = np.rint(np.nan_to_num(kw).astype(np.float64) * MILLIWATTS_PER_KW).astype(np.int64)
    return pl.DataFrame(whole, _HOUR_COLUMNS, orient="row")


def system_load(hourly: HourlyDays) -> pl.DataFrame:
    """A row per date, a column per hour."""
    return _milliwatts(hourly.kw).group_by(date=pl.Series(hourly.day).cast(pl.Date)).sum()


def highest_hour(loads: pl.DataFrame) -> PeakHour:
    """From the `system_load` of every batch."""
    total = loads.group_by("date").sum().sort("date")
    milliwatts = total.drop("date").to_numpy()
    day, hour = divmod(int(milliwatts.argmax()), HOURS)
    return PeakHour(total["date"][day], hour, max(milliwatts[day, hour], 1) / MILLIWATTS_PER_KW)


@dataclass(frozen=True)
class PeakDay:
    """What some meters drew on the day of the peak."""

    milliwatts: NDArray[np.int64]  # clusters × hours, with a last row for what is in no cluster
    large_meters: pl.DataFrame  # meter_id, cluster and kw of each that makes over LARGE_SHARE of the peak

    @classmethod
    def of(cls, hourly: HourlyDays, cluster_of_day: NDArray[np.intp], k: int, peak: PeakHour) -> "PeakDay":
        on_day = hourly.day.astype("datetime64[D]") == np.datetime64(peak.day)
        kw, clusters = hourly.kw[on_day], cluster_of_day[on_day]
        milliwatts = np.zeros((k + 1, HOURS), np.int64)
        np.add.at(milliwatts, clusters, _milliwatts(kw).to_numpy())
        meter_ids = pl.Series(hourly.meter_ids, dtype=pl.String).gather(hourly.meter[on_day])
        meters = pl.DataFrame({"meter_id": meter_ids, "cluster": clusters, "kw": kw[:, peak.hour].astype(np.float64)})
        return cls(milliwatts, meters.filter(pl.col("kw").fill_nan(0) > LARGE_SHARE * peak.kw))

    def merge(self, other: "PeakDay") -> "PeakDay":
        return PeakDay(self.milliwatts + other.milliwatts, pl.concat([self.large_meters, other.large_meters]))

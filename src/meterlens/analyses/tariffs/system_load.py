"""The hourly load of all meters together, with gaps estimated."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from meterlens.analyses.tariffs.gaps import FullDays
from meterlens.analyses.tariffs.kernels import MILLIWATTS_PER_KW, Floats, Ints, add_up_hours

LARGE_SHARE = 0.05


@dataclass(frozen=True)
class Peak:
    day: int
    hour: int
    kw: float

    @property
    def start(self) -> datetime:
        return datetime(1970, 1, 1) + timedelta(days=self.day, hours=self.hour)


@dataclass(frozen=True)
class SystemLoad:
    day: Ints  # sorted
    milliwatts: Ints  # days × 24

    @staticmethod
    def of(days: FullDays) -> "SystemLoad":
        """The second pass of a repeated hour is left out."""
        rows = days.day_count.sum() if days.interval_minutes <= 60 else 0
        dates, target_row = np.unique(days.day[:rows], return_inverse=True)
        milliwatts = np.zeros((len(dates), 24), np.int64)
        add_up_hours(np.ascontiguousarray(days.kwh), target_row, milliwatts)
        return SystemLoad(dates, milliwatts)

    @staticmethod
    def merged(parts: Sequence["SystemLoad"]) -> "SystemLoad":
        dates = np.unique(np.concatenate([part.day for part in parts]))
        milliwatts = np.zeros((len(dates), 24), np.int64)
        for part in parts:
            milliwatts[np.searchsorted(dates, part.day)] += part.milliwatts
        return SystemLoad(dates, milliwatts)

    @property
    def kw(self) -> Floats:
        return self.milliwatts / MILLIWATTS_PER_KW

    def peak(self) -> Peak:
        row, hour = divmod(int(self.milliwatts.argmax()), 24)
        return Peak(int(self.day[row]), hour, float(self.kw[row, hour]))


def large_shares(days: FullDays, meter_ids: Sequence[str], peak: Peak) -> dict[str, float]:
    """The meters that make a large share of a peak."""
    rows = np.flatnonzero(days.day[: days.day_count.sum()] == peak.day)
    slots = days.kwh.shape[1] // 24
    kw = days.kwh[rows, peak.hour * slots : (peak.hour + 1) * slots].sum(axis=1)
    large = kw > LARGE_SHARE * peak.kw
    return {
        meter_ids[meter]: float(own / peak.kw) for meter, own in zip(days.meter[rows[large]], kw[large], strict=True)
    }

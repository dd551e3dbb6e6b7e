"""The work on one batch of meters: their load in the window."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.analyses.hours import DAY_MINUTES, Hours
from meterlens.analyses.segments.model import SegmentModel, segment_column
from meterlens.meters.curves import DayCurves
from meterlens.meters.system_load import MILLIWATTS_PER_KW
from meterlens.problems import Finding

BASE_QUANTILE = 0.1
SILENT_DAYS = 14  # a meter that stopped this long before the others may have lost its customer


@dataclass(frozen=True)
class Candidates:
    meters: pl.DataFrame  # meter_id, segment, base_kw, kwh_per_day
    above_base_kw: NDArray[np.float32]  # meters × high-demand days × intervals of the window; 0 where unknown
    findings: tuple[Finding, ...]


def daily_demand(window: Hours, curves: DayCurves) -> pl.DataFrame:
    """Per day: the window's mean load over the meters that were read, and those same meters' usual load."""
    curves = _sound_days(curves)
    kw = _window_kw(curves, window, min(curves.interval_minutes, 60)).mean(axis=1)
    read = ~np.isnan(kw)
    usual_kw = curves.sum_by_meter(np.where(read, kw, 0)) / np.maximum(curves.sum_by_meter(read), 1)
    loads = {"load": kw[read], "usual": usual_kw[curves.meter_of_row[read]]}
    whole = {name: np.rint(values * MILLIWATTS_PER_KW).astype(np.int64) for name, values in loads.items()}
    return pl.DataFrame({"day": curves.day[read], **whole}).group_by("day").sum()


def candidates(
    window: Hours,
    step_minutes: int,
    days: NDArray[np.int64],
    last_day: int,
    model: SegmentModel | None,
    curves: DayCurves,
) -> Candidates:
    """The meters that were read in the window on at least half of the sorted `days`, and still near `last_day`."""
    meter_count, sound = len(curves.meter_ids), _sound_days(curves)
    rows = np.flatnonzero(np.isin(sound.day, days))
    place = (sound.meter_of_row[rows], np.searchsorted(days, sound.day[rows]))

    def by_meter_and_day(values: NDArray[np.float64]) -> NDArray[np.float32]:
        spread = np.full((meter_count, len(days), values.shape[1]), np.nan, np.float32)
        spread[place] = values
        return spread

    window_kw = by_meter_and_day(_window_kw(sound, window, step_minutes)[rows])
    day_kw = sound.kwh[rows] * (60 / sound.interval_minutes)
    if sound.kwh_exported is not None:  # while panels export, the meter does not see the base load
        day_kw[sound.kwh_exported[rows] > 0] = np.nan
    base_kw = _low_quantile(by_meter_and_day(day_kw).reshape(meter_count, -1))
    enough = 2 * (~np.isnan(window_kw).any(axis=2)).sum(axis=1) >= len(days)
    day_kwh = np.nansum(sound.kwh, axis=1)
    meters = pl.DataFrame(
        {
            "meter_id": pl.Series(curves.meter_ids, dtype=pl.String),
            "segment": segment_column(model, curves),
            "base_kw": base_kw.astype(np.float64),
            "kwh_per_day": sound.sum_by_meter(day_kwh) / np.maximum(np.diff(sound.first_row), 1),
        }
    )
    left_out = _left_out(curves)
    stopped = enough & (curves.sum_by_meter(curves.day > last_day - SILENT_DAYS) == 0)
    unread = (meter_id for meter_id in meters["meter_id"].filter(~enough) if meter_id not in left_out)
    findings = [Finding(meter_id, "targets.few_days") for meter_id in unread]
    findings += [Finding(meter_id, "targets.runaway") for meter_id in curves.runaways()]
    findings += [Finding(meter_id, "targets.stopped") for meter_id in meters["meter_id"].filter(stopped)]
    kept = enough & ~stopped
    return Candidates(meters.filter(kept), np.fmax(window_kw - base_kw[:, None, None], 0)[kept], tuple(findings))


def _left_out(curves: DayCurves) -> set[str]:
    return {*curves.unusable(), *curves.runaways()}


def _sound_days(curves: DayCurves) -> DayCurves:
    left_out = _left_out(curves)
    sound = np.array([meter_id not in left_out for meter_id in curves.meter_ids], bool)
    kept = sound[curves.meter_of_row] & ~curves.coarse_days() & ~curves.stuck_days()
    return curves if kept.all() else curves.of_rows(kept)


def _window_kw(curves: DayCurves, window: Hours, step_minutes: int) -> NDArray[np.float64]:
    """Rows × steps. A window that crosses midnight belongs to the day on which it starts."""
    minutes = np.arange(window.start_minute // step_minutes * step_minutes, window.stop_minute, step_minutes)
    kw = curves.kwh[:, minutes % DAY_MINUTES // curves.interval_minutes] * (60 / curves.interval_minutes)
    if (late := minutes >= DAY_MINUTES).any():
        followed = (np.diff(curves.day, append=0) == 1) & (np.diff(curves.meter_of_row, append=-1) == 0)
        kw[:, late] = np.where(followed[:, None], np.roll(kw[:, late], -1, axis=0), np.nan)
    return kw


def _low_quantile(kw: NDArray[np.float32]) -> NDArray[np.float32]:
    """Per row, over its known values; NaN sorts last."""
    position = (BASE_QUANTILE * (~np.isnan(kw)).sum(axis=1)).astype(int)
    return np.nan_to_num(np.sort(kw, axis=1)[np.arange(len(kw)), position])

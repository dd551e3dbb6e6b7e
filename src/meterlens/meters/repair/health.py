"""What is wrong with a meter as a whole. These findings change no reading."""

import numpy as np

from meterlens.meters.clock import DAY_S, stamp_text
from meterlens.meters.coverage import missing_slots
from meterlens.meters.curves import DayCurves
from meterlens.meters.grid.series import Flags
from meterlens.meters.repair.evidence import findings_at
from meterlens.meters.repair.survey import Survey, most_by_meter
from meterlens.problems import Finding

_STUCK_SHARE_OF_DAYS = 0.8
_FEWEST_STUCK_DAYS = 5  # a shop may draw only its standby load through a long weekend
_RUNAWAY_TIMES_USUAL = 10
_RUNAWAY_KWH_PER_DAY = 1000  # a holiday home that wakes up also uses ten times its usual
_RUNAWAY_DAYS = 3


def stuck_days(curves: DayCurves, survey: Survey) -> Flags:
    """Per row: whether it is one of several days in a row that each hold a single value."""
    flat = _flat_days(curves, survey) & ~curves.coarse_days()
    carries_on = flat & np.roll(flat, 1) & (np.diff(curves.meter_of_row, prepend=-1) == 0)
    run = np.cumsum(~carries_on)
    return np.bincount(run)[run] >= _FEWEST_STUCK_DAYS


def _flat_days(curves: DayCurves, survey: Survey) -> Flags:
    single = (survey.lowest_kwh == survey.highest_kwh) & (survey.highest_kwh > 0)
    return single & (survey.known >= curves.slots_per_day / 2)


def health_findings(curves: DayCurves, survey: Survey) -> list[Finding]:
    known, days = curves.sum_by_meter(survey.known), np.diff(curves.first_row)
    verdicts: dict[str, Flags] = {
        "no_readings": days == 0,
        "no_imports": known == 0,
        "coarse": curves.sum_by_meter(curves.coarse_days()) == days,
        "all_zero": most_by_meter(curves, survey.highest_kwh) <= 0,
        "stuck": curves.sum_by_meter(_flat_days(curves, survey)) >= _STUCK_SHARE_OF_DAYS * days,
    }
    findings, judged = [], np.zeros(len(days), bool)
    for name, applies in verdicts.items():
        findings += [Finding(curves.meter_ids[meter], f"meters.{name}") for meter in np.flatnonzero(applies & ~judged)]
        judged |= applies
    missing = missing_slots(curves)
    findings += [Finding(curves.meter_ids[one], "meters.gap", int(missing[one])) for one in np.flatnonzero(missing)]
    rows = np.flatnonzero(curves.stuck_days() & ~judged[curves.meter_of_row])
    findings += findings_at(curves, "meters.stuck_days", rows * curves.slots_per_day, survey.kwh[rows])
    return findings + _runaways(curves, survey)


def _runaways(curves: DayCurves, survey: Survey) -> list[Finding]:
    """Meters that climb to many times the use with which they began, and stay there for days."""
    findings = []
    usable = (survey.known >= 0.9 * curves.slots_per_day) & (survey.kwh > 0)
    highest, lowest = (most_by_meter(curves, np.where(usable, sign * survey.kwh, -np.inf)) for sign in (1, -1))
    for meter in np.flatnonzero(highest > np.maximum(_RUNAWAY_KWH_PER_DAY, -lowest * _RUNAWAY_TIMES_USUAL)):
        rows = np.arange(curves.first_row[meter], curves.first_row[meter + 1])
        rows = rows[usable[rows]]
        kwh = survey.kwh[rows]
        usual_kwh = np.quantile(kwh[: max(7, len(kwh) // 4)], 0.75)
        away = rows[kwh > max(_RUNAWAY_KWH_PER_DAY, _RUNAWAY_TIMES_USUAL * usual_kwh)]
        if len(away) >= _RUNAWAY_DAYS:
            total_kwh, since = round(survey.kwh[away].sum(), 6), stamp_text(int(curves.day[away[0]]) * DAY_S)
            findings.append(Finding(curves.meter_ids[meter], "meters.runaway", len(away), total_kwh, since))
    return findings

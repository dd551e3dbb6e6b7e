"""The order in which the rules apply, and the account of what they did."""

from dataclasses import replace

import numpy as np

from meterlens.meters.curves import DayCurves, EnergyAccount, Quality
from meterlens.meters.grid.series import Floats, Integers
from meterlens.meters.repair.evidence import cell_sums, findings_at
from meterlens.meters.repair.gaps import fill_holes
from meterlens.meters.repair.health import health_findings, stuck_days
from meterlens.meters.repair.negatives import negative_cells
from meterlens.meters.repair.spikes import IMPLAUSIBLE, LOWEST_LEVEL_KW, published_spikes, spike_cells
from meterlens.meters.repair.survey import Survey, cells_with, most_by_meter
from meterlens.meters.repair.zeros import false_zero_cells, zero_cells
from meterlens.meters.rules import CleaningRules


def repaired(curves: DayCurves, zeros: str | None, rules: CleaningRules) -> DayCurves:
    """Takes over curves fresh from the grid: their arrays are changed in place, which saves copying every reading."""
    work = _Work(curves)
    survey = Survey.of(curves.kwh)
    exports, faults = negative_cells(curves, survey)
    work.move_to_exports(exports if rules.repair else np.union1d(exports, faults))
    if zeros == "missing":
        work.forget("meters.zeros", np.flatnonzero(zero_cells(work.curves)))
    elif zeros is None and rules.repair:
        work.forget("meters.zeros", false_zero_cells(work.curves, survey))
    if rules.repair:
        work.take_out("meters.negative", faults)
        if rules.spikes == "plausible":
            work.take_out("meters.spike", spike_cells(curves, curves.kwh, survey))
            work.forget_export_spikes()
        work.fill(rules.gap_minutes)
        if rules.spikes == "published":
            work.put("meters.spike", *published_spikes(curves))
    survey = Survey.of(curves.kwh)
    work.check_second_pass(survey, exports, rules)
    return work.finished(survey)


class _Work:
    """One batch under repair. Every change to a reading goes through here, and so into the account."""

    def __init__(self, curves: DayCurves) -> None:
        assert curves.account is not None
        self.curves, self.findings = curves, list(curves.findings)
        self.kwh, self.quality = curves.kwh.ravel(), curves.quality.ravel()
        self.read_kwh, self.dropped_kwh = curves.account.read.copy(), curves.account.dropped.copy()
        self.repaired_kwh, self.filled_kwh = np.zeros((2, len(curves.meter_ids)))
        self._faults: list[tuple[Integers, Floats]] = []

    def move_to_exports(self, cells: Integers) -> None:
        if not len(cells):
            return
        if self.curves.kwh_exported is None:
            self.curves = replace(self.curves, kwh_exported=np.zeros_like(self.curves.kwh))
        assert self.curves.kwh_exported is not None
        exported, sizes = self.curves.kwh_exported.ravel(), -self.kwh[cells]
        # A file with a net column and an export column gives the same energy in both.
        exported[cells] = np.fmax(exported[cells], sizes)
        self.kwh[cells] = 0
        self.read_kwh += cell_sums(self.curves, cells, sizes)
        self.findings += findings_at(self.curves, "meters.export", cells, sizes)

    def forget(self, code: str, zero: Integers) -> None:
        self.findings += findings_at(self.curves, code, zero)
        self.kwh[zero], self.quality[zero] = np.nan, Quality.MISSING

    def take_out(self, code: str, cells: Integers) -> None:
        """Leave a hole for `fill`."""
        self.findings += findings_at(self.curves, code, cells, self.kwh[cells])
        self._faults.append((cells, self.kwh[cells]))
        self.kwh[cells], self.quality[cells] = np.nan, Quality.REPLACED

    def put(self, code: str, cells: Integers, kwh: Floats) -> None:
        self.findings += findings_at(self.curves, code, cells, self.kwh[cells])
        self.repaired_kwh += cell_sums(self.curves, cells, kwh - self.kwh[cells])
        self.kwh[cells], self.quality[cells] = kwh, Quality.REPLACED

    def forget_export_spikes(self) -> None:
        if (exported := self.curves.kwh_exported) is not None:
            cells = spike_cells(self.curves, exported, Survey.of(exported))
            self.findings += findings_at(self.curves, "meters.export_spike", cells, exported.ravel()[cells])
            exported.ravel()[cells] = np.nan

    def fill(self, gap_minutes: int) -> None:
        self.filled_kwh = fill_holes(self.curves, gap_minutes)
        for cells, old_kwh in self._faults:
            mended = self.quality[cells] == Quality.REPLACED
            self.repaired_kwh += cell_sums(self.curves, cells[mended], (self.kwh[cells] - old_kwh)[mended])
            self.dropped_kwh -= cell_sums(self.curves, cells[~mended], old_kwh[~mended])
        filled = cells_with(self.quality, Quality.FILLED)
        self.findings += findings_at(self.curves, "meters.filled", filled, self.kwh[filled])

    def check_second_pass(self, survey: Survey, exports: Integers, rules: CleaningRules) -> None:
        """The repeated hour lies outside the grid, so it is judged by the meter's cleaned first pass."""
        curves, again = self.curves, self.curves.repeated
        if not len(again.row):
            return
        meter, cells = curves.meter_of_row[again.row], again.row * curves.slots_per_day + again.slot
        exporter = np.isin(meter, curves.meter_of_row[exports // curves.slots_per_day]) | (not rules.repair)
        sizes = np.where(exporter & (again.kwh < 0), -again.kwh, 0)
        again.kwh[:], again.kwh_exported[:] = again.kwh + sizes, np.fmax(again.kwh_exported, sizes)
        self.read_kwh += cell_sums(curves, cells, sizes)

        level = most_by_meter(curves, survey.highest_kwh).clip(LOWEST_LEVEL_KW * curves.interval_minutes / 60)
        spike = (again.kwh > IMPLAUSIBLE * level[meter]) & rules.repair & (rules.spikes != "off")
        first_kwh = self.kwh[cells]
        fault = (again.kwh < 0) | spike
        lost = np.isnan(first_kwh) & (fault | (again.kwh == 0))
        mended = fault & ~lost
        self.findings += findings_at(curves, "meters.repeated_hour_fault", cells[fault], again.kwh[fault])
        self.repaired_kwh += cell_sums(curves, cells[mended], (first_kwh - again.kwh)[mended])
        self.dropped_kwh -= cell_sums(curves, cells[lost], again.kwh[lost])
        again.kwh[mended | lost] = first_kwh[mended | lost]
        again.quality[mended], again.quality[lost] = Quality.REPLACED, Quality.MISSING

    def finished(self, survey: Survey) -> DayCurves:
        curves, again = self.curves, self.curves.repeated
        second_pass_kwh = cell_sums(curves, again.row * curves.slots_per_day, np.nan_to_num(again.kwh))
        kept_kwh = curves.sum_by_meter(survey.kwh) + second_pass_kwh
        account = EnergyAccount(self.read_kwh, self.repaired_kwh, self.dropped_kwh, self.filled_kwh, kept_kwh)
        curves = replace(curves, stuck=stuck_days(curves, survey))
        return replace(curves, findings=(*self.findings, *health_findings(curves, survey)), account=account)

"""From rows as read to clean day curves, a batch of whole meters at a time."""

from functools import partial

from meterlens.files.options import ReadOptions
from meterlens.files.rows import ReadingRows, RowBatch
from meterlens.meters.curves import DayCurves, MeterData
from meterlens.meters.grid.curves import day_curves
from meterlens.meters.grid.intervals import intervals_of
from meterlens.meters.repair.steps import repaired
from meterlens.meters.rules import DEFAULT_RULES, CleaningRules
from meterlens.problems import require_choice


def cleaned(rows: ReadingRows, options: ReadOptions, rules: CleaningRules = DEFAULT_RULES) -> MeterData:
    """Nothing is computed until the batches are asked for."""
    return MeterData(rows.batches.flat_map(batch_cleaner(options, rules)), rows.inferred, rows.findings)


def batch_cleaner(options: ReadOptions, rules: CleaningRules) -> partial[list[DayCurves]]:
    """The function that gives a batch's curves: one set for each interval among its meters."""
    if (zeros := options.get("zeros")) is not None:
        require_choice("--zeros", zeros, ("real", "missing"))
    return partial(_clean_batch, zeros=zeros, rules=rules)


def _clean_batch(batch: RowBatch, zeros: str | None, rules: CleaningRules) -> list[DayCurves]:
    return [repaired(curves, zeros, rules) for curves in day_curves(intervals_of(batch, rules.gap_minutes))]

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
    if (zeros := options.get("zeros")) is not None:
        require_choice("--zeros", zeros, ("real", "missing"))
    id_ranges = rows.batches.map(partial(_clean_batch, zeros=zeros, rules=rules))
    return MeterData(id_ranges.flat_map(list), rows.inferred, rows.findings, id_ranges)


def _clean_batch(batch: RowBatch, zeros: str | None, rules: CleaningRules) -> list[DayCurves]:
    """One set of curves for each interval among the batch's meters."""
    return [repaired(curves, zeros, rules) for curves in day_curves(intervals_of(batch, rules.gap_minutes))]

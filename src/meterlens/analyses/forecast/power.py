"""A load without a unit is a power. Taken for energy, it would jump fourfold where 15 minutes give way to an hour."""

from collections.abc import Collection
from dataclasses import replace

from meterlens.files.rows import Inferred, ReadingRows, RowBatch
from meterlens.files.vocabulary import rank_of


def names_series(file: Inferred) -> bool:
    return "meter_id" in file.columns and rank_of(file.columns["meter_id"], "series") is not None


def with_load_as_power(rows: ReadingRows, chosen_roles: Collection[str]) -> ReadingRows:
    """`chosen_roles` are those given with --column. Meters' readings stay energy, as in every other command."""

    def is_bare_load(file: Inferred) -> bool:
        is_load = "load" in chosen_roles or rank_of(file.columns.get("kwh", ""), "load") is not None
        is_meters = "meter_id" in file.columns and not (names_series(file) or "series" in chosen_roles)
        return is_load and not (is_meters or file.unit_stated)

    if not all(map(is_bare_load, rows.inferred)):
        return rows
    inferred = tuple(replace(file, unit="kW") for file in rows.inferred)
    return replace(rows, batches=rows.batches.map(_as_power), inferred=inferred)


def _as_power(batch: RowBatch) -> RowBatch:
    return replace(batch, channels=tuple(replace(channel, is_power=True) for channel in batch.channels))

"""Reading who is on life support, where a miss costs far more than a needless call."""

from dataclasses import replace

import polars as pl

from meterlens.files.table import Table, TableBatches
from meterlens.files.table_cells import parse_flags
from meterlens.files.values.numbers import is_missing


def marked_table(table: Table) -> Table:
    return replace(table, frame=_marked(table.frame))


def marked_batches(table: TableBatches) -> TableBatches:
    return replace(table, batches=table.batches.map(_marked), schema=_marked(table.schema.to_frame()).schema)


def _marked(frame: pl.DataFrame) -> pl.DataFrame:
    """Registers often name the equipment rather than say yes, so any text but a no or a blank is a mark."""
    if "life_support" not in frame:
        return frame
    texts = frame["life_support"].drop_nulls().unique()
    marks = parse_flags(texts).fill_null(~is_missing(texts))
    return frame.with_columns(
        pl.col("life_support").replace_strict(texts, marks, default=False, return_dtype=pl.Boolean)
    )

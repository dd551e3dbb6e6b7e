"""A table with a row for each time of day and a column for each day, rewritten with a row per reading."""

from dataclasses import replace
from functools import partial

import polars as pl

from meterlens.files.raw.frames import frame_chunks
from meterlens.files.raw.table import SAMPLE_ROWS, Heading, RawTable
from meterlens.files.raw.trouble import is_total
from meterlens.files.values.dates import looks_like_date
from meterlens.files.values.times import time_of_day

_MOST_OTHER_COLUMNS = 8  # ids, times and labels, before the first day


def has_day_columns(table: RawTable) -> bool:
    first = next((column for column, name in enumerate(table.names[:_MOST_OTHER_COLUMNS]) if looks_like_date(name)), 0)
    first_cells = [str(table.sampled(column).first()) for column in range(first)]
    has_dates = any(looks_like_date(cell) and not time_of_day(cell) for cell in first_cells)
    return not has_dates and any(":" in cell and time_of_day(cell) for cell in first_cells)


def days_stacked(table: RawTable) -> RawTable:
    """The table is held whole: it has only a day's rows for each meter."""
    columns = range(len(table.names))
    days = {str(column): table.names[column] for column in columns if looks_like_date(table.names[column])}
    others = [str(column) for column in range(int(next(iter(days))))]
    cells = pl.concat(
        pl.DataFrame({str(column): texts.values.gather(texts.codes).cast(str) for column, texts in chunk.texts.items()})
        for chunk in table.scan(columns)
    )
    is_summary = [any(is_total(text or "") for text in row) for row in cells.select(others).iter_rows()]
    stacked = cells.filter(~pl.Series(is_summary)).unpivot(list(days), index=others)
    stacked = stacked.with_columns(pl.col("variable").replace(days))
    stacked.columns = [str(column) for column in range(stacked.width)]
    heading = Heading(table.source, (*table.names[: len(others)], "date", "value"))
    chunks = partial(frame_chunks, stacked.lazy(), stacked.height, stacked.width, 0)
    return replace(table, heading=heading, sample=stacked.head(SAMPLE_ROWS), chunks=chunks, frame=None)

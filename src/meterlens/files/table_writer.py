"""Writing a table as CSV that a spreadsheet opens safely, or as Parquet."""

import codecs
from itertools import chain
from pathlib import Path

import polars as pl
import polars.selectors as cs

from meterlens.files.batches import BatchedTable

# Text that already has the guard before such a sign gains another, so that reading back removes exactly one.
_LOOKS_LIKE_FORMULA = r"^('*[=+\-@\t\r])"


def _as_text(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    # Searching is five times as fast as replacing, and hardly ever finds one.
    return cells.str.replace(_LOOKS_LIKE_FORMULA, "'${1}") if cells.str.contains(_LOOKS_LIKE_FORMULA).any() else cells


def write_table(table: pl.DataFrame | BatchedTable, path: Path) -> None:
    if path.suffix == ".parquet":
        table.lazy().sink_parquet(path)
        return
    frames = [table] if isinstance(table, pl.DataFrame) else table.frames.stream(f"Writing {path.name}")
    names = _as_text(pl.Series(table.schema.names()))
    header = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # without it Excel reads the text in a local code page
        for frame in chain([header], frames):
            guarded = frame.with_columns(map(_as_text, frame.select(cs.string(include_categorical=True) | cs.enum())))
            guarded.fill_nan(None).write_csv(file, include_header=frame is header, datetime_format="%Y-%m-%dT%H:%M:%S")

"""The sheets of xlsx and xls workbooks, as tables of text."""

import io
import re
import zipfile
import zlib
from functools import partial, reduce
from pathlib import Path

import fastexcel
import polars as pl

from meterlens.files import limits
from meterlens.files.raw.frames import frame_chunks
from meterlens.files.raw.header import find_header
from meterlens.files.raw.sources import File
from meterlens.files.raw.table import SAMPLE_ROWS, Heading, RawTable, damaged
from meterlens.files.vocabulary import shown
from meterlens.problems import InputError


def sheet_tables(file: File, sheet: str | None) -> list[RawTable]:
    """The sheet that was asked for, or else every visible one."""
    whole = file.whole()
    try:
        if file.head.startswith(b"PK"):
            _require_bounded(whole, file.name)
        workbook = fastexcel.read_excel(whole)
        names = _chosen(workbook.sheet_names, sheet, file.name)
        sheets = [workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
        grids = {each.name: each.to_polars() for each in sheets if each.visible == "visible" or len(sheets) == 1}
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError) as error:
        raise damaged(file.name, "workbook is protected by a password, or it") from error
    several = len(workbook.sheet_names) > 1
    return [
        _table(grid, f"{file.name}, sheet {name}" if several else file.name, name, file, file.size_bytes / len(grids))
        for name, grid in grids.items()
    ]


def _chosen(names: list[str], sheet: str | None, source: str) -> list[str]:
    # One --sheet serves every table of a command, so it cannot be meant for a workbook that offers no choice.
    if sheet is None or len(names) == 1:
        return names
    sheet = str(sheet)
    if named := [name for name in names if name.strip().casefold() == sheet.strip().casefold()]:
        return named[:1]
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return [names[int(sheet) - 1]]
    raise InputError(f"{source}: there is no sheet {sheet!r} (found: {shown(names)}). Give --sheet one of these.")


def _require_bounded(whole: Path | bytes, source: str) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell could fill the memory."""
    with zipfile.ZipFile(io.BytesIO(whole) if isinstance(whole, bytes) else whole) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.LARGEST_WORKBOOK_BYTES:
            raise InputError(f"{source}: the workbook unpacks to over 1 GiB. Save its sheets as CSV.")
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/") and not member.flag_bits & 1:
                with archive.open(member) as xml:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml.read(4096))
                columns = reduce(lambda number, letter: number * 26 + letter - 64, corner[1], 0) if corner else 0
                if corner and columns * int(corner[2]) > limits.MOST_SHEET_CELLS:
                    raise InputError(
                        f"{source}: a sheet reaches to cell {(corner[1] + corner[2]).decode()}, past the limit of "
                        f"{limits.MOST_SHEET_CELLS:,} cells. Delete the stray cells, or save it as CSV."
                    )


def _table(grid: pl.DataFrame, source: str, sheet: str, file: File, size_bytes: float) -> RawTable:
    first_rows = [
        [(cell or "").strip() for cell in row] for row in grid.head(limits.MOST_LINES_ABOVE_HEADER + 30).rows()
    ]
    header = find_header(first_rows, source)
    columns = len(header.names)
    data = grid.slice(header.first_data_row).select(pl.nth(place).alias(str(place)) for place in range(columns))
    sample = data.head(SAMPLE_ROWS).select(pl.all().str.strip_chars().replace("", None))
    sample = sample.filter(pl.any_horizontal(pl.all().is_not_null())) if columns else sample
    heading = Heading(source, header.names, first_line=header.first_data_row + 1)
    chunks = partial(frame_chunks, data.lazy(), data.height, columns, size_bytes)
    return RawTable(heading, file.name, file.stem, header.titles, sample, chunks, header.is_written, sheet)

"""CSV and its relatives: the separator, the header, and chunks of whole lines."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from meterlens.files import limits
from meterlens.files.raw import fields
from meterlens.files.raw.cells import Dialect, line_too_long
from meterlens.files.raw.header import find_header, known_names
from meterlens.files.raw.sources import File
from meterlens.files.raw.streams import undecodable
from meterlens.files.raw.table import SAMPLE_ROWS, Chunk, Heading, RawTable
from meterlens.problems import InputError

CHUNK_BYTES = 16 * 2**20
_SEPARATORS = ("\t", ";", "|", ",")  # of two that fit, the rarer in ordinary text wins
_SAMPLE_BYTES = 2**18
_LINES_IN_A_CELL = 200


@dataclass(frozen=True)
class _Rows:
    cells: list[list[str]]
    last_line: list[int]  # of each row, from 1; a quoted cell may hold line breaks


def delimited_table(file: File) -> RawTable:
    ends_with_return = b"\r" in file.head.rstrip(b"\r") and b"\n" not in file.head  # as on old Macs
    head = _head_lines(file, ends_with_return)
    lines = _decoded(head, file.name)
    separator = _separator(lines[: limits.MOST_LINES_ABOVE_HEADER + 20])
    rows = _rows(lines, separator)
    header = find_header(rows.cells, file.name)
    data = [row for row in rows.cells[header.first_data_row :] if any(row)]
    columns = len(header.names)
    skipped_lines = rows.last_line[header.first_data_row - 1] if header.first_data_row else 0
    dialect = Dialect(separator, columns, _fewest_fields(data, columns))
    heading = Heading(file.name, header.names, dialect, skipped_lines + 1)
    padded = [[cell or None for cell in row[:columns]] + [None] * (columns - len(row)) for row in data]
    sample = pl.DataFrame(padded, {str(column): pl.String for column in range(columns)}, orient="row")
    skipped_bytes = sum(map(len, head[:skipped_lines])) or 3 * file.head.startswith(codecs.BOM_UTF8)
    chunks = partial(_chunks, file, skipped_bytes, ends_with_return)
    return RawTable(heading, file.name, file.stem, header.titles, sample, chunks, header.is_written)


def _head_lines(file: File, ends_with_return: bool) -> list[bytes]:
    lines: list[bytes] = []
    size_bytes = 0
    with file.open() as opened:
        stream = io.BytesIO(opened.read(2 * _SAMPLE_BYTES).replace(b"\r", b"\n")) if ends_with_return else opened
        while len(lines) < SAMPLE_ROWS and (size_bytes < _SAMPLE_BYTES or len(lines) < 8):
            line = stream.readline(limits.LONGEST_LINE_BYTES + 1)
            if len(line) > limits.LONGEST_LINE_BYTES:
                raise line_too_long(file.name)
            if not line:
                break
            lines.append(line)
            size_bytes += len(line)
    return lines


def _decoded(head: list[bytes], name: str) -> list[str]:
    if head and b"\0" in head[0] and not head[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(
            f"{name}: this is not UTF-8 text, nor Parquet, a workbook, gzip or zip. "
            "If it is text, name its encoding with --encoding (probably utf-16)."
        )
    try:
        return [line.decode().removeprefix("\ufeff") for line in head]
    except UnicodeDecodeError as error:
        raise undecodable(name) from error


def _rows(lines: list[str], separator: str) -> _Rows:
    """A line that the csv module refuses, for a stray quote or its size, is split as it stands."""
    rows = _Rows([], [])
    done = 0
    while done < len(lines):
        start = done
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                done = start + reader.line_num
                rows.cells.append([cell.strip() for cell in cells])
                rows.last_line.append(done)
        except csv.Error:
            rows.cells.append([cell.strip().strip('"') for cell in lines[done].split(separator)])
            done += 1
            rows.last_line.append(done)
    return rows


def _separator(lines: list[str]) -> str:
    """The one that cuts most of the last rows alike; of several, the one that shows the most column names."""
    present = [separator for separator in _SEPARATORS if any(separator in line for line in lines)]
    if len(present) < 2:
        return present[0] if present else ","

    def fit(separator: str) -> tuple[bool, int]:
        rows = [row for row in _rows(lines, separator).cells if any(row)]
        width = Counter(len(row) for row in reversed(rows[-20:])).most_common(1)[0][0] if rows else 0
        alike = [row for row in rows if len(row) > 1 and abs(len(row) - width) <= max(1, width // 20)]
        return width > 1, max(map(known_names, alike[:30]), default=0)

    return max(present, key=fit)


def _fewest_fields(data: list[list[str]], columns: int) -> int:
    """Some programs drop the empty cells at the end of a row. Where that is the habit, it is no fault."""
    widths = Counter(min(len(row), columns) for row in data)
    return min((width for width, count in widths.items() if count >= max(2, 0.05 * len(data))), default=columns)


def _chunks(file: File, skipped_bytes: int, ends_with_return: bool) -> Iterator[Chunk]:
    with file.open() as stream:
        stream.read(skipped_bytes)
        blocks = iter(partial(stream.read, CHUNK_BYTES), b"")
        yield from row_chunks((b.replace(b"\r", b"\n") for b in blocks) if ends_with_return else blocks, file.name)


def row_chunks(blocks: Iterator[bytes], name: str) -> Iterator[Chunk]:
    """Blocks of text, cut anew so that each holds whole rows."""
    rest, block = b"", next(blocks, b"")
    while block:
        following = next(blocks, b"")
        cut = _end_of_rows(rest, block) if following else len(block)
        if cut:
            line_feed = b"" if block[cut - 1] == ord("\n") else b"\n"
            body = b"".join((rest, memoryview(block)[:cut], line_feed, fields.PADDING))
            yield Chunk(body, len(body), is_last=not following)
        rest, block = (b"" if cut else rest) + block[cut:], following
        if len(rest) > limits.LONGEST_LINE_BYTES:
            raise line_too_long(name)


def _end_of_rows(rest: bytes, block: bytes) -> int:
    """After the block's last line feed that is not inside quotes. Stray quotes leave it at the very last one."""
    last = cut = block.rfind(b"\n") + 1
    if b'"' not in block and b'"' not in rest:
        return last
    quotes = rest.count(b'"') + fields.count_byte(np.frombuffer(block, np.uint8, cut), ord('"'))
    for _ in range(_LINES_IN_A_CELL):
        if quotes % 2 == 0 or not cut:
            return cut
        earlier = block.rfind(b"\n", 0, cut - 1) + 1
        quotes -= block.count(b'"', earlier, cut)
        cut = earlier
    return last

"""Parquet files, with the types that one machine would see in them."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession, functions

from meterlens.files.raw.frames import flat_columns, numbered_columns, typed_table, with_folder_columns
from meterlens.files.raw.table import SAMPLE_ROWS, Chunk, damaged
from meterlens.spark.arrow import gathered
from meterlens.spark.filesystem import FileSystems, RemoteFile
from meterlens.spark.splits import Split, file_chunks, file_reader
from meterlens.spark.tables import Format, PlacedChunks, SparkTable

MAGIC = b"PAR1"
Columns = tuple[tuple[str, pl.DataType], ...]


@dataclass(frozen=True)
class _Parquet(Format):
    session: SparkSession
    columns: Columns

    def chunks(self, tables: Mapping[int, SparkTable]) -> PlacedChunks:
        cuts = {table.url: (number, partial(_cut, self.columns, table.file)) for number, table in tables.items()}
        return file_chunks(self._files(list(cuts)), self._selected(), cuts)

    def first_rows(self, url: str) -> pl.DataFrame:
        return _restored(self.columns, gathered(self._files([url]).select(self._selected()).limit(SAMPLE_ROWS)))

    def _files(self, urls: list[str]) -> DataFrame:
        return file_reader(self.session).parquet(*urls)

    def _selected(self) -> list[Column]:
        return [column_named(name) for name, _ in self.columns]


@dataclass(frozen=True)
class ParquetFiles:
    """Files with the same columns share the first rows of the first, so that planning takes one job for them all."""

    session: SparkSession
    systems: FileSystems
    _first_rows: dict[Columns, pl.DataFrame] = field(default_factory=dict)

    def table(self, file: RemoteFile, stem: str) -> SparkTable:
        columns, has_rows = self._footer(file)
        format = _Parquet(self.session, columns)
        if has_rows and columns not in self._first_rows:
            self._first_rows[columns] = format.first_rows(file.url)
        rows = self._first_rows[columns] if has_rows else pl.DataFrame(schema=dict(columns))
        head = typed_table(with_folder_columns(rows.lazy(), file.name), file.name, stem, file.size_bytes)
        return SparkTable.of(head, format, file.url)

    def _footer(self, file: RemoteFile) -> tuple[Columns, bool]:
        end = self.systems.tail(file, 8)
        if not end.endswith(MAGIC):
            raise damaged(file.name, "Parquet file")
        footer = MAGIC + self.systems.tail(file, 8 + int.from_bytes(end[:4], "little"))
        try:
            schema, rows = (
                pl.scan_parquet(io.BytesIO(footer)).collect_schema(),
                pq.read_metadata(io.BytesIO(footer)).num_rows,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError) as error:
            raise damaged(file.name, "Parquet file") from error
        texts = (pl.Categorical, pl.Enum, pl.Null)
        return tuple(
            (name, pl.String() if kind in texts else kind) for name, kind in flat_columns(schema).items()
        ), rows > 0


def column_named(name: str) -> Column:
    """Quoted, so that a dot in the name is no path into a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _restored(columns: Columns, rows: pa.Table) -> pl.DataFrame:
    """Spark knows neither a column's own time zone nor nanoseconds, but passes their values on unchanged."""
    return pl.DataFrame(rows.rename_columns([name for name, _ in columns])).cast(dict(columns)).rechunk()


def _cut(columns: Columns, file_name: str, split: Split, parts: Iterator[pa.Table]) -> Iterator[Chunk]:
    for rows in parts:
        frame = with_folder_columns(_restored(columns, rows).lazy(), file_name)
        yield Chunk(numbered_columns(frame), rows.nbytes, is_last=False)

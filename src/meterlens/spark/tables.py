"""A table of which the driver has only the first rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from meterlens.files.raw.cells import Cells, Wanted, split_frame
from meterlens.files.raw.table import Chunk, Heading, RawTable, cells_of
from meterlens.spark.batches import SparkBatches
from meterlens.spark.shuffle import Place

PlacedChunks = SparkBatches[tuple[Place, Chunk]]


class Format(ABC):
    """A way to read tables. Those that share one are read in one scan."""

    @abstractmethod
    def chunks(self, tables: Mapping[int, "SparkTable"]) -> PlacedChunks:
        """The chunks of these tables, which are keyed by their numbers."""


@dataclass(frozen=True, kw_only=True)
class SparkTable(RawTable):
    """What its first rows leave open is answered by the executors, which send only distinct values."""

    format: Format
    url: str

    @staticmethod
    def of(head: RawTable, format: Format, url: str = "") -> "SparkTable":
        return SparkTable(**{field.name: getattr(head, field.name) for field in fields(head)}, format=format, url=url)

    def scan(self, columns: Sequence[int]) -> Iterator[Cells]:
        yield from super().scan(columns)
        yield split_frame(self._distinct(_rows, columns), Wanted(texts=tuple(columns)))

    def texts(self, columns: Sequence[int]) -> Iterator[pl.Series]:
        yield from (cells.distinct_texts() for cells in super().scan(columns))
        yield self._distinct(_texts, columns).to_series()

    def _distinct(self, take: Callable[[Cells], pl.DataFrame], columns: Sequence[int]) -> pl.DataFrame:
        work = partial(_distinct_in_partition, take, self.heading, Wanted(texts=tuple(columns)))
        return self.format.chunks({0: self}).by_partition(work).reduce(_united, f"Looking through {self.source}")


def _distinct_in_partition(
    take: Callable[[Cells], pl.DataFrame], heading: Heading, wanted: Wanted, partition: int, chunks: Iterator[Any]
) -> list[pl.DataFrame]:
    frames = [take(cells_of(chunk, heading, wanted)).unique(maintain_order=True) for _, chunk in chunks]
    return [_united(*frames)] if frames else []


def _rows(cells: Cells) -> pl.DataFrame:
    columns = {str(column): texts.values.gather(texts.codes.view(np.uint32)) for column, texts in cells.texts.items()}
    return pl.DataFrame(columns)


def _texts(cells: Cells) -> pl.DataFrame:
    return cells.distinct_texts().to_frame("text")


def _united(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(frames).unique(maintain_order=True)

"""What every analysis returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from meterlens.files.batches import BatchedTable
from meterlens.files.model_file import ModelFile
from meterlens.files.table_writer import write_table
from meterlens.messages import english
from meterlens.problems import Finding

Table = pl.DataFrame | BatchedTable


@dataclass(frozen=True)
class Run:
    """How a result came about. The public function fills it in."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()
    simulated: bool = False
    write_table: Callable[[Table, Path], None] = write_table  # on Spark, the executors write the large ones


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    command: ClassVar[str]  # as typed, such as "tariff compare"; it also names the report's module
    run: Run = field(default_factory=Run)

    @abstractmethod
    def tables(self) -> Mapping[str, Table]:
        """The tables to write, by file name. A name without a suffix takes the format that the user chose."""

    @abstractmethod
    def figures(self) -> Mapping[str, Any]:
        """The figures for summary.json: numbers, text, dates, dataclasses, small frames, lists and dicts."""

    @abstractmethod
    def brief(self) -> pl.DataFrame:
        """A few rows for the terminal and the notebook."""

    def files(self) -> Mapping[str, ModelFile | str]:
        """Further outputs, by file name: a model or a text."""
        return {}

    def __repr__(self) -> str:
        return f"meterlens {self.command}\n{self.brief()}"

    def _repr_html_(self) -> str:
        return f"<p><b>meterlens {escape(self.command)}</b></p>{self.brief()._repr_html_()}"


@dataclass(frozen=True, repr=False, eq=False)
class ResultView:
    """A result that shows its tables in another form. It is accepted wherever the result is."""

    result: Result


def plain(value: Any) -> Any:
    return value.result if isinstance(value, ResultView) else value


def findings_table(findings: Iterable[Finding], id_column: str = "meter_id") -> pl.DataFrame:
    """Findings as the rows of findings.csv, in an order that does not depend on how they were gathered."""
    schema = {id_column: pl.String, "code": pl.String, "count": pl.Int64, "kwh": pl.Float64, "detail": pl.String}
    rows = [(found.subject, found.code, found.count, found.kwh, found.detail or None) for found in findings]
    table = pl.DataFrame(rows, schema, orient="row")
    wording = {code: english.finding(code) for code in table["code"].unique()}
    described = table.with_columns(description=pl.col("code").replace_strict(wording, return_dtype=pl.String))
    return described.sort(id_column, "code", "detail")

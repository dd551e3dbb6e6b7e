"""One command's run on Spark: its inputs on the way in, and its result on the way out."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from meterlens.analyses.result import Result, ResultView
from meterlens.files.options import Source
from meterlens.files.spill import SpillFolder
from meterlens.problems import InputError, OptionError
from meterlens.spark.failures import explained
from meterlens.spark.filesystem import FileSystems
from meterlens.spark.frames import on_driver
from meterlens.spark.output import is_per_customer, table_as_dataframe, write_on_executors
from meterlens.spark.session import session_for
from meterlens.spark.source import SparkSource


class Cluster:
    def __init__(self, spark: object, source: Source) -> None:
        self._gives_dataframes = isinstance(source, DataFrame)
        self._session = _session(spark, source)
        self._fetched: list[SpillFolder] = []
        self.source = SparkSource(self._session, source)

    def on_driver(self, value: Any) -> Any:
        """A small input, such as a model or the customers, in the form that one machine reads."""
        if isinstance(value, DataFrame):
            with explained("Spark could not compute a DataFrame", "Check it on its own, as with count()."):
                return on_driver(value)
        if isinstance(value, str) and "://" in value:
            self._fetched.append(SpillFolder())
            return FileSystems(self._session).fetch(value, self._fetched[-1].path)
        return value

    def finished(self, result: Result) -> Any:
        files = self.source.local_files
        inputs = (*result.run.inputs, *files, *{file.parent for file in files})
        run = replace(result.run, inputs=inputs, write_table=partial(write_on_executors, self._session))
        result = replace(result, run=run)
        return SparkResult(result, self._session) if self._gives_dataframes else result


@dataclass(frozen=True, repr=False, eq=False)
class SparkResult(ResultView):
    """A result whose per-customer tables are Spark DataFrames."""

    session: SparkSession

    def __getattr__(self, name: str) -> Any:
        table = next((table for file, table in self.result.tables().items() if PurePath(file).stem == name), None)
        if table is not None and is_per_customer(table):
            return table_as_dataframe(self.session, table)
        return getattr(self.result, name)

    def __dir__(self) -> list[str]:
        return [*dir(self.result), "result"]

    def __repr__(self) -> str:
        return repr(self.result)


def _session(spark: object, source: Source) -> SparkSession:
    session = source.sparkSession if isinstance(source, DataFrame) else spark
    if type(source).__module__.startswith("pyspark.pandas"):
        raise InputError("The frame is one of pandas on Spark. Give its to_spark().")
    if type(session).__module__.startswith("pyspark.sql.connect"):
        raise OptionError("Spark Connect cannot run meterlens's tasks. Use spark-submit, or a classic session.")
    if isinstance(session, SparkSession):
        return session
    if not isinstance(spark, str | bool | None):
        raise OptionError(f"spark is a {type(spark).__name__}. Give a master such as 'local[4]', or a SparkSession.")
    return session_for(spark if isinstance(spark, str) else None)

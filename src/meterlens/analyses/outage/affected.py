"""Who a planned outage cuts off."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from meterlens.files.table import Table, TableBatches
from meterlens.problems import Finding, InputError


@dataclass(frozen=True)
class Affected:
    source: str
    customers: pl.Series
    feeders: pl.Series  # cut off whole
    on_life_support: pl.Series  # customers whom the list itself marks
    findings: Sequence[Finding]

    @staticmethod
    def of(listed: Table, table: TableBatches) -> "Affected":
        """A row that names a customer means that customer alone, even if it also gives their feeder."""
        frame = listed.frame
        blanks = {"customer_id": pl.String, "feeder_id": pl.String, "life_support": pl.Boolean}
        frame = frame.with_columns(pl.lit(None, blanks[name]).alias(name) for name in blanks if name not in frame)
        named = frame.drop_nulls("customer_id")
        feeders = frame.filter(pl.col("customer_id").is_null())["feeder_id"].drop_nulls().unique()
        if len(feeders) and "feeder_id" not in table.schema:
            raise InputError(
                f"{listed.source} lists feeders, but no column of {table.source} gives each customer's feeder. "
                "Name it with --column feeder_id=NAME, or list the affected customers instead."
            )
        marked = named.filter("life_support")["customer_id"]
        return Affected(listed.source, named["customer_id"].unique(), feeders, marked, listed.findings)

    def among(self, batch: pl.DataFrame) -> pl.DataFrame:
        cut_off = pl.col("customer_id").is_in(self.customers.implode())
        if len(self.feeders):
            cut_off |= pl.col("feeder_id").is_in(self.feeders.implode())
        return batch.filter(cut_off)

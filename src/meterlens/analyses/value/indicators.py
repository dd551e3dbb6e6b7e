"""The eight indicators and four yearly statistics of every customer."""

from datetime import date

import polars as pl

from meterlens.analyses.ledger.months import month_number

# As published: credit, contribution, development and loyalty, then the yearly statistics.
INDICATORS = (
    *("arrears_rate", "late_share", "days_to_pay", "monthly_kwh", "monthly_bill"),
    *("capacity_kva", "kwh_growth", "months_open"),
    *("year_kwh_mean", "year_kwh_variance", "year_bill_mean", "year_bill_variance"),
)
# Where the ledger has no kWh, the bill's growth stands in under its own name.
FURTHER_FIGURES = ("bill_growth", "overdue", "months_billed")
SHORTEST_SILENCE_MONTHS = 4


def with_customers(accounts: pl.DataFrame, customers: pl.DataFrame | None, day: date) -> pl.DataFrame:
    """Everyone in either table, by id, with `months_open` and a code in `unplaced` for those who can have no tier."""
    table = accounts
    if customers is not None and customers["customer_id"].equals(accounts["customer_id"]):
        table = accounts.hstack(customers.drop("customer_id"))
    elif customers is not None:
        table = accounts.join(customers, "customer_id", how="full", coalesce=True, maintain_order="left_right")
        table = table if table.height == accounts.height else table.sort("customer_id")
    if "opened_on" in table:
        opened = pl.col("opened_on")
        months_open = month_number(day) - ((opened.dt.year() - 1970) * 12 + opened.dt.month() - 1)
        table = table.with_columns(months_open=pl.when(opened <= day).then(months_open))
    silence = pl.col("months_silent") > pl.max_horizontal(2 * pl.col("longest_gap_months"), SHORTEST_SILENCE_MONTHS)
    unplaced = (
        pl.when(pl.col("months_billed").is_null())
        .then(pl.lit("no_bills"))
        .when(pl.col("closed_on") <= day if "closed_on" in table else False)
        .then(pl.lit("closed"))
        .when(silence | pl.col("year_bill_mean").is_null())
        .then(pl.lit("silent"))
    )
    return table.with_columns(unplaced=unplaced.cast(pl.Enum(["no_bills", "closed", "silent"])))


def growth_column(table: pl.DataFrame) -> str | None:
    return next((name for name in ("kwh_growth", "bill_growth") if name in table), None)

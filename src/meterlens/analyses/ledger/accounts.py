"""Every account's figures on one day, from only what was known by then."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.analyses.ledger.charges import charges_on
from meterlens.analyses.ledger.conventions import Billed, Conventions, Evidence, evidence_of
from meterlens.analyses.ledger.credit import CREDIT, credit_figures
from meterlens.analyses.ledger.extent import Extent, extent_of
from meterlens.analyses.ledger.months import months_before
from meterlens.analyses.ledger.rows import UNDATED, Ledger, ledger_of
from meterlens.analyses.ledger.trend import with_young_growth
from meterlens.analyses.ledger.usage import usage_figures
from meterlens.files.batches import Batches
from meterlens.problems import Finding, InputError


@dataclass(frozen=True)
class Accounts:
    """Each table has every customer of the ledger, by id. A figure that no customer has is left out."""

    day: date
    months: range  # the whole ledger's
    conventions: Conventions
    table: pl.DataFrame
    earlier: dict[int, pl.DataFrame]  # by the number of months before `day`
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Reading:
    day: date
    conventions: Conventions


@dataclass(frozen=True)
class _Part:
    extent: Extent
    evidence: Evidence
    reading: _Reading
    tables: list[pl.DataFrame]
    repeated_rows: int
    undated_rows: int


def accounts(
    batches: Batches[pl.DataFrame],
    as_of: date | None = None,
    billed: Billed | None = None,
    *,
    months_earlier: Sequence[int] = (),
    source: str = "the bills",
) -> Accounts:
    """The day defaults to the ledger's end, and the meaning of `billed` to what it looks like."""

    def parts_on(day: date | None, conventions: Conventions | None) -> list[_Part]:
        work = partial(_part, day=day, billed=billed, conventions=conventions, months_back=(0, *months_earlier))
        return batches.flat_map(_unless_empty).map(work).collect("Reading the ledger")

    # Each batch first decides for itself. Nearly always they agree with the whole, and one pass is enough.
    parts = parts_on(as_of, None)
    extent = reduce(add, (part.extent for part in parts)) if parts else None
    if extent is None or not extent.months():
        raise InputError(f"{source}: no row has both an amount billed and a month. Check the columns' contents.")
    day = as_of or extent.last_day()
    if any(part.reading.day != day for part in parts):
        parts = parts_on(day, None)
    evidence = reduce(add, (part.evidence for part in parts))
    conventions = evidence.conventions(billed)
    if any(part.reading.conventions != conventions for part in parts):
        parts = parts_on(day, conventions)
    table, *earlier = (_gathered(tables, evidence) for tables in zip(*(part.tables for part in parts), strict=True))
    findings = _findings(parts, evidence, conventions)
    return Accounts(day, extent.months(), conventions, table, dict(zip(months_earlier, earlier, strict=True)), findings)


def figures_on(ledger: Ledger, day: date, conventions: Conventions) -> dict[str, NDArray]:
    charges = charges_on(ledger, day, conventions)
    figures = credit_figures(ledger, charges, day, conventions) | usage_figures(ledger, charges, day)
    figures["overdue"][np.isnan(figures["months_billed"])] = np.nan
    return figures


def _unless_empty(batch: pl.DataFrame) -> list[pl.DataFrame]:
    return [batch] if batch.height else []


def _part(
    batch: pl.DataFrame,
    day: date | None,
    billed: Billed | None,
    conventions: Conventions | None,
    months_back: Sequence[int],
) -> _Part:
    ledger = ledger_of(batch)
    extent = extent_of(ledger)
    day = day or extent.last_day()
    evidence = evidence_of(ledger, day)
    reading = _Reading(day, conventions or evidence.conventions(billed))
    tables = [
        pl.DataFrame({"customer_id": ledger.customer_ids} | figures, nan_to_null=True)
        for figures in (figures_on(ledger, months_before(day, back), reading.conventions) for back in months_back)
    ]
    undated_rows = int(np.count_nonzero(ledger.month == UNDATED))
    return _Part(extent, evidence, reading, tables, ledger.repeated_rows, undated_rows)


def _gathered(tables: Sequence[pl.DataFrame], evidence: Evidence) -> pl.DataFrame:
    table = pl.concat(tables)
    table = with_young_growth(table if table["customer_id"].is_sorted() else table.sort("customer_id"))
    has_kwh = pl.col("monthly_kwh").is_not_null()
    if table.select(has_kwh.any()).item():
        table = table.with_columns(growth=pl.when(has_kwh).then("growth")).rename({"growth": "kwh_growth"})
    else:
        table = table.rename({"growth": "bill_growth"})
    if not evidence.states_payments:
        table = table.drop(CREDIT)
    elif not (evidence.dates_payments or evidence.charges_late_fees):
        table = table.drop("late_share")  # only the unpaid bills could be judged
    always = ("months_billed", "months_silent", "longest_gap_months", "months_per_bill", "year_bill_mean")
    return table.select(column for column in table if column.name in always or column.null_count() < table.height)


def _findings(parts: Sequence[_Part], evidence: Evidence, conventions: Conventions) -> tuple[Finding, ...]:
    undated_payments = evidence.states_payments and not evidence.dates_payments
    counts = {
        "repeated_rows": sum(part.repeated_rows for part in parts),
        "undated_rows": sum(part.undated_rows for part in parts),
        "blank_payments": evidence.blank_payments if undated_payments else 0,
        "undated_payments": undated_payments,
        "pays_previous": conventions.pays_previous,
        "balance": conventions.billed == "balance",
    }
    return tuple(Finding(None, f"ledger.{name}", int(count)) for name, count in counts.items() if count)

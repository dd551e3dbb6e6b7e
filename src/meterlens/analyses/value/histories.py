"""What the network reads: each customer's last months, and its standing on the day."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meterlens.analyses.calendar import day_of
from meterlens.analyses.ledger.accounts import figures_on
from meterlens.analyses.ledger.conventions import Conventions
from meterlens.analyses.ledger.months import month_number, months_before
from meterlens.analyses.ledger.rows import Ledger

# The indicators that are worked out anew for each month; the others change little, and are taken as they stand.
BY_MONTH = (
    *("arrears_rate", "late_share", "days_to_pay", "monthly_kwh", "monthly_bill"),
    *("year_kwh_mean", "year_kwh_variance", "year_bill_mean", "year_bill_variance"),
)


@dataclass(frozen=True)
class Inputs:
    months: int
    amounts: tuple[str, ...]  # of billed, kwh and paid: each month's own total
    further: tuple[str, ...]  # other columns of the ledger: each month's mean
    indicators: tuple[str, ...]  # of BY_MONTH
    standing: tuple[str, ...]  # columns of the customers' table of indicators, the same in every month

    @property
    def names(self) -> list[str]:
        """In the order of the array. The attribute branch remembers the last best, so the ledger's come last."""
        return [*self.standing, *self.indicators, *self.further, *self.amounts]


def histories_of(
    ledger: Ledger, standing: pl.DataFrame, inputs: Inputs, day: date, conventions: Conventions
) -> NDArray[np.float32]:
    """Customers × months × inputs on a signed log scale, NaN before the first bill. `standing` has the same rows."""
    own = _own_figures(ledger, inputs, day)
    by_month = [figures_on(ledger, months_before(day, back), conventions) for back in reversed(range(inputs.months))]
    indicators = [np.column_stack([figures[name] for figures in by_month]) for name in inputs.indicators]
    fixed = [standing[name].cast(pl.Float64).to_numpy()[:, None] for name in inputs.standing]
    histories = np.stack(np.broadcast_arrays(*fixed, *indicators, *own), axis=2)
    histories[np.column_stack([np.isnan(figures["months_billed"]) for figures in by_month])] = np.nan
    return (np.sign(histories) * np.log1p(np.abs(histories))).astype(np.float32)


def _own_figures(ledger: Ledger, inputs: Inputs, day: date) -> list[NDArray[np.float64]]:
    position = ledger.month - (month_number(day) - inputs.months + 1)
    in_window = ledger.known_on(day) & (position >= 0)
    cell = ledger.customer_of_rows() * inputs.months + position
    shape = len(ledger.customer_ids), inputs.months

    def by_cell(values: NDArray[np.float64], averaged: bool) -> NDArray[np.float64]:
        rows = in_window & ~np.isnan(values)
        totals, counts = (np.bincount(cell[rows], weights, shape[0] * shape[1]) for weights in (values[rows], None))
        return np.where(counts > 0, totals / np.maximum(counts, 1) if averaged else totals, np.nan).reshape(shape)

    # Unpaid looks the same whether the file has 0, nothing, or a payment that came later.
    unpaid = (ledger.paid_day > day_of(day)) | np.isnan(ledger.paid)
    amounts = {"billed": ledger.billed, "kwh": ledger.kwh, "paid": np.where(unpaid, 0, ledger.paid)}
    return [by_cell(ledger.further[name], averaged=True) for name in inputs.further] + [
        by_cell(amounts[name], averaged=False) for name in inputs.amounts
    ]

"""How far a ledger reaches, which sets the day of the figures when the user names none."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from statistics import median

import numpy as np

from meterlens.analyses.calendar import date_of
from meterlens.analyses.ledger.months import month_end
from meterlens.analyses.ledger.rows import UNDATED, Ledger

_LONGEST_PAUSE_MONTHS = 12
_THIN_SHARE = 0.1  # of a typical month's bills
_PAYMENTS_THAT_DATE_AN_EXPORT = 200


@dataclass(frozen=True)
class Extent:
    bills_by_month: Counter[int]
    dated_payments: int
    last_entry_day: float

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(
            self.bills_by_month + other.bills_by_month,
            self.dated_payments + other.dated_payments,
            max(self.last_entry_day, other.last_entry_day),
        )

    def months(self) -> range:
        """The ledger's months, without stray dates and without a thin start or end."""
        runs: list[list[int]] = []
        for previous, month in pairwise([-UNDATED, *sorted(self.bills_by_month)]):
            if month - previous > _LONGEST_PAUSE_MONTHS:
                runs.append([])
            runs[-1].append(month)
        if not runs:
            return range(0)
        main = max(reversed(runs), key=lambda run: sum(self.bills_by_month[month] for month in run))
        fewest = _THIN_SHARE * median(self.bills_by_month[month] for month in main)
        full = [month for month in main if self.bills_by_month[month] >= fewest]
        return range(full[0], full[-1] + 1)

    def last_day(self) -> date:
        """The end of the last month, or the day of the export if that came first: later dues were not yet owed."""
        end = month_end(self.months().stop - 1)
        if self.dated_payments < _PAYMENTS_THAT_DATE_AN_EXPORT:
            return end
        return min(end, max(end.replace(day=1), date_of(int(self.last_entry_day))))


def extent_of(ledger: Ledger) -> Extent:
    months = ledger.month[(ledger.month != UNDATED) & ~np.isnan(ledger.billed)]
    first = int(months.min(initial=0))
    counts = np.bincount(months - first)
    return Extent(
        Counter({first + int(offset): int(counts[offset]) for offset in np.flatnonzero(counts)}),
        int(np.count_nonzero(~np.isnan(ledger.paid_day))),
        float(max(np.fmax.reduce(days, initial=-np.inf) for days in (ledger.billed_day, ledger.paid_day))),
    )

"""What the three value commands start from: the bills, and what is known about the customers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from meterlens.analyses.ledger.accounts import Accounts, accounts
from meterlens.analyses.ledger.conventions import Billed
from meterlens.analyses.ledger.months import month_end, months_before
from meterlens.analyses.value.indicators import with_customers
from meterlens.files.batches import Batches
from meterlens.problems import Finding, InputError

CUSTOMER_NUMBER = "customer:"  # begins the name of each further number of the customer table


@dataclass(frozen=True)
class Book:
    bills: Batches[pl.DataFrame]
    schema: pl.Schema
    source: str  # the bills' name, for messages
    # One row each: customer_id, further numbers, and any of capacity_kva, opened_on and closed_on. With classes, also
    # `group` and the class `as_written`.
    customers: pl.DataFrame | None
    findings: tuple[Finding, ...]

    def accounts(self, as_of: date | None, billed: Billed | None, months_earlier: Sequence[int] = ()) -> Accounts:
        found = accounts(self.bills, as_of, billed, months_earlier=months_earlier, source=self.source)
        if self.indicators(found)["unplaced"].null_count() == 0:
            first, last = (month_end(month) for month in (found.months[0], found.months[-1]))
            raise InputError(
                f"{self.source}: no account was open and billed by {found.day}; the ledger's months run from "
                f"{first:%Y-%m} to {last:%Y-%m}. Give --as-of a month by whose end bills had been issued."
            )
        self._require_shared_ids(found)
        return found

    def indicators(self, found: Accounts, months_earlier: int = 0) -> pl.DataFrame:
        table = found.earlier[months_earlier] if months_earlier else found.table
        return with_customers(table, self.customers, months_before(found.day, months_earlier))

    def _require_shared_ids(self, found: Accounts) -> None:
        if self.customers is None or found.table["customer_id"][0] in self.customers["customer_id"]:
            return
        if found.table.join(self.customers, "customer_id", how="semi").is_empty():
            raise InputError(
                f"{self.source}: none of its customers (such as {found.table['customer_id'][0]}) is in --customers "
                f"(such as {self.customers['customer_id'][0]}). Give both the same ids; look for lost leading zeros."
            )

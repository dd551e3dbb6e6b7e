from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from meterlens.analyses.ledger.accounts import accounts
from meterlens.files.batches import LocalBatches
from meterlens.simulator import billing, population
from tests.ledgers import first_of, ledger

BILLS = billing.bills(population.customers(150))
UNDATED = BILLS.select("customer_id", "month", "billed", "paid")


def accounts_of(frame, *options):
    return accounts(LocalBatches.of([frame]), *options)


def in_the_next_row(frame):
    return frame.with_columns(pl.col("paid").shift(fill_value=0).over("customer_id"))


def as_balances(frame):
    debt = (pl.col("billed") - pl.col("paid")).cum_sum().shift(fill_value=0).over("customer_id")
    return frame.with_columns((pl.col("billed") + debt).round(2))


@pytest.mark.parametrize("pays_previous", [False, True])
@pytest.mark.parametrize("billed", ["charges", "balance"])
def test_each_way_of_keeping_a_ledger_is_recognised_and_gives_the_same_debt(billed, pays_previous):
    kept = as_balances(UNDATED) if billed == "balance" else UNDATED
    found = accounts_of(in_the_next_row(kept) if pays_previous else kept)
    assert (found.conventions.billed, found.conventions.pays_previous) == (billed, pays_previous)
    same = ("customer_id", "overdue", "year_bill_mean")
    assert_frame_equal(found.table.select(same), accounts_of(UNDATED).table.select(same), abs_tol=0.05)


@pytest.mark.parametrize("step", [0, 3])
def test_customers_who_never_pay_do_not_make_charges_look_like_balances(step):
    rows = [
        {
            "customer_id": str(customer),
            "month": month,
            "billed": 100 + step * month,
            "paid": customer % 2 * (100 + step * month),
        }
        for customer in range(10)
        for month in range(24)
    ]
    assert accounts_of(ledger(rows)).conventions.billed == "charges"


def test_stray_months_do_not_move_the_day():
    strays = BILLS.head(2).with_columns(month=pl.Series([date(1970, 1, 1), date(2099, 1, 1)]))
    found = accounts_of(pl.concat([BILLS, strays]))
    assert (found.day, len(found.months)) == (population.TODAY, 36)


def test_bills_due_after_the_export_are_not_overdue():
    rows = [
        {"customer_id": str(n), "month": month, "billed_on": first_of(month), "due_on": first_of(month).replace(day=21)}
        | {"paid_on": first_of(month).replace(day=10) if month < 11 else None}
        for n in range(20)
        for month in range(12)
    ]
    found = accounts_of(ledger(rows, billed=100))
    assert (found.day, found.table["overdue"].sum()) == (date(2024, 12, 1), 0)


ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "customer_id": st.sampled_from("abc"),
            "month": st.integers(0, 5),
            "billed": st.sampled_from([100, 100, 33.3, -100, -7.1, 0]),
            "paid": st.sampled_from([None, 0, 33.3, 100, 250, -20]),
            "paid_on": st.sampled_from([None, date(2024, 2, 3), date(2024, 9, 1)]),
        }
    ),
    min_size=1,
    max_size=30,
)


@given(ROWS)
def test_order_and_batches_change_nothing_and_rates_stay_in_range(rows):
    frame = ledger(rows)
    whole = accounts_of(frame).table
    apart = accounts(LocalBatches.of(frame.reverse().partition_by("customer_id"))).table
    assert_frame_equal(whole, apart, check_exact=True)
    assert set(whole["customer_id"]) == set(frame["customer_id"])
    assert "arrears_rate" not in whole or whole["arrears_rate"].is_between(0, 1).all()

from datetime import date

import pytest
from pytest import approx

from tests.ledgers import figures, ledger


def bill(month, paid=100, paid_on=None, **more):
    """100, issued on the 1st and due on the 21st."""
    days = {"billed_on": f"2024-{month + 1:02}-01", "due_on": f"2024-{month + 1:02}-21"}
    return {"month": month, "billed": 100, "paid": paid, **days, "paid_on": paid_on and f"2024-{paid_on}", **more}


HAND_WORKED = ledger(
    [
        bill(0, 0),
        bill(1, 100, "02-11"),
        bill(2, 100, "03-31"),
        bill(3, 100, "04-21"),
        bill(4, 60, "05-05"),
        bill(5, 100, "06-06"),
        bill(6, 100, "08-10"),
        bill(7, 100, "09-02", due_on="2024-09-05"),
    ]
)


def test_a_hand_worked_ledger():
    found = figures(HAND_WORKED, date(2024, 8, 31))
    # August is not yet due. Owed: nothing of the 200 of 3 months, 40 of the 500 of 6, and 140 of all 700.
    assert found["arrears_rate"] == approx(0.4 * 0 + 0.3 * 40 / 500 + 0.2 * 140 / 700 + 0.1 * 140 / 700)
    assert found["overdue"] == 140
    assert found["late_share"] == approx(4 / 7)  # January, March, May and July
    assert found["days_to_pay"] == approx((10 + 30 + 20 + 5 + 40) / 5)


def test_a_bill_paid_later_is_unpaid_then():
    assert figures(HAND_WORKED, date(2024, 7, 31))["overdue"] == 240


def test_a_bill_issued_later_is_unknown_then():
    frame = ledger([bill(0, 100, "01-05"), bill(1, 0, billed=900, billed_on="2024-03-02")])
    assert figures(frame, date(2024, 2, 29))["monthly_bill"] == 100


@pytest.mark.parametrize(
    "rows",
    [
        [bill(0, 60, "01-10"), bill(0, 40, "01-25")],
        [bill(0, 60, "01-10", bill_id="7"), bill(0, 40, "01-25", bill_id="7")],
        [bill(0, 60, "01-10"), {"month": 0, "paid": 40, "paid_on": "2024-01-25"}],
    ],
    ids=["bill repeated", "bill repeated with its number", "a row for the payment"],
)
def test_part_payments_settle_one_bill_on_the_day_of_the_last(rows):
    found = figures(ledger(rows))
    assert (found["monthly_bill"], found["overdue"], found["late_share"], found["days_to_pay"]) == (100, 0, 1, 24)


def test_an_overpayment_clears_the_oldest_debt():
    found = figures(ledger([bill(0, 0), bill(1, 0), bill(2, 200, "03-11")]))
    assert found["overdue"] == 100
    assert found["days_to_pay"] == approx((70 + 10) / 2)


def test_a_credit_note_lowers_the_debt_and_makes_nothing_late():
    found = figures(ledger([bill(0, 80, "01-10"), bill(1, 0, billed=-20), bill(1, 100, "02-10")]))
    assert (found["overdue"], found["late_share"], found["monthly_bill"]) == (0, 0, 90)


def test_a_reversed_bill_is_neither_owed_nor_late():
    rows = [bill(0, 0, billed=9000, kwh=500), bill(1, 0, billed=-9000, kwh=-500), bill(1, 100, "02-10", kwh=10)]
    found = figures(ledger(rows))
    assert (found["arrears_rate"], found["late_share"], found["monthly_bill"], found["monthly_kwh"]) == (0, 0, 50, 5)


def test_without_dates_the_last_months_bill_is_not_yet_due():
    found = figures(ledger([{"month": month, "paid": 100 * (month < 2)} for month in range(4)], billed=100))
    assert found["overdue"] == 100
    assert not {"late_share", "days_to_pay", "monthly_kwh"} & found.keys()


def test_late_fees_mark_late_bills_and_are_owed():
    rows = [{"month": 0, "late_fee": 5, "late_fee_paid": 2}, {"month": 1}, {"month": 2}]
    found = figures(ledger(rows, billed=100, paid=100))
    assert (found["overdue"], found["late_share"]) == (3, 0.5)


@pytest.mark.parametrize(
    "later",
    [{}, {"late_fee": 4}, {"late_fee": 9, "late_fee_paid": 9, "paid": 100, "paid_on": "2024-09-01"}],
)
def test_the_fee_for_paying_later_is_unknown_then(later):
    first = {"month": 0, "paid": 100, "paid_on": "2024-03-01", "late_fee": 5, "late_fee_paid": None}
    found = figures(ledger([first, {"month": 1, **later}], billed=100), date(2024, 3, 31))
    assert (found["overdue"], found["arrears_rate"]) == (105, approx(105 / 205))


def test_a_ledger_without_payments_has_no_credit_indicators():
    assert "arrears_rate" not in figures(ledger([{"month": 0}, {"month": 1}], billed=100, paid=None))

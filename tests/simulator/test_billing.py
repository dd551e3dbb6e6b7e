import polars as pl

from meterlens.simulator import billing, population


def test_bills_are_a_ledger_as_it_stood_today():
    customers = population.customers(200)
    bills = billing.bills(customers).join(customers, "customer_id")
    assert bills["customer_id"].n_unique() == 200
    assert (bills["billed_on"] > bills["opened_on"]).all()
    assert bills["billed_on"].max() == population.TODAY >= bills["paid_on"].max()
    assert ((bills["paid"] > 0) == bills["paid_on"].is_not_null()).all()
    latest = bills.filter(pl.col("billed_on") == population.TODAY)
    assert 0.9 < (latest["kwh"] / latest["kwh_per_day"] / 31).median() < 1.3

"""The twelve indicators in plain, vectorised pandas: `python pandas_indicators.py BILLS CUSTOMERS OUT`.

It does less than `value tier`: no tiers or reasons, no earlier month, and no care for reversals or missing bills.
"""

import sys

import pandas as pd


def indicators(bills, customers):
    day = bills["month"].max() + pd.offsets.MonthEnd(0)
    bills = bills[bills["billed_on"] <= day]
    number, ids = pd.factorize(bills["customer_id"])  # once, rather than in every groupby
    age = (day.year - bills["month"].dt.year) * 12 + day.month - bills["month"].dt.month
    paid = bills["paid"].where(bills["paid_on"] <= day, 0)
    due, settled = bills["due_on"] <= day, paid >= bills["billed"] - 0.005
    amounts = pd.DataFrame({"due": bills["billed"].where(due, 0), "owed": (bills["billed"] - paid).where(due, 0)})
    weighted = weights = 0
    for months, weight in ((3, 0.4), (6, 0.3), (12, 0.2), (10_000, 0.1)):
        inside = (age < months).to_numpy()
        sums = amounts[inside].groupby(number[inside]).sum().reindex(range(len(ids)), fill_value=0)
        weighted = weighted + weight * (sums["owed"] / sums["due"]).fillna(0)
        weights = weights + weight * (sums["due"] > 0)
    by_bill = {
        "late_share": (~settled | (bills["paid_on"] > bills["due_on"])).astype(float).where(due | settled),
        "days_to_pay": (bills["paid_on"] - bills["billed_on"]).dt.days.where(settled),
        "monthly_kwh": bills["kwh"],
        "monthly_bill": bills["billed"],
    }
    table = pd.DataFrame(by_bill).groupby(number).mean().assign(arrears_rate=weighted / weights)
    this_year, last_year = (age < 12).to_numpy(), ((age >= 12) & (age < 24)).to_numpy()
    year = bills.loc[this_year, ["kwh", "billed"]].groupby(number[this_year]).agg(["mean", "var"])
    table[["year_kwh_mean", "year_kwh_variance", "year_bill_mean", "year_bill_variance"]] = year
    table["kwh_growth"] = table["year_kwh_mean"] / bills["kwh"][last_year].groupby(number[last_year]).mean() - 1
    table = table.assign(customer_id=ids).merge(customers[["customer_id", "capacity_kva", "opened_on"]], how="left")
    opened = table.pop("opened_on").dt
    return table.assign(months_open=(day.year - opened.year) * 12 + day.month - opened.month)


if __name__ == "__main__":
    tables = (pd.read_parquet(path, to_pandas_kwargs={"date_as_object": False}) for path in sys.argv[1:3])
    indicators(*tables).to_csv(sys.argv[3], index=False)

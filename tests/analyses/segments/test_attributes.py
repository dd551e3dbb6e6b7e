import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import fisher_exact

import meterlens as ml
from meterlens.analyses.segments.attributes import fisher_p
from meterlens.problems import InputError


@pytest.mark.parametrize(
    "table", [[[8, 2], [1, 5]], [[0, 4], [7, 3]], [[5, 0], [0, 9]], [[5200, 4800], [50_000, 50_000]]]
)
def test_fisher_p_matches_scipy(table):
    (here, rest), (elsewhere, _) = table
    expected = fisher_exact(table, "greater").pvalue
    assert fisher_p(here, here + rest, here + elsewhere, int(np.sum(table))) == pytest.approx(expected)


@pytest.fixture
def customers(fitted):
    rng, kind = np.random.default_rng(0), pl.col("customer_id").str.head(1)
    return fitted.segments.select(customer_id="meter_id").with_columns(
        heating=pl.when(kind == "n").then(pl.lit("<b>storage</b>")).otherwise(pl.lit("gas")),
        floor_m2=pl.Series(rng.uniform(50, 100, 27).round()) + 900 * (kind == "o"),
        coin=rng.choice(["heads", "tails"], 27),
        surname=pl.col("customer_id") + " family",
    )


def test_planted_traits_stand_out_and_chance_does_not(town, fitted, customers, tmp_path):
    result = ml.assign(fitted, town, customers=customers)
    table = result.attributes.table
    apart = table.filter("sets_apart")
    assert apart.filter(segment=2).select("value", "share", "share_elsewhere").row(0) == ("<b>storage</b>", 1, 0)
    assert apart.filter(segment=3, attribute="floor_m2")["value"].item().startswith("> ")
    assert "coin" not in apart["attribute"] and "surname" not in table["attribute"]
    assert "&lt;b&gt;storage" in ml.write(result, tmp_path).read_text("utf-8")


def test_repeated_rows_count_once_whatever_their_order(town, fitted, customers):
    doubled = pl.concat([customers.tail(-1), customers.tail(3).with_columns(coin=pl.lit("edge"))])
    one, other = (ml.assign(fitted, town, customers=rows) for rows in (doubled, doubled.reverse()))
    assert_frame_equal(one.attributes.table, other.attributes.table)
    codes = one.findings["code"].to_list()
    assert (codes.count("segments.conflicting_records"), codes.count("segments.no_customer_record")) == (3, 1)


def test_spellings_of_one_answer_count_together(town, fitted, customers):
    typed = customers.with_columns(customers["heating"].clone().scatter([0, 1], ["GAS.", "ｇａｓ"]))
    one, other = (ml.assign(fitted, town, customers=rows) for rows in (customers, typed))
    assert_frame_equal(one.attributes.table, other.attributes.table)


def test_a_table_of_other_ids_is_refused(town, fitted, customers):
    with pytest.raises(InputError, match="none of its ids"):
        ml.assign(fitted, town, customers=customers.with_columns(pl.col("customer_id") + "x"))

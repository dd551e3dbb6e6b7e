import json

import polars as pl
import pytest

import meterlens as ml
from meterlens.files.output_folder import publish
from meterlens.files.table_writer import write_table
from meterlens.problems import InputError


def output(folder, command, name, rows, suffix="csv"):
    table = pl.DataFrame(rows)
    publish(
        folder, {f"{name}.{suffix}": lambda path: write_table(table, path)}, {"command": command, "version": ""}, ()
    )


def bills(folder, changes, suffix="csv"):
    rows = {"meter_id": list(changes), "current": 100.0, "new": 100.0, "change": list(changes.values())}
    output(folder, "tariff compare", "bills", rows, suffix)


def tiers(folder, tier_of):
    output(folder, "value tier", "tiers", {"customer_id": list(tier_of), "tier": list(tier_of.values())})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_outputs_are_joined_by_id_and_crossed(tmp_path, suffix):
    bills(tmp_path / "bills", {"007": 5.125, "=A1": 9.0, "NA": -2.0, "7": 4.0, "unbilled": None}, suffix)
    tiers(tmp_path / "tiers", {"007": "diamond", "=A1": "diamond", "NA": "diamond", "7": "small", "no meter": "small"})
    scores = {"customer_id": ["7", "NA"], "rank": [1, 2], "probability": [0.6, 0.1], "sensitive": [1, 0]}
    output(tmp_path / "calls", "outage score", "scores", scores, suffix)

    result = ml.overview(tmp_path)

    assert result.customers.select("customer_id", "bill_change", "tier", "call_rank").rows() == [
        ("007", 5.125, "diamond", None),
        ("7", 4.0, "small", 1),
        ("=A1", 9.0, "diamond", None),
        ("NA", -2.0, "diamond", 2),
        ("no meter", None, "small", None),
        ("unbilled", None, None, None),
    ]
    assert result.valuable_losers["customer_id"].to_list() == ["=A1", "007"]
    assert result.by_tier.select("tier", "customers", "lose_share", "sensitive_share").rows() == [
        ("diamond", 3, pytest.approx(2 / 3), 0),
        ("small", 2, 1, 1),
    ]


def test_a_customers_meters_are_added_up(tmp_path):
    bills(tmp_path / "bills", {"m1": 1.0, "m2": 2.0, "m3": 4.0, "m4": None})
    tiers(tmp_path / "tiers", {"a": "diamond", "b": "small"})
    assert [one.command for one in ml.overview(tmp_path).unmatched] == ["tariff compare", "value tier"]

    owners = pl.DataFrame({"meter_id": ["m1", "m2", "m3", "m4"], "customer_id": ["a", "a", "b", "b"]})
    result = ml.overview(tmp_path, customers=owners)
    assert result.customers.select("customer_id", "bill_change").rows() == [("a", 3.0), ("b", None)]
    assert result.unmatched == ()
    with pytest.raises(InputError, match="meter m1 belongs to both a and b"):
        ml.overview(tmp_path, customers=owners.with_columns(meter_id=pl.lit("m1")))


def test_a_second_output_of_one_kind_keeps_its_columns(tmp_path):
    bills(tmp_path / "mild", {"a": 1.0})
    bills(tmp_path / "steep", {"a": 8.0})
    row = ml.overview([tmp_path / "mild", tmp_path / "steep"]).customers.row(0, named=True)
    assert (row["bill_change"], row["bill_change_steep"]) == (1.0, 8.0)


def test_an_empty_target_list_is_no_error(tmp_path):
    output(tmp_path / "target", "target", "targets", {"rank": [], "meter_id": [], "kw": []})
    bills(tmp_path / "bills", {"a": 1.0})
    assert ml.overview(tmp_path).customers["target_rank"].to_list() == [None]


def test_the_page_links_the_reports_and_never_replaces_them(cli, tmp_path):
    bills(tmp_path / "my bills", {"a": 1.0})
    assert cli("overview", tmp_path / "my bills", "--out", tmp_path / "front").status == 0
    assert 'href="../my%20bills/report.html"' in (tmp_path / "front" / "report.html").read_text()

    ran = cli("overview", tmp_path / "my bills", "--out", tmp_path / "my bills")
    assert (ran.status, "--out" in ran.stderr) == (2, True)
    assert json.loads((tmp_path / "my bills" / "summary.json").read_text())["command"] == "tariff compare"


def test_a_folder_without_results_is_refused(cli, tmp_path):
    ran = cli("overview", tmp_path, "--out", tmp_path / "front")
    assert (ran.status, "no summary.json" in ran.stderr) == (2, True)

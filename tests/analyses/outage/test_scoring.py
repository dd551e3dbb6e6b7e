import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import meterlens as ml
from meterlens.problems import InputError
from tests.analyses.outage.tables import customers

NEW = customers(300, seed=2).drop("label")


def with_life_support(*marks):
    """The marks go to the least likely customers."""
    quiet_first = NEW.sort("calls", pl.col("trade") == "bakery", "customer_id")
    return quiet_first.with_columns(life_support=pl.Series([*marks] + [None] * (300 - len(marks)), dtype=pl.String))


def test_everyone_is_ranked_with_reasons(trained):
    scores = ml.outage_score(trained, NEW).scores
    assert scores.columns[:5] == ["customer_id", "rank", "probability", "sensitive", "reasons"]
    assert scores["rank"].to_list() == list(range(1, 301))
    assert scores["probability"].is_sorted(descending=True)
    assert scores["sensitive"].to_list() == (scores["probability"] >= trained.model.threshold).cast(int).to_list()
    first = scores.join(NEW, on="customer_id", maintain_order="left").row(0, named=True)
    assert first["reasons"].startswith(f"calls is high at {first['calls']} (typically 1)")
    assert scores["reasons"][-1].startswith("less likely than most: ")


def test_a_saved_model_scores_alike_from_a_shuffled_csv(trained, tmp_path):
    ml.write(trained, tmp_path / "model")
    NEW.sample(fraction=1, shuffle=True, seed=0).select(NEW.columns[::-1]).write_csv(tmp_path / "new.csv")
    from_files = ml.outage_score(tmp_path / "model", tmp_path / "new.csv")
    assert_frame_equal(from_files.scores, ml.outage_score(trained, NEW).scores, check_exact=True)


def test_a_model_whose_trees_were_altered_is_refused(trained, tmp_path):
    file = trained.model.to_file()
    links = np.full_like(file.arrays["0.forest.links"], 10**9)
    type(file)(file.kind, file.header, {**file.arrays, "0.forest.links": links}).save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="damaged"):
        ml.outage_score(tmp_path, NEW)


def test_life_support_comes_first_and_is_never_cut(trained):
    table = with_life_support("yes", "是", "1", "oxygen concentrator", "no", "0", "N/A")
    marked = set(table["customer_id"][:4])
    short, longer = (ml.outage_score(trained, table, top=top).scores for top in (2, 6))
    assert set(short["customer_id"]) == set(longer["customer_id"][:4]) == marked
    assert short["reasons"].str.starts_with("on life support").all() and short["sensitive"].min() == 1
    assert_frame_equal(longer, ml.outage_score(trained, table).scores.head(6))
    assert longer["probability"][4] > short["probability"].max()


def test_life_support_on_any_of_a_customers_rows_counts(trained):
    table = with_life_support("yes")
    scores = ml.outage_score(
        trained, pl.concat([table.with_columns(calls=9, life_support=None), table], how="vertical_relaxed")
    ).scores
    assert (scores.height, scores["customer_id"][0]) == (300, table["customer_id"][0])


def test_affected_feeders_and_customers(trained):
    listed = {"feeder_id": ["F1", "F9", "F2", None], "customer_id": [None, None, "200002", "stranger"]}
    result = ml.outage_score(trained, NEW, affected=pl.DataFrame(listed))
    assert set(result.scores["customer_id"]) == {*NEW.filter(feeder_id="F1")["customer_id"], "200002", "stranger"}
    stranger = result.scores.row(-1, named=True)
    assert stranger["probability"] is None and "not in the table" in stranger["reason"]
    assert result.findings.filter(code="outage.unknown_feeder")["detail"].item() == "F9"


def test_life_support_in_the_affected_list_comes_first_even_without_a_score(trained, tmp_path):
    listed = pl.DataFrame({"customer_id": [*NEW["customer_id"][:9], "stranger"], "life_support": [0] * 8 + [1, 1]})
    result = ml.outage_score(trained, NEW, affected=listed, top=3)
    assert result.scores.select("customer_id", "rank").rows()[:2] == [("200008", 1), ("stranger", 2)]
    assert "stranger" in ml.write(result, tmp_path).read_text(encoding="utf-8")


def test_an_affected_list_that_matches_nobody_is_refused(trained):
    with pytest.raises(InputError, match="none of these feeders"):
        ml.outage_score(trained, NEW, affected=pl.DataFrame({"feeder_id": ["1"]}))


def test_unseen_categories_and_empty_columns_are_scored(trained):
    result = ml.outage_score(trained, NEW.with_columns(trade=pl.lit("port"), visits=pl.lit(None, pl.Int64)))
    assert result.scores["probability"].count() == 300
    assert result.findings.select("code", "count", "detail").rows() == [
        ("outage.new_gaps", 300, "visits"),
        ("outage.unseen_category", 300, "trade"),
    ]


def test_scoring_the_training_table_is_pointed_out(trained):
    found = ml.outage_score(trained, customers()).findings.filter(code="outage.training_rows")
    assert found["count"].item() == pytest.approx(trained.sensitive, rel=0.1)


def test_a_feature_may_be_headed_label():
    table = customers(400).with_columns(complained="label", label="calls").drop("calls")
    trained = ml.outage_train(table, label="complained", trees=10, folds=2)
    assert ml.outage_score(trained, table).scores["reasons"][0].startswith("label is high")


def test_a_missing_column_is_named_but_an_unused_one_is_not_needed(trained):
    with pytest.raises(InputError, match=r"missing here: calls, kwh\."):
        ml.outage_score(trained, NEW.drop("calls", "kwh", "country", "notes"))

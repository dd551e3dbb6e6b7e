import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy

import meterlens as ml
from meterlens.analyses.segments import tables
from tests.analyses.segments.planted import SHAPES, meter, readings, row_of


@pytest.fixture(scope="module")
def days():
    fickle = meter("fickle", np.array([SHAPES["evening"], SHAPES["night"]] * 14))
    gappy = meter("gappy", SHAPES["evening"]).filter(
        ~pl.col("timestamp").is_between(pl.datetime(2025, 1, 8, 5), pl.datetime(2025, 1, 8, 15))
    )
    return ml.segment(
        pl.concat([readings({"evening": 4, "night": 3, "office": 2}), fickle, gappy, meter("zero", 0.0)]), by="day"
    )


def test_single_days_make_a_dictionary_of_shapes(days):
    assert days.overview.select("name", "members").rows() == [
        ("evening peak", 4 * 28 + 14 + 27),
        ("night storage", 3 * 28 + 14),
        ("working hours", 2 * 20),
        ("flat all day", 2 * 8),
    ]
    assert set(days.segments.filter(segment=4)["date"].dt.weekday()) == {6, 7}
    assert set(days.counts.filter(segment=4)["weekday"]) == {5, 6}


def test_each_meter_gets_its_mix_and_entropy(days):
    office = row_of(days.mixes, "office-00")
    assert (office["segment"], office["share_3"], office["share_4"]) == pytest.approx((3, 5 / 7, 2 / 7), abs=1e-4)
    assert office["entropy"] == pytest.approx(entropy([5, 2], base=2), abs=1e-4)
    assert [row_of(days.mixes, name)["entropy"] for name in ("fickle", "night-00", "zero")] == [1, 0, None]
    assert row_of(days.mixes, "zero")["reason"]


def test_chance_moves_the_meters_whose_commonest_shape_differs_between_odd_and_even_weeks(days):
    by_turns = meter("by-turns", np.repeat([SHAPES["evening"], SHAPES["night"]] * 2, 7, axis=0))
    later = ml.segment(pl.concat([readings({"evening": 4, "night": 3, "office": 2}), by_turns]), previous=days)
    assert later.changes.chance_share == pytest.approx(1 / 10)


def test_days_come_in_order_of_meter_whatever_the_intervals(monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_PER_FRAME", 20)
    kinds = ("evening", "night")
    mixed = pl.concat(meter(f"m{n}", SHAPES[kinds[n // 4]], days=7, minutes=(15, 30, 60)[n % 3]) for n in range(8))
    table = ml.segment(mixed, by="day", k=2).segments
    assert table["meter_id"].to_list() == [f"m{n}" for n in range(8) for _ in range(7)]


def test_every_day_is_written_with_a_segment_or_a_reason(days, tmp_path):
    page = ml.write(days, tmp_path).read_text("utf-8")
    written = pl.read_csv(tmp_path / "segments.csv", try_parse_dates=True)
    assert written.columns[:3] == ["meter_id", "date", "segment"]
    assert written.height == 12 * 28
    assert (written["segment"].is_null() == written["reason"].is_not_null()).all()
    assert written.filter(pl.col("segment").is_null(), meter_id="gappy")["date"].dt.day().to_list() == [8]
    assert "When each shape occurs" in page and (tmp_path / "mixes.csv").exists()

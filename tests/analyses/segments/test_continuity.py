from datetime import datetime

import numpy as np
import polars as pl
import pytest

import meterlens as ml
from meterlens.problems import OptionError
from tests.analyses.segments.planted import SHAPES, by_kind, meter, readings

LATER = {"start": datetime(2025, 2, 3), "seed": 1}


def test_numbers_and_names_outlast_a_change_of_sizes(fitted, tmp_path):
    ml.write(fitted, tmp_path / "first")
    mover = meter("evening-11", SHAPES["night"], **LATER)
    later = pl.concat([readings({"evening": 5, "night": 9, "office": 14}, **LATER), mover])
    result = ml.segment(later, previous=tmp_path / "first")
    assert by_kind(result.segments, "segment") == {"evening": [1, 2], "night": [2], "office": [3]}
    assert result.model.names == fitted.model.names
    assert result.moves.filter("moved").rows() == [("evening-11", 1, "evening peak", 2, "night storage", True)]
    changes = result.changes
    assert (changes.moved, changes.compared, changes.absent, changes.new, changes.gone) == (1, 21, 6, (), ())
    assert "4.8% of the 21 meters placed both times" in ml.write(result, tmp_path / "second").read_text("utf-8")


def test_a_new_segment_never_takes_the_number_of_one_that_has_gone(fitted):
    second = ml.segment(readings({"evening": 12, "night": 9, "morning": 15}, **LATER), previous=fitted)
    assert by_kind(second.segments, "segment") == {"evening": [1], "night": [2], "morning": [4]}
    assert (second.changes.new, second.changes.gone) == ((4,), (3,))
    third = ml.segment(readings({"evening": 12, "night": 9, "flat": 6}, **LATER), previous=second)
    assert third.model.numbers == (1, 2, 5)


def test_k_follows_a_group_that_appears_or_vanishes(fitted):
    grown = ml.segment(readings({"evening": 12, "night": 9, "office": 6, "morning": 8}, **LATER), previous=fitted)
    assert (grown.k, grown.changes.new, grown.changes.gone, grown.changes.moved) == (4, (4,), (), 0)
    shrunk = ml.segment(readings({"evening": 12, "office": 6, "morning": 8}, **LATER), previous=grown)
    assert (shrunk.k, shrunk.changes.gone) == (3, (2,))


def test_chance_is_the_share_that_moves_between_odd_and_even_weeks(town, fitted):
    by_week = np.repeat([SHAPES["evening"], SHAPES["night"]] * 2, 7, axis=0)
    result = ml.segment(pl.concat([town, meter("shifts", by_week)]), k=3, previous=fitted)
    assert result.changes.chance_share == pytest.approx(1 / 28)


def test_a_new_segment_does_not_take_an_earlier_name(town, fitted):
    late = pl.concat(meter(f"late-{n}", np.roll(SHAPES["evening"], 2)) for n in range(6))
    result = ml.segment(pl.concat([town.filter(~pl.col("meter_id").str.starts_with("e")), late]), previous=fitted)
    assert by_kind(result.segments, "name")["late"] == ["evening peak from 20:00"]


def test_settings_carry_over_and_the_same_readings_move_nobody(town):
    first = ml.segment(town, k=2, days="weekday", method="ensemble")
    again = ml.segment(town, k=2, previous=first)
    assert (again.model.method, again.model.days, again.changes.moved) == ("ensemble", "weekday", 0)
    with pytest.raises(OptionError, match="groups by customer"):
        ml.segment(town, previous=first, by="day")

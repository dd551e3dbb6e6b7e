"""Transformer ratios."""

import pytest

from meterlens.problems import InputError
from tests.files.reading import Read, home, lines, saved


def times(factor):
    return [(start, end, round(kwh * factor, 9)) for start, end, kwh in home()]


@pytest.mark.parametrize(
    ("names", "cells", "factor"),
    [
        ("CT,PT", "40,100", 4000),
        ("CT变比,PT变比", "200/5,10kV/100V", 4000),
        ("CT倍率,PT倍率", "200A/5A,10/0.1kV", 4000),
        ("CT ratio,VT ratio", "200:5,", 40),
        ("电流互感器变比", "200/5", 40),
        ("CT,PT,综合倍率", "200/5,100,4000", 4000),
    ],
)
def test_ratios_are_applied_once(tmp_path, names, cells, factor):
    Read(saved(tmp_path, lines(f"表号,数据时间,电量,{names}", "7,{s},{v}," + cells))).assert_is(times(factor))


@pytest.mark.parametrize(
    ("title", "factor"), [("CT变比：200/5,PT变比：100", 4000), ("CT ratio,40", 40), ("Hartford CT 06101", 1)]
)
def test_ratios_in_titles(tmp_path, title, factor):
    Read(saved(tmp_path, lines(f"{title}\ntime,kwh", "{s},{v}"))).assert_is(times(factor))


def test_named_multipliers_multiply(tmp_path):
    path = saved(tmp_path, lines("time,kwh,a,b", "{s},{v},200/5,2"))
    Read(path, column=["multiplier=a", "multiplier=b"]).assert_is(times(80))


def test_places_called_ct_and_pt_are_meters(tmp_path):
    assert Read(saved(tmp_path, lines("time,CT,PT,ES", "{s},{wh},{wh},{wh}"))).meters == ["CT", "ES", "PT"]


def test_an_unreadable_ratio_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a ratio"):
        Read(saved(tmp_path, lines("time,kwh,CT ratio", "{s},{v},large")))

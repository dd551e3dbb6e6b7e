from datetime import date

import pytest

from meterlens.analyses.calendar import calendar_of, date_of, day_of
from meterlens.problems import OptionError


def days_with(kind, country, first, last):
    calendar = calendar_of(country, day_of(date.fromisoformat(first)), day_of(date.fromisoformat(last)))
    return [date_of(calendar.first_day + row).day for row in getattr(calendar, kind).nonzero()[0]]


def test_china_works_on_make_up_days():
    october = "CN", "2014-10-01", "2014-10-12"
    assert days_with("day_off", *october) == [1, 2, 3, 4, 5, 6, 7, 12]
    assert days_with("make_up", *october) == [11]
    assert days_with("feast", *october) == [1, 2, 3]


def test_a_region_has_its_own_holidays_and_bridge_days():
    cup_week = "2014-11-01", "2014-11-07"
    assert days_with("holiday", "au-vic", *cup_week) == [4]
    assert days_with("bridge", "AU-VIC", *cup_week) == [3]
    assert days_with("holiday", "AU-NSW", *cup_week) == []


def test_britain_has_the_bank_holidays_of_england_unless_told_otherwise():
    easter = "2019-04-18", "2019-04-23"
    assert days_with("holiday", "GB", *easter) == days_with("holiday", "uk", *easter) == [19, 22]
    assert days_with("holiday", "GB-SCT", *easter) == [19]


@pytest.mark.parametrize(("country", "weekend"), [(None, [7, 8]), ("SA", [6, 7])])
def test_the_weekend_is_the_country_s_own(country, weekend):
    assert days_with("weekend", country, "2014-06-02", "2014-06-08") == weekend


@pytest.mark.parametrize(("country", "remedy"), [("XX", "two-letter code"), ("", "two-letter code"), ("AU-ZZ", "VIC")])
def test_an_unknown_place_is_refused(country, remedy):
    with pytest.raises(OptionError, match=remedy):
        calendar_of(country, 0, 1)

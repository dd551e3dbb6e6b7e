import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterlens.analyses.hours import Hours, hours_of


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("17:00-20:00", (1020, 1200)),
        ("7 – 9:30", (420, 570)),
        ("22:00-06:00", (1320, 1800)),
        ("18:00-00:00", (1080, 1440)),
    ],
)
def test_ranges(text, minutes):
    assert Hours.parse(text) == Hours(*minutes)


@pytest.mark.parametrize("text", ["17:00", "17:00-17:00", "17:60-19:00", "20:00-25:00", "evening", ""])
def test_what_is_no_range(text):
    with pytest.raises(ValueError, match="not a range of hours"):
        Hours.parse(text)


@given(st.lists(st.booleans(), min_size=24, max_size=24))
def test_written_ranges_read_back(chosen):
    minutes = [minute for hours in hours_of(np.array(chosen)) for minute in Hours.parse(str(hours)).minutes()]
    assert sorted(minutes) == np.flatnonzero(np.repeat(chosen, 60)).tolist()

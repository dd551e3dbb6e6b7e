import pytest

from meterlens.report.formats import energy, number, percent


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234567, "1,234,567"), (12.345, "12.3"), (0.012345, "0.0123"), (0.0, "0"), (-1e-12, "0"), (float("nan"), "–")],
)
def test_numbers(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.456, "46%"), (0.0456, "4.6%"), (0.00004, "0.004%"), (0.9996, "99.96%"), (1, "100%"), (0, "0%")],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text


def test_energy_takes_a_readable_unit():
    assert [energy(9_999.0), energy(1_334_592.2), energy(8.7e7)] == ["9,999 kWh", "1,335 MWh", "87.0 GWh"]

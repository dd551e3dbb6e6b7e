"""Model files that a release wrote still open, and still give what they gave then. Never regenerate these files."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import meterlens as ml

FORMAT_1 = Path(__file__).parent / "format_1"  # simulated customers


def assert_as_released(table, name):
    released = pl.read_csv(FORMAT_1 / f"{name}.csv")
    assert_frame_equal(table.select(released.columns), released, check_dtypes=False, abs_tol=1e-3)


@pytest.mark.parametrize("method", ["pso-fcm", "ensemble", "subspace"])
def test_segments(method):
    assert_as_released(ml.assign(FORMAT_1 / f"{method}.npz", FORMAT_1 / "readings.parquet").segments, method)


def test_outage():
    assert_as_released(ml.outage_score(FORMAT_1 / "outage.npz", FORMAT_1 / "features.parquet").scores, "outage")


def test_value():
    assert_as_released(ml.value_score(FORMAT_1 / "value.npz", FORMAT_1 / "bills.parquet").scores, "value")

import gc
import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import meterlens as ml
from meterlens.files import grouping
from meterlens.problems import InputError
from tests.meters.samples import Cleaned, home, with_values, without_rows

FAULTY = pl.concat(
    [
        with_values(home(4, meter_id="007"), {50: 999.0}),
        without_rows(home(4, 15, meter_id="<b>x</b>"), [7, *range(96, 192)]),
        home(4, meter_id="=1+1"),
    ]
)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_command_writes_its_outputs(cli, tmp_path, lang):
    FAULTY.write_csv(tmp_path / "readings.csv")
    assert cli("clean", tmp_path / "readings.csv", "--out", tmp_path / "out", "--lang", lang).status == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text(encoding="utf-8"))
    readings = pl.read_parquet(tmp_path / "out" / "readings.parquet")
    assert readings.columns == ["meter_id", "timestamp", "kwh", "kwh_exported", "quality"]
    assert (summary["meters"], summary["interval_minutes"], summary["readings_changed"]) == (3, 30, 2)
    assert (summary["kwh_read"], summary["kwh_kept"]) == pytest.approx((FAULTY["kwh"].sum(), readings["kwh"].sum()))
    assert summary["coverage"] == pytest.approx(11 / 12)
    findings = pl.read_csv(tmp_path / "out" / "findings.csv", infer_schema=False)
    assert findings.row(0)[:5] == ("007", "meters.spike", "1", "999.0", "2025-06-03 01:00")
    assert "<b>x</b>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_its_own_table_reads_back_the_same(tmp_path):
    first = Cleaned(FAULTY)
    ml.write(first.result, tmp_path)
    Cleaned(tmp_path / "readings.parquet").assert_is(first.readings)


def test_the_result_does_not_depend_on_how_meters_fell_into_batches(monkeypatch):
    meters = [home(2, (15, 30)[number % 2], meter_id=f"m{number}", seed=number) for number in range(7)]
    whole = ml.clean(pl.concat(meters))
    monkeypatch.setattr(grouping, "BATCH_ROWS", 400)
    scattered = ml.clean(pl.concat(meters[number] for number in (6, 0, 3, 4, 1, 2, 5)))
    assert len(scattered.readings_table.frames.collect()) == 3
    assert_frame_equal(whole.readings.collect(), scattered.readings.collect(), check_exact=True)
    assert_frame_equal(whole.meters, scattered.meters, check_exact=True)


def test_the_lazy_frame_outlives_its_result():
    readings = ml.clean(home(2)).readings
    gc.collect()
    assert readings.filter(pl.col("timestamp").dt.hour() == 3).collect().height == 4


def test_coverage_has_a_bounded_size():
    meters = [home(1, 60, start, f"m{number}") for number in range(40) for start in ("2024-01-01", "2025-06-01")]
    known = ml.clean(pl.concat(meters)).completeness
    assert known.by_meter.shape == (25, 173)
    assert known.by_period[[0, 1]].tolist() == pytest.approx([1 / 3, 0])


def test_a_file_without_any_value_is_refused():
    with pytest.raises(InputError):
        ml.clean(home(1).with_columns(kwh=pl.lit(None, pl.Float64)))

import polars as pl
import pytest

from meterlens.problems import InputError
from tests.meters.samples import Cleaned

VALID = [
    *(f"nem12_{name}.csv" for name in ("month_solar", "multiple_meters_wh", "quality_400", "western_power")),
    *("nem12_interval_change.zip", "nem12_many_nmis.zip", "nem12_invalid_missing_header.csv"),
    *("greenbutton_nine_days.xml", "greenbutton_year.xml"),
]


@pytest.mark.parametrize("name", VALID)
def test_totals_and_ends_match_the_truth(shared_data, name):
    truth = pl.read_csv(shared_data / "exports" / "truth.csv").row(by_predicate=pl.col("file") == name, named=True)
    cleaned = Cleaned(shared_data / "exports" / name, timezone="UTC" if name.endswith(".xml") else None)
    assert cleaned.figures["meters"] == truth["meters"]
    assert cleaned.figures["kwh_read"] == pytest.approx(truth["import_kwh"], abs=1e-3)
    assert cleaned.figures["kwh_exported"] == pytest.approx(truth["export_kwh"] or 0, abs=1e-3)
    stamps = cleaned.readings["timestamp"]
    assert (stamps.min().isoformat(), stamps.max().isoformat()) == (truth["first_start"][:19], truth["last_start"][:19])


def test_a_year_of_green_button_runs_from_local_midnight_with_nothing_to_mend(shared_data):
    cleaned = Cleaned(shared_data / "exports" / "greenbutton_year.xml")
    assert (cleaned.readings.height, str(cleaned.readings["timestamp"][0])) == (8760, "2011-01-01 00:00:00")
    assert cleaned.found == {}


def test_the_wrong_interval_count_is_refused_by_line(shared_data):
    with pytest.raises(InputError, match="line 3"):
        Cleaned(shared_data / "exports" / "nem12_invalid_interval_count.csv")

import csv
from datetime import datetime

import polars as pl
import pytest

from meterlens.files.batches import BatchedTable, LocalBatches
from meterlens.files.table_writer import write_table


def test_text_that_a_spreadsheet_would_run_is_guarded_and_numbers_are_not(tmp_path):
    ids = ["=1+1", "+41", "-7", "@x", "\tx", "'=x", "'plain", "电表"]
    write_table(pl.DataFrame({"=id": ids, "kwh": [-1.5] * 7 + [float("nan")]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert names == ("'=id", "'=1+1", "'+41", "'-7", "'@x", "'\tx", "''=x", "'plain", "电表")
    assert values == ("kwh", *["-1.5"] * 7, "")


def test_stamps_are_written_without_an_offset_or_fractions(tmp_path):
    write_table(pl.DataFrame({"timestamp": [datetime(2025, 6, 2, 19)]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8-sig") == "timestamp\n2025-06-02T19:00:00\n"


@pytest.mark.parametrize(("suffix", "read"), [(".csv", pl.read_csv), (".parquet", pl.read_parquet)])
@pytest.mark.parametrize("batch_count", [0, 3])
def test_a_batched_table_is_written_whole_and_in_order(tmp_path, suffix, read, batch_count):
    frames = LocalBatches.of([pl.DataFrame({"n": [2 * batch, 2 * batch + 1]}) for batch in range(batch_count)])
    write_table(BatchedTable(frames, pl.Schema({"n": pl.Int64})), tmp_path / f"t{suffix}")
    assert read(tmp_path / f"t{suffix}")["n"].to_list() == list(range(2 * batch_count))

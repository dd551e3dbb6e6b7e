"""Small tables whose right reading is known by construction."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from meterlens.files.readings import read_readings

FIRST = datetime(2025, 1, 13)


def home(days=2, minutes=60, first=FIRST, seed=0):
    """The start, the end and the kWh of each interval. Every value has three decimals and is under 1."""
    step = timedelta(minutes=minutes)
    values = np.random.default_rng(seed).integers(1, 1000, days * 1440 // minutes) / 1000
    return [(first + step * number, first + step * (number + 1), kwh) for number, kwh in enumerate(values.tolist())]


def lines(header, row, readings=None):
    """`row` is a format with the fields s (start), e (end), v (kWh), c (with a decimal comma), wh and n (from 1)."""
    rows = [
        row.format(s=start, e=end, v=kwh, c=str(kwh).replace(".", ","), wh=round(kwh * 1000), n=start.hour + 1)
        for start, end, kwh in readings or home()
    ]
    return "\n".join([header, *rows]) + "\n"


def saved(folder, text, name="home.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


class Read:
    """What `read_readings` makes of a source, as kWh by meter, direction and the start of each interval."""

    def __init__(self, source, minutes=60, **options):
        rows = read_readings(source, options)
        self.batches = rows.batches.collect()
        self.inferred = rows.inferred[0]
        self.findings = {finding.code.removeprefix("files."): finding for finding in rows.findings}
        self.rows = pl.concat([_tidy(batch, minutes) for batch in self.batches], how="diagonal")
        self.meters = [meter for batch in self.batches for meter in batch.meter_ids]

    def series(self, direction="import", meter=None):
        rows = self.rows.filter(direction=direction, meter_id=meter or self.meters[0]).drop_nulls("kwh")
        return dict(rows.group_by("start").agg(pl.col("kwh").sum().round(9)).iter_rows())

    def assert_is(self, readings=None, direction="import", meter=None):
        assert self.series(direction, meter) == {start: kwh for start, _, kwh in readings or home()}


def _tidy(batch, minutes):
    channels = [
        batch.channels[n] for n in (batch.rows["channel"] if "channel" in batch.rows else [0] * len(batch.rows))
    ]
    back_s = np.array([60 * minutes * (channel.stamps == "end") for channel in channels])
    hours = np.array([minutes / 60 if channel.is_power else 1 for channel in channels])
    return batch.rows.with_columns(
        meter_id=pl.Series(np.repeat(batch.meter_ids, batch.rows_per_meter).tolist()),
        direction=pl.Series([channel.direction for channel in channels]),
        start=pl.from_epoch(batch.rows["stamp_s"] - back_s),
        kwh=(batch.rows["value"] * hours).fill_nan(None),
    )

"""Readings and tariffs whose bills can be worked out by hand."""

import tomllib

import numpy as np
import polars as pl

import meterlens as ml
from meterlens.analyses.tariffs.tariff import Tariff

ONE_A_KWH = "[[period]]\nprice = 1"


def readings(kw, start="2025-06-02", days=14, minutes=60, meter_id="a", exported_kw=None):
    """`kw` is anything that broadcasts to days × intervals. The default start is a Monday."""
    shape = (days, 1440 // minutes)
    stamps = np.datetime64(start, "us") + np.arange(np.prod(shape)) * np.timedelta64(minutes, "m")
    columns = {"kwh": kw} if exported_kw is None else {"kwh": kw, "kwh_exported": exported_kw}
    energy = {name: np.broadcast_to(power, shape).ravel() * (minutes / 60) for name, power in columns.items()}
    return pl.DataFrame({"meter_id": meter_id, "timestamp": stamps, **energy})


def shaped(base, *stretches):
    """A day at `base`, except in each (first hour, stop hour, level)."""
    kw = np.full(24, float(base))
    for start, stop, level in stretches:
        kw[start:stop] = level
    return kw


def parsed(text):
    return Tariff.model_validate(tomllib.loads(text))


def saved(folder, text, name="tariff.toml"):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path


def compared(folder, frame, new, current=ONE_A_KWH, **options):
    files = {"current": saved(folder, current, "current.toml"), "new": saved(folder, new, "new.toml")}
    return ml.tariff_compare(frame, **files, **options)

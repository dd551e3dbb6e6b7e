"""When clocks change."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np

from meterlens.files.stamps.clock import HOUR_S
from meterlens.files.values.dates import DAY_S

__all__ = ["DAY_S", "HOUR_S", "SMALL_HOURS", "ChangedHours", "changed_hours", "stamp_text"]

SMALL_HOURS = (0, 1, 2, 3)
_EPOCH = datetime(1970, 1, 1)
_DAYS_WITH_RULES = range(-20_000, 100_000)


@dataclass(frozen=True)
class ChangedHours:
    """The hours of one day that the clock may skip or repeat, the likeliest first."""

    skipped: tuple[int, ...] = ()
    repeated: tuple[int, ...] = ()


@cache
def changed_hours(day: int, zone: str | None = None) -> ChangedHours:
    """`day` counts from 1970-01-01. With no zone, any small hour may change on a day when some zone's clocks do."""
    if day not in _DAYS_WITH_RULES:
        return ChangedHours()
    midnight = _EPOCH + timedelta(days=day)
    before, after = midnight - timedelta(hours=2), midnight + timedelta(hours=26)
    skipped: Counter[int] = Counter()
    repeated: Counter[int] = Counter()
    for rules in [ZoneInfo(zone)] if zone else _every_zone():
        if rules.utcoffset(before) == rules.utcoffset(after):
            continue
        for hour in range(24):
            moment = midnight + timedelta(hours=hour)
            old, new = (moment.replace(tzinfo=rules, fold=fold).timestamp() for fold in (0, 1))
            if old != new:
                (repeated if new > old else skipped)[hour] += 1
    also = () if zone else SMALL_HOURS
    return ChangedHours(_likeliest_first(skipped, also), _likeliest_first(repeated, also))


def _likeliest_first(zones_by_hour: Counter[int], also: tuple[int, ...]) -> tuple[int, ...]:
    hours = {*zones_by_hour, *also} if zones_by_hour else ()
    return tuple(sorted(hours, key=lambda hour: (-zones_by_hour[hour], hour)))


@cache
def _every_zone() -> list[ZoneInfo]:
    # This table lists each distinct zone once, and loads several times faster than available_timezones().
    table = (files("tzdata") / "zoneinfo" / "zone1970.tab").read_text(encoding="utf-8")
    return [ZoneInfo(line.split("\t")[2]) for line in table.splitlines() if not line.startswith("#")]


def stamp_text(stamp_s: int) -> str:
    """As "2025-06-02 19:00", for any year."""
    return str(np.datetime64(int(stamp_s) // 60, "m")).replace("T", " ")

"""The options of `segment` and `assign` that hold ranges, dates and hours."""

import re
from collections.abc import Sequence
from datetime import date
from typing import TypeAlias

from meterlens.api.dates import day_option
from meterlens.meters.features import KINDS, FeatureSpace
from meterlens.meters.hourly import DAY_TYPES, HOURS, DayChoice
from meterlens.problems import OptionError, require_choice

Numbers: TypeAlias = int | str | Sequence[int]
Day: TypeAlias = str | date

MOST_SEGMENTS = 50
_SPAN = re.compile(r"\s*(\d{1,4})(?::00)?\s*(?:[-–]\s*(\d{1,4})(?::00)?\s*)?")


def _spans(value: Numbers) -> list[tuple[int, int | None]]:
    """From "3-8,11", 5 or [6, 7, 8]; empty if it is none of these."""
    text = ",".join(map(str, value)) if isinstance(value, Sequence) and not isinstance(value, str) else str(value)
    matches = [_SPAN.fullmatch(part) for part in text.split(",")]
    return [(int(span[1]), int(span[2]) if span[2] else None) for span in matches if span and all(matches)]


def _going_round(first: int, count: int, circle: int) -> list[int]:
    return [(first + step) % circle for step in range(count)]


def segment_counts(k: Numbers) -> tuple[int, ...]:
    """A pair is a range with both ends included, like "3-8"."""
    spans = _spans(f"{k[0]}-{k[1]}" if isinstance(k, tuple) and len(k) == 2 else k)
    ranges = [range(first, (first if last is None else last) + 1) for first, last in spans]
    if not ranges or not all(counts and counts[0] >= 2 and counts[-1] <= MOST_SEGMENTS for counts in ranges):
        raise OptionError(f"--k is {k!r}, but must be a number from 2 to {MOST_SEGMENTS}, or a range such as 3-8.")
    return tuple(sorted({count for counts in ranges for count in counts}))


def month_numbers(months: Numbers) -> tuple[int, ...]:
    """A range includes both ends, and may cross the new year."""
    spans = [(first, first if last is None else last) for first, last in _spans(months)]
    if not spans or not all(1 <= month <= 12 for span in spans for month in span):
        raise OptionError(f"--months is {months!r}, but must be months from 1 to 12, as in 6-8, 11-2 or 1,7.")
    chosen = {month + 1 for first, last in spans for month in _going_round(first - 1, (last - first) % 12 + 1, 12)}
    return tuple(sorted(chosen))


def hour_numbers(option: str, hours: str) -> tuple[int, ...]:
    """A range runs from one time of day until another, and may cross midnight."""
    spans = [(first, first + 1 if last is None else last) for first, last in _spans(hours)]
    if not spans or not all(first < HOURS and last <= HOURS and (last - first) % HOURS for first, last in spans):
        raise OptionError(f"{option} is {hours!r}, but must be whole hours of the day, as in 9-11,18-21 or 22-6.")
    return tuple(sorted({hour for first, last in spans for hour in _going_round(first, (last - first) % HOURS, HOURS)}))


def day_choice(days: str, from_: Day | None, to: Day | None, months: Numbers | None) -> DayChoice:
    require_choice("--days", days, DAY_TYPES)
    first, last = day_option("--from", from_), day_option("--to", to)
    if first and last and first > last:
        raise OptionError(f"--from is {first}, which is after --to, {last}. Swap them.")
    return DayChoice(days, first, last, () if months is None else month_numbers(months))


def feature_space(usual: FeatureSpace, kind: str | None, peak: str | None, valley: str | None) -> FeatureSpace:
    space = FeatureSpace(
        kind or usual.kind,
        usual.peak_hours if peak is None else hour_numbers("--peak-hours", peak),
        usual.valley_hours if valley is None else hour_numbers("--valley-hours", valley),
    )
    require_choice("--features", space.kind, KINDS)
    if space.kind == "shape" and (peak or valley):
        raise OptionError("--peak-hours and --valley-hours count only with --features shape-level. Add that option.")
    if shared := sorted(set(space.peak_hours) & set(space.valley_hours)):
        raise OptionError(
            f"{shared[0]:02}:00 is in both --peak-hours and --valley-hours. Give hours that do not overlap."
        )
    return space

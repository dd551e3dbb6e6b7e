"""Whether stamps mark the start or the end of their intervals, where no header says."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meterlens.files.stamps.clock import Marks, local_stamps
from meterlens.files.values.dates import Stamps, is_known
from meterlens.files.values.times import DAY_S

_KEPT = 48  # at each end: enough to see past a few stray stamps
_DAY_MINUTES = DAY_S // 60


@dataclass(frozen=True)
class Span:
    """The earliest and the latest distinct stamps, in minutes since 1970."""

    minutes: tuple[int, ...] = ()  # on the file's own clock
    local_minutes: tuple[int, ...] = ()  # on that of --timezone
    has_24_00: bool = False

    def joined(self, other: "Span") -> "Span":
        return Span(
            _both_ends(np.array(self.minutes + other.minutes, np.int64)),
            _both_ends(np.array(self.local_minutes + other.local_minutes, np.int64)),
            self.has_24_00 or other.has_24_00,
        )


def span_of(stamps: Stamps, zone: str | None) -> Span:
    def ends(some: Stamps) -> tuple[int, ...]:
        return _both_ends((some.seconds[is_known(some.seconds)] + 30) // 60)

    return Span(ends(stamps), ends(local_stamps(stamps, zone)) if zone else (), stamps.has_24_00)


def _both_ends(minutes: NDArray[np.int64]) -> tuple[int, ...]:
    minutes = np.sort(minutes)
    distinct = minutes[np.diff(minutes, prepend=minutes[:1] - 1) > 0]
    return tuple(sorted({*distinct[:_KEPT].tolist(), *distinct[-_KEPT:].tolist()}))


def marks_shown(span: Span, whole_days_only: bool) -> Marks:
    """Stamps are ends when they begin one interval after midnight, and stop at midnight or in the middle of a day."""
    if span.has_24_00:
        return "end"
    # Whole UTC days of hourly starts run from 01:00 to midnight in Berlin, so the file's own clock goes first.
    return _shown(span.minutes, whole_days_only) or _shown(span.local_minutes, whole_days_only=True) or "start"


def _shown(minutes: tuple[int, ...], whole_days_only: bool) -> Marks | None:
    gaps = np.diff(minutes)
    close = np.flatnonzero(gaps <= 60)
    if not len(close):
        return None
    first, last = minutes[close[0]], minutes[close[-1] + 1]
    first_step, last_step = gaps[close[0]], gaps[close[-1]]
    if first % _DAY_MINUTES == 0:
        return "start"
    if (last + last_step) % _DAY_MINUTES == 0:
        return None
    opens_a_day = first % _DAY_MINUTES == first_step and last - first + first_step >= _DAY_MINUTES
    return "end" if opens_a_day and (last % _DAY_MINUTES == 0 or not whole_days_only) else None

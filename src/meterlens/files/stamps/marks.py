"""Whether stamps mark the start or the end of their intervals, where no header says."""

from dataclasses import dataclass

import numpy as np

from meterlens.files.stamps.clock import Marks
from meterlens.files.values.dates import DAY_S, Stamps, is_known

_KEPT = 48  # at each end: enough to see past a few stray stamps
_DAY_MINUTES = DAY_S // 60


@dataclass(frozen=True)
class Span:
    """The earliest and the latest distinct stamps, in minutes since 1970."""

    minutes: tuple[int, ...] = ()
    has_24_00: bool = False

    def joined(self, other: "Span") -> "Span":
        minutes = sorted({*self.minutes, *other.minutes})
        return Span(tuple(sorted({*minutes[:_KEPT], *minutes[-_KEPT:]})), self.has_24_00 or other.has_24_00)


def span_of(stamps: Stamps) -> Span:
    minutes = np.sort((stamps.seconds[is_known(stamps.seconds)] + 30) // 60)
    minutes = minutes[np.diff(minutes, prepend=minutes[:1] - 1) > 0]
    return Span(tuple(sorted({*minutes[:_KEPT].tolist(), *minutes[-_KEPT:].tolist()})), stamps.has_24_00)


def marks_shown(span: Span, whole_days_only: bool) -> Marks:
    """Stamps are ends when they begin one interval after midnight, and stop at midnight or in the middle of a day."""
    if span.has_24_00:
        return "end"
    minutes = np.array(span.minutes, np.int64)
    gaps = np.diff(minutes)
    close = np.flatnonzero(gaps <= 60)
    if not len(close):
        return "start"
    first, last = minutes[close[0]], minutes[close[-1] + 1]
    first_step, last_step = gaps[close[0]], gaps[close[-1]]
    if first % _DAY_MINUTES != first_step or last - first + first_step < _DAY_MINUTES:
        return "start"
    if last % _DAY_MINUTES == 0:
        return "end"
    return "start" if whole_days_only or (last + last_step) % _DAY_MINUTES == 0 else "end"

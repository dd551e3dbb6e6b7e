"""Green Button's LocalTimeParameters: an offset from UTC, and two rules for daylight saving packed into bits."""

from calendar import monthrange, timegm
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_RULE = 0xFFFFFFFF
_ON_THE_DATE, _ON_OR_AFTER_THE_DATE, _LAST_IN_MONTH = 0, 1, 7  # operators 2 to 6 mean the first to fifth weekday


@dataclass(frozen=True)
class LocalTime:
    offset_s: int
    saving_s: int
    start_rule: int
    end_rule: int

    @property
    def changes(self) -> bool:
        return self.saving_s > 0 and all(1 <= rule >> 28 <= 12 for rule in (self.start_rule, self.end_rule))

    def wall_clock(self, utc_s: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Wall-clock seconds, and which of them lie in the second pass of a repeated hour."""
        standard_s = utc_s + self.offset_s
        if not self.changes:
            return standard_s, np.zeros(len(utc_s), bool)
        years, which = np.unique(standard_s.astype("datetime64[s]").astype("datetime64[Y]"), return_inverse=True)
        start_s, end_s = (
            np.array([_moment_s(rule, 1970 + year) for year in years.astype(int).tolist()], np.int64)[which]
            for rule in (self.start_rule, self.end_rule)
        )
        end_s -= self.saving_s  # each rule gives the time on the clock that is then in force
        begun, ended = standard_s >= start_s, standard_s >= end_s
        saving = np.where(start_s < end_s, begun & ~ended, begun | ~ended)
        return standard_s + self.saving_s * saving, ended & (standard_s < end_s + self.saving_s)


def _moment_s(rule: int, year: int) -> int:
    seconds, hour, weekday = rule & 0xFFF, rule >> 12 & 0x1F, rule >> 17 & 7
    day, operator, month = max(1, rule >> 20 & 0x1F), rule >> 25 & 7, rule >> 28
    first_weekday, days = monthrange(year, month)
    if operator != _ON_THE_DATE:
        earliest = {_ON_OR_AFTER_THE_DATE: day, _LAST_IN_MONTH: days - 6}.get(operator, 1 + 7 * (operator - 2))
        earliest = earliest if operator == _ON_OR_AFTER_THE_DATE else min(earliest, days - 6)
        day = earliest + (weekday - first_weekday - earliest) % 7
    return timegm((year, month, 1, hour, 0, seconds)) + (day - 1) * 86_400

"""Cumulative registers: recognising them, and turning their reads into energy."""

from dataclasses import dataclass

import numpy as np

from meterlens.meters.clock import DAY_S
from meterlens.meters.grid.series import Flags, Floats, Integers, Readings, SeriesList, read_only
from meterlens.runtime.kernels import kernel

_LONGEST_GLITCH = 4  # reads
_RESTART_SHARE = 0.15  # of the day's last read, at most, in the next day's first
_WILDEST_STEP = 200  # times the register's usual brisk rate


def are_registers(series: SeriesList, readings: Readings) -> Flags:
    """Per series: whether it is said to be cumulative, or almost never falls and has a level far above its steps."""
    register = series.having(cumulative=True)
    unstated = series.having(cumulative=None, is_power=False)
    if not unstated.any():
        return register
    bounds = readings.bounds(len(series))
    idle = np.zeros(len(series), bool)
    for one in np.flatnonzero(unstated & _rarely_fall(read_only(readings.value), bounds)):
        own = slice(bounds[one], bounds[one + 1])
        reads = readings.value[own][readings.value[own] > 0]
        register[one] = len(reads) > 1 and _climbs(reads, np.ptp(readings.at_s[own]) / DAY_S)
        idle[one] = not register[one] and (reads[1:] >= reads[:-1]).all() and len(np.unique(reads)) <= 5
    # A register that hardly moves, such as an empty home's, looks like a stuck meter. Its company tells them apart.
    in_register_column = np.isin(
        series.channel, np.setdiff1d(series.channel[register], series.channel[~register & ~idle])
    )
    return register | idle & (in_register_column | np.isin(series.meter, series.meter[register]))


@kernel
def _rarely_fall(values: Floats, bounds: Integers) -> Flags:
    """A quick screen, which gives up on ordinary readings within the first few."""
    rarely = np.empty(len(bounds) - 1, np.bool_)
    for one in range(len(rarely)):
        falls, last = 0, 0.0
        allowed = 3 + (bounds[one + 1] - bounds[one]) // 23  # an hourly count may restart every day
        for index in range(bounds[one], bounds[one + 1]):
            if values[index] < 0 or 0 < values[index] < last:
                falls += 1
                if falls > allowed:
                    break
            if values[index] > 0:
                last = values[index]
        rarely[one] = falls <= allowed
    return rarely


def _climbs(reads: Floats, days: float) -> bool:
    steps = np.diff(reads)
    rises, falls = steps[steps > 0], int(np.count_nonzero(steps < 0))
    if len(rises) < max(2, 5 * falls) or reads.max() < 5:
        return False
    level_in_steps = float(np.median(reads) / np.median(rises))
    if level_in_steps >= 1000 or _restarts_daily(reads, days):
        return True
    # After an early reset or rollover most reads are low, and only the level that it fell from shows the register.
    if 0 < falls <= 1 + days / 3 and reads[:-1][steps < 0].max() >= 200 * np.median(rises):
        return True
    # Load that climbs through each day and falls back at midnight is no register.
    return len(rises) >= 6 and level_in_steps >= 10 and falls <= (1 + days / 3 if level_in_steps >= 100 else days / 3)


def _restarts_daily(reads: Floats, days: float) -> bool:
    """The energy "so far today": it falls only to start again, and climbs as unevenly as load does, unlike a ramp."""
    steps = np.diff(reads)
    falls, rises = steps < 0, steps[steps > 0]
    if not 2 <= falls.sum() <= days + 1 or np.median(reads[1:][falls] / reads[:-1][falls]) > _RESTART_SHARE:
        return False
    slow, fast = np.quantile(rises, [0.1, 0.9])
    turns = np.diff(np.sign(np.diff(rises).round(9))) != 0
    return bool(len(rises) >= 12 * falls.sum() and fast > 3 * slow and turns.mean() > 1 / 3)


@dataclass(frozen=True)
class Differences:
    """One register's energy from each trusted read to the next. The positions are those of its reads."""

    trusted: Integers
    kwh: Floats  # one fewer than trusted; NaN across a reset
    dropouts: Integers
    resets: Integers
    rollovers: Integers


def differences(at_s: Integers, reads: Floats) -> Differences:
    known = np.flatnonzero(~np.isnan(reads))
    trusted = known[~_dropped_out(reads[known])]
    trusted = trusted[~_glitches(reads[trusted])]
    level, span_s = reads[trusted], np.diff(at_s[trusted])
    kwh = np.diff(level)
    rates = (kwh / span_s)[kwh > 0]
    brisk_kwh = span_s * (np.partition(rates, len(rates) * 3 // 4)[len(rates) * 3 // 4] if len(rates) else 0.0)
    falls = np.flatnonzero(kwh < 0)
    wrapped_kwh = kwh[falls] + 10 ** np.ceil(np.log10(np.maximum(level[falls], 1) + 1e-9))
    rolled = (wrapped_kwh <= 20 * brisk_kwh[falls]) & (wrapped_kwh < 0.05 * level[falls])
    kwh[falls] = np.where(rolled, wrapped_kwh, np.nan)
    # A new meter may start far above the old one. Any home can draw 50 kW, however quiet it usually is.
    kwh[kwh > np.maximum(_WILDEST_STEP * brisk_kwh, span_s * 50 / 3600)] = np.nan
    return Differences(
        trusted,
        kwh.round(9),  # sheds the noise of subtracting large numbers
        dropouts=np.setdiff1d(known, trusted, assume_unique=True) if len(trusted) < len(known) else known[:0],
        resets=trusted[1:][np.isnan(kwh)],
        rollovers=trusted[1:][falls[rolled]],
    )


def _dropped_out(reads: Floats) -> Flags:
    """Zeros stand for "no read", unless the register counts up from them."""
    positive = reads > 0
    if positive.all() or not positive.any():
        return reads < 0
    steps = np.diff(reads[positive])
    usual_step = np.median(steps[steps > 0]) if (steps > 0).any() else 0.0
    position = np.where(positive, np.arange(len(reads)), len(reads))
    next_read = np.append(reads, np.inf)[np.minimum.accumulate(position[::-1])[::-1]]
    last_read = np.append(0.0, reads[positive])[np.cumsum(positive)]
    counts_up = (next_read <= 20 * usual_step) & ((next_read < last_read) | (last_read == 0))
    return (reads < 0) | ~positive & ~counts_up


def _glitches(reads: Floats) -> Flags:
    """A few reads that are too low or too high, after which the register carries on from where it was."""
    glitch = np.zeros(len(reads), bool)
    for fall in np.flatnonzero(reads[1:] < reads[:-1]) + 1:
        if glitch[fall]:
            continue
        back_up = np.flatnonzero(reads[fall : fall + _LONGEST_GLITCH + 1] >= reads[fall - 1])
        as_before = np.flatnonzero(reads[max(0, fall - _LONGEST_GLITCH - 1) : fall][::-1] <= reads[fall])
        if len(back_up) and not (len(as_before) and as_before[0] < back_up[0]):
            glitch[fall : fall + back_up[0]] = True
        elif len(as_before):
            glitch[fall - as_before[0] : fall] = True
    return glitch

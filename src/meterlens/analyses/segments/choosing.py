"""Choosing the number of segments."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from meterlens.analyses.segments.continuity import still_populated
from meterlens.analyses.segments.recipe import Recipe
from meterlens.analyses.segments.trials import Halves, Trial, Trying, trials_table
from meterlens.meters.features import FeatureSpace
from meterlens.meters.profiles import Profiles
from meterlens.problems import InputError

USUAL_KS = range(3, 9)
_ROWS_PER_SEGMENT = 3  # left to itself, k shrinks until segments hold this many on average
_PRICE_OF_A_SEGMENT = 0.05  # in agreement, among groupings of which none is sound
_PLAIN_AGREEMENT = 0.95
_PLAIN_SILHOUETTE = 0.6


def choose_k(sample: Profiles, space: FeatureSpace, recipe: Recipe) -> tuple[Trial, pl.DataFrame]:
    """The chosen trial, and the table of all that were run."""
    rows = space.rows(sample.kw)
    shapes = len(np.unique(rows.round(5), axis=0)) if rows.size else 1
    _require_enough(recipe, len(rows), shapes)
    earlier_k = still_populated(recipe.previous, sample) if recipe.previous else 0
    ks = [k for k in recipe.ks or _usual_ks(len(rows), earlier_k) if 2 <= k <= shapes] or [2]
    meter = sample.table["meter_id"].rle_id().to_numpy()
    trying = Trying(recipe.method, rows, meter, Halves.of(sample, space, recipe.by, recipe.seed), recipe.seed)
    trials = trying.trials(ks)
    chosen = _best(trials)
    if recipe.ks is None and 2 not in ks and not chosen.sound:
        (two,) = trying.trials([2])
        if _plainly_two(two, chosen):
            chosen, trials = two, [two, *trials]
    chosen = next((trial for trial in trials if trial.k == earlier_k and _lasts(trial, chosen)), chosen)
    if not chosen.smallest:
        raise InputError(f"The daily shapes are too alike to fill {chosen.k} segments. Try a smaller --k.")
    return chosen, trials_table(trials, chosen)


def _require_enough(recipe: Recipe, rows: int, shapes: int) -> None:
    k, what = recipe.ks[0] if recipe.ks else 2, "days" if recipe.by == "day" else "meters"
    if rows < k:
        remedy = "Give a smaller --k" if rows > 1 else "Give more readings"
        remedy += ", or group single days with --by day." if recipe.by == "customer" else "."
        raise InputError(f"{k} segments need at least {k} usable {what}, but the readings hold {rows}. {remedy}")
    if shapes < k:
        remedy = "Give a smaller --k." if shapes > 1 else "There is nothing to tell them apart by."
        raise InputError(f"{k} segments need {k} different shapes, but the {rows} {what} have {shapes}. {remedy}")


def _usual_ks(rows: int, earlier_k: int) -> list[int]:
    most = max(rows // _ROWS_PER_SEGMENT, min(rows - 1, USUAL_KS[0]))
    return sorted({k for k in USUAL_KS if k <= most} | {earlier_k})


def _best(trials: Sequence[Trial]) -> Trial:
    """The largest sound k. Failing that the most repeatable, or with a single day the best separated."""
    if sound := [trial for trial in trials if trial.sound]:
        return max(sound, key=lambda trial: trial.k)

    def merit(trial: Trial) -> tuple[float, ...]:
        measures = np.nan_to_num([trial.agreement - _PRICE_OF_A_SEGMENT * trial.k, trial.silhouette], nan=-9)
        return trial.distinct, min(trial.smallest, 2), *measures

    return max(trials, key=merit)


def _plainly_two(two: Trial, best: Trial) -> bool:
    """Two segments nearly always repeat best, but are too coarse to act on unless the data holds no more."""
    plain = two.silhouette > _PLAIN_SILHOUETTE if np.isnan(two.agreement) else two.agreement >= _PLAIN_AGREEMENT
    return not best.distinct or (plain and two.smallest > 1 and two.silhouette > best.silhouette)


def _lasts(earlier: Trial, best: Trial) -> bool:
    """Changing k moves meters that have not changed, so only a new, better separated group is cause to."""
    return earlier.distinct and not (best.sound and best.k > earlier.k and best.silhouette > earlier.silhouette)

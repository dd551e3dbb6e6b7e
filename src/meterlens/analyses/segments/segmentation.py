"""Fitting segments: from a sample of shapes to a named model, and every meter placed in it."""

from dataclasses import dataclass, field, replace

import numpy as np

from meterlens.analyses.segments.assignment import Placement, described
from meterlens.analyses.segments.comparison import comparison_table
from meterlens.analyses.segments.continuity import Changes, lasting_trial, moves_table, numbered_names, persisting
from meterlens.analyses.segments.model import SegmentModel
from meterlens.analyses.segments.naming import Name, distinct_names
from meterlens.analyses.segments.placer import Placer
from meterlens.analyses.segments.placing import Placing
from meterlens.analyses.segments.portraits import traits_of
from meterlens.analyses.segments.result import Search, Segmentation
from meterlens.analyses.segments.roster import Roster
from meterlens.analyses.segments.survey import surveyed
from meterlens.analyses.segments.trials import Halves, Trial, Trying, best_trial, trials_table
from meterlens.files.table import Table
from meterlens.meters.curves import MeterData
from meterlens.meters.features import FeatureSpace
from meterlens.meters.hourly import DayChoice
from meterlens.meters.profiles import Profiles
from meterlens.problems import InputError

USUAL_KS = range(3, 9)
_ROWS_PER_SEGMENT = 3  # left to itself, k shrinks until segments hold this many on average


@dataclass(frozen=True)
class Recipe:
    ks: tuple[int, ...] | None = None  # None leaves the range to the data
    method: str = "pso-fcm"
    by: str = "customer"
    choice: DayChoice = field(default_factory=DayChoice)
    space: FeatureSpace = field(default_factory=FeatureSpace)
    previous: SegmentModel | None = None
    compare: bool = False
    seed: int = 0

    @classmethod
    def continuing(cls, previous: SegmentModel) -> "Recipe":
        space = previous.placer.space
        unfitted = FeatureSpace(space.kind, space.peak_hours, space.valley_hours)
        return cls(None, previous.method, previous.by, DayChoice(previous.days), unfitted, previous)


def segment_meters(data: MeterData, recipe: Recipe, customers: Table | None = None) -> Segmentation:
    survey, previous = surveyed(data, recipe.choice, "segment"), recipe.previous
    sample = survey.sample(recipe.by, survey.min_days, recipe.seed)
    space = recipe.space.fitted(sample.kw)
    trials = _trials(sample, space, recipe)
    chosen = lasting_trial(trials, previous) if previous else best_trial(trials)
    if not chosen.smallest:
        raise InputError(f"The daily shapes are too alike to fill {chosen.k} segments. Try a smaller --k.")
    placer = Placer.trained(space, chosen.fit.partition, sample, chosen.labels)
    placement = Placement.of(survey, sample, Placing(placer, recipe.by, survey.min_days, survey.peak))
    names = _names(placement, chosen, recipe)
    model = SegmentModel(
        method=recipe.method,
        by=recipe.by,
        days=recipe.choice.days,
        min_days=survey.min_days,
        placer=placer,
        names=names,
        last_number=max(*names, previous.last_number if previous else 0),
        agreement=None if np.isnan(chosen.agreement) else round(chosen.agreement, 4),
    )
    placed = described(model, placement, customers)
    model = replace(model, roster=Roster.of(placed.meters))
    comparison = comparison_table(sample, space, recipe.by, chosen.k, recipe.seed) if recipe.compare else None
    moves = moves_table(previous, placed.meters) if previous else None
    return Segmentation(
        **vars(replace(placed, model=model)),
        search=Search(trials_table(trials, chosen), len(sample.kw), chosen.fit.history, comparison),
        moves=moves,
        changes=Changes.of(previous, model, moves) if previous and moves is not None else None,
    )


def _trials(sample: Profiles, space: FeatureSpace, recipe: Recipe) -> list[Trial]:
    rows, halves = space.rows(sample.kw), Halves.of(sample, space, recipe.by, recipe.seed)
    shapes = len(np.unique(rows.round(5), axis=0)) if rows.size else 1
    ks = _possible_ks(recipe, len(rows), shapes)
    trying = Trying(recipe.method, rows, sample.table["meter_id"].rle_id().to_numpy(), halves, recipe.seed)
    trials = trying.trials(ks)
    if recipe.ks is None and 2 not in ks and not any(trial.sound for trial in trials):
        # Two segments are too coarse to act on, but better than more that do not repeat.
        (two,) = trying.trials([2])
        if two.sound or not any(trial.distinct for trial in trials):
            trials.append(two)
    return trials


def _possible_ks(recipe: Recipe, rows: int, shapes: int) -> list[int]:
    fewest = recipe.ks[0] if recipe.ks else 2
    what = "days" if recipe.by == "day" else "meters"
    if rows < fewest:
        remedy = "Give a smaller --k" if rows > 1 else "Give more readings"
        remedy += ", or group single days with --by day." if recipe.by == "customer" else "."
        raise InputError(
            f"{fewest} segments need at least {fewest} usable {what}, but the readings hold {rows}. {remedy}"
        )
    if shapes < fewest:
        remedy = "Give a smaller --k." if shapes > 1 else "There is nothing to tell them apart by."
        raise InputError(
            f"{fewest} segments need {fewest} different shapes, but the {rows} {what} have {shapes}. {remedy}"
        )
    if recipe.ks:
        return [k for k in recipe.ks if k <= shapes]
    most = min(shapes, max(rows // _ROWS_PER_SEGMENT, 2 if rows < 4 else 3))
    earlier = {len(recipe.previous.names)} if recipe.previous and len(recipe.previous.names) <= shapes else set()
    return sorted({k for k in USUAL_KS if k <= most} | earlier) or [2]


def _names(placement: Placement, chosen: Trial, recipe: Recipe) -> dict[int, Name]:
    sample, size_counts = placement.sample, recipe.space.kind == "shape-level"
    traits = [traits_of(sample.take(chosen.labels == cluster), size_counts) for cluster in range(chosen.k)]
    kept = persisting(recipe.previous, sample, chosen.labels, chosen.k) if recipe.previous else {}
    return numbered_names(distinct_names(traits), placement.members(chosen.k), kept, recipe.previous)

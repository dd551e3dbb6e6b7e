"""Carrying segments over from an earlier model, and seeing who moved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterlens.analyses.segments.model import SegmentModel
from meterlens.analyses.segments.naming import Name
from meterlens.analyses.segments.trials import REPEATABLE, Trial, best_trial
from meterlens.learn.clustering.arrays import Labels
from meterlens.learn.clustering.distances import squared_distances
from meterlens.learn.clustering.measures import centre_gaps, cluster_means
from meterlens.meters.profiles import Profiles

_DRIFT_OF_GAP = 0.7  # how far a segment's centre may drift, over its distance to the nearest other
_DRIFT_OF_REACH = 2  # and over the distance at which its members were found
_AGREEMENT_NOISE = 0.15


def lasting_trial(trials: Sequence[Trial], previous: SegmentModel) -> Trial:
    """Keep the earlier k, unless it has stopped repeating or a larger one is plainly better separated."""
    best = best_trial(trials)
    same = next((trial for trial in trials if trial.k == len(previous.names) and trial.distinct), None)
    if same is None or (best.k > same.k and best.silhouette > same.silhouette):
        return best
    if same.agreement < min(REPEATABLE, previous.agreement or 0) - _AGREEMENT_NOISE:
        return best
    return best if best.sound and not same.sound and best.silhouette > same.silhouette + 0.1 else same


def persisting(previous: SegmentModel, sample: Profiles, labels: Labels, k: int) -> dict[int, int]:
    """The earlier segment number of each new cluster that continues one. The closest pairs are matched first."""
    placer = previous.placer
    centres = cluster_means(placer.space.rows(sample.kw), labels, k)
    distances = np.sqrt(squared_distances(centres, placer.centres))
    nearest_other = np.sqrt(centre_gaps(placer.centres).min(axis=1))
    distances[distances > np.minimum(_DRIFT_OF_GAP * nearest_other, _DRIFT_OF_REACH * placer.reach)] = np.inf
    numbers = {}
    while np.isfinite(distances.min()):
        new, old = divmod(int(distances.argmin()), distances.shape[1])
        numbers[new] = list(previous.names)[old]
        distances[new, :] = distances[:, old] = np.inf
    return numbers


def numbered_names(
    names: Sequence[Name], members: Sequence[int], kept: dict[int, int], previous: SegmentModel | None
) -> dict[int, Name]:
    """Numbers and names in the order of the clusters. Those that are not kept are numbered by size."""
    earlier = previous.names if previous else {}
    given = {cluster: (number, earlier[number]) for cluster, number in kept.items()}
    fresh = sorted(set(range(len(names))) - set(kept), key=lambda cluster: (-members[cluster], names[cluster].said()))
    for number, cluster in enumerate(fresh, start=previous.last_number + 1 if previous else 1):
        name = names[cluster]
        given[cluster] = number, name.marked("variant", number) if name in earlier.values() else name
    return dict(given[cluster] for cluster in range(len(names)))


@dataclass(frozen=True)
class Changes:
    previous: SegmentModel
    flows: pl.DataFrame  # previous_segment, segment and meters; a null is a meter that was not placed that time
    new: tuple[int, ...]
    gone: tuple[int, ...]
    compared: int  # meters placed both times
    moved: int
    absent: int  # placed then, but not in the new readings

    @classmethod
    def of(cls, previous: SegmentModel, model: SegmentModel, meters: pl.DataFrame) -> "Changes":
        """`meters` has both segments of each meter."""
        pair = ("previous_segment", "segment")
        both = meters.drop_nulls(pair)
        return cls(
            previous=previous,
            flows=meters.group_by(pair).len("meters").sort(pair, nulls_last=True),
            new=tuple(number for number in model.numbers if number not in previous.names),
            gone=tuple(number for number in previous.numbers if number not in model.names),
            compared=both.height,
            moved=int((both["previous_segment"] != both["segment"]).sum()),
            absent=len(previous.roster.digests) - meters["previous_segment"].count(),
        )

    @property
    def moved_share(self) -> float | None:
        return self.moved / self.compared if self.compared else None


def moves_table(previous: SegmentModel, meters: pl.DataFrame) -> pl.DataFrame:
    """The rows of moves.csv: every meter's segment then and now."""
    earlier = previous.roster.segments_of(meters["meter_id"])
    names = {number: previous.name(number) for number in previous.names}
    return meters.select(
        "meter_id",
        previous_segment=earlier,
        previous_name=earlier.replace_strict(names, default=None, return_dtype=pl.String),
        segment="segment",
        name="name",
        moved=pl.col("segment") != earlier,
    )

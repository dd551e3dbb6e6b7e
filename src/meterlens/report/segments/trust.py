"""How far to trust the segments."""

from collections.abc import Iterator

import polars as pl

from meterlens.analyses.segments.result import Assignment, Search
from meterlens.analyses.segments.trials import REPEATABLE
from meterlens.report.formats import fixed, number, percent
from meterlens.report.page import Bullets, Section
from meterlens.report.segments.opening import months_in_words
from meterlens.report.segments.wording import Words

SOFT_SILHOUETTE = 0.25
_WEEKENDS_DIFFER = 0.15  # the share of meters that weekends move, beyond chance


def trust_section(result: Assignment, words: Words, search_points: list[str]) -> Section:
    return Section(words.say("common.trust"), [Bullets([*search_points, *_points(result, words)])])


def _points(result: Assignment, words: Words) -> Iterator[str]:
    if result.half_moves is not None:
        least = result.overview.drop_nulls("stay_share").sort("stay_share", "segment").row(0, named=True)
        stay = words("trust.stay", share=percent(1 - result.half_moves))
        weakest = words("trust.weakest", segment=words.quoted(least["segment"]), share=percent(least["stay_share"]))
        yield words.say("common.sentence_gap").join([stay, weakest] if least["stay_share"] < 0.9 else [stay])
    if result.weekend_moves is not None:
        differ = result.weekend_moves - (result.half_moves or 0) > _WEEKENDS_DIFFER
        yield words("trust.weekends_differ" if differ else "trust.weekends_alike", share=percent(result.weekend_moves))
    if len(months := result.model.placer.months) < 12:
        yield words("trust.season", months=months_in_words(months, words))
    for flag in ("unlike_any", "other_season"):
        if count := result.count(pl.col(flag)):
            yield words(f"trust.{flag}", counted=words.counted(count))
    if unplaced := result.meters.height - result.placed_meters:
        yield words("trust.unplaced", count=unplaced, shown=number(unplaced))


def search_points(search: Search, words: Words) -> list[str]:
    chosen = search.chosen
    points = []
    if chosen["agreement"] is not None:
        verdict = "repeats" if chosen["agreement"] >= REPEATABLE else "unstable"
        points.append(words(f"trust.{verdict}", agreement=fixed(chosen["agreement"]), needed=REPEATABLE))
    if chosen["silhouette"] is not None:
        verdict = "soft" if chosen["silhouette"] < SOFT_SILHOUETTE else "clear"
        points.append(words(f"trust.{verdict}", silhouette=fixed(chosen["silhouette"])))
    return points

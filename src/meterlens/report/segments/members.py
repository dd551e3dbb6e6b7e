"""Who is in the segments: what sets them apart, and who sits between two."""

import polars as pl

from meterlens.analyses.segments.placing import BETWEEN_MARGIN
from meterlens.analyses.segments.result import Assignment
from meterlens.report.formats import number, percent
from meterlens.report.page import Block, Section, Table, Text
from meterlens.report.segments.wording import Words

_TRAITS_PER_SEGMENT = 4
_HINTS = 3
_HINT_BELOW_P = 0.05
_PAIRS = 6
_EXAMPLES = 3


def attributes_section(result: Assignment, words: Words) -> Section:
    if result.attributes is None:
        return Section("", [])
    table = result.attributes.table
    real = table.filter("sets_apart").group_by("segment", maintain_order=True).head(_TRAITS_PER_SEGMENT)
    hints = table.filter(~pl.col("sets_apart"), pl.col("p_value") < _HINT_BELOW_P).sort("p_value", maintain_order=True)
    text = words("attributes.some" if real.height else "attributes.none", matched=number(result.attributes.matched))
    blocks: list[Block] = [Text(text)]
    if real.height:
        blocks.append(_attribute_table(real, "", words("attributes.caption"), words))
    if hints.height:
        blocks.append(
            _attribute_table(hints.head(_HINTS), words("attributes.hints"), words("attributes.hints_caption"), words)
        )
    return Section(words("attributes.title"), blocks)


def _attribute_table(traits: pl.DataFrame, title: str, caption: str, words: Words) -> Table:
    rows = [
        [
            words.cell(row["segment"]),
            row["attribute"],
            row["value"],
            percent(row["share"]),
            percent(row["share_elsewhere"]),
            row["answered"],
        ]
        for row in traits.iter_rows(named=True)
    ]
    return Table(words.headers("segment", "attribute", "value", "here", "elsewhere", "answered"), rows, title, caption)


def between_section(result: Assignment, words: Words) -> Section:
    lower, higher = pl.min_horizontal("segment", "between"), pl.max_horizontal("segment", "between")
    pairs = result.counts.drop_nulls("between").group_by(low=lower, high=higher).agg(pl.sum("rows"))
    total = int(pairs["rows"].sum())
    if not total:
        return Section(words("between.title"), [Text(words("between.none"))])
    rows = []
    for low, high, count in pairs.sort("rows", "low", "high", descending=[True, False, False]).head(_PAIRS).iter_rows():
        rows.append([words.cell(low), words.cell(high), count])
        if result.model.by == "customer":
            these = result.meters.drop_nulls("between").filter(lower == low, higher == high)
            rows[-1].append(", ".join(these["meter_id"].head(_EXAMPLES)))
    headers = [*words.headers("between", "and"), words.by_unit("column.members"), *words.headers("examples")]
    text = words(
        "between.text", counted=words.counted(total), share=percent(total / result.count()), margin=BETWEEN_MARGIN
    )
    return Section(words("between.title"), [Text(text), Table(headers[: len(rows[0])], rows)])

"""The one-line reason for each customer's tier."""

from functools import cache

import polars as pl

from meterlens.analyses.value.indicators import growth_column
from meterlens.messages import english


def reason_for(table: pl.DataFrame, traits: pl.DataFrame) -> pl.Series:
    """Such as "large use; growing 32% a year; no arrears". Each distinct reason is worded once."""
    growth = growth_column(table)
    changing = pl.col("growing") | pl.col("shrinking")
    facts = traits.select(
        "placed",
        "slow",
        "behind",
        "young",
        unplaced=table["unplaced"],
        size=sum(pl.col(name).cast(pl.UInt8) for name in ("large", "very_large")) + (~pl.col("small")).cast(pl.UInt8),
        growth=pl.when(changing).then(_percent(table[growth]) if growth else None),
        arrears=_percent(table["arrears_rate"]) if "arrears_rate" in table else None,
    )
    distinct = facts.unique()
    worded = distinct.with_columns(reason=pl.Series([_worded(row) for row in distinct.iter_rows(named=True)]))
    return facts.join(worded, facts.columns, how="left", nulls_equal=True, maintain_order="left")["reason"]


def unplaced_reason(code: str | None) -> str:
    return english(f"value.unplaced.{code or 'unseen_class'}")


def _percent(shares: pl.Series) -> pl.Series:
    return (100 * shares).round().clip(-9999, 9999).cast(pl.Int16)


@cache
def _phrase(name: str, percent: int = 0) -> str:
    return english(f"value.reason.{name}", percent=percent)


def _worded(facts: dict) -> str:
    if not facts["placed"]:
        return unplaced_reason(facts["unplaced"])
    parts = [_phrase(f"size.{facts['size']}")]
    if facts["young"]:
        parts.append(_phrase("young"))
    if growth := facts["growth"]:
        parts.append(_phrase("growing" if growth > 0 else "shrinking", abs(growth)))
    if (arrears := facts["arrears"]) is not None:
        how_much = "behind" if facts["behind"] else "little_arrears" if arrears else "no_arrears"
        parts.append(_phrase(how_much, arrears))
    if facts["slow"]:
        parts.append(_phrase("slow"))
    return "; ".join(parts)

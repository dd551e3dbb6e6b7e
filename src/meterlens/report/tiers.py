"""How value tiers are named and coloured, the same in every report."""

from meterlens.analyses.value.rule import TIERS
from meterlens.messages import Say
from meterlens.report.charts import MUTED, colour
from meterlens.report.page import Cell

# The published five take the first, clearest colours.
_PUBLISHED = ("diamond", "platinum", "premium potential", "young potential", "small")
_COLOUR_ORDER = (*_PUBLISHED, *(tier for tier in TIERS if tier not in _PUBLISHED))


def tier_colour(tier: str | None) -> str:
    return colour(_COLOUR_ORDER.index(tier)) if tier in TIERS else MUTED


def tier_name(tier: str | None, say: Say) -> str:
    return say(f"value.name.{tier or 'none'}")


def tier_cell(tier: str | None, say: Say) -> Cell:
    return Cell(tier_name(tier, say), tier_colour(tier))

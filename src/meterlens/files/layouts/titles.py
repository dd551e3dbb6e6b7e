"""What the title lines above a header say about the readings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from meterlens.files.raw.table import RawTable
from meterlens.files.values.measures import measure_of, unit_in
from meterlens.files.vocabulary import rank_of, says
from meterlens.problems import InputError

_QUANTITY = re.compile(r"(?i)\d[\d.,]* ?[kmg]?wh?p?\b")  # "5 kW" is a rating or a total, not the unit of the table
_MEANS_WATTS = re.compile(r"(?i)^w$|[(\[]w[)\]]|(?:\b[ie]n|\bunits?|[:：=]) ?w\b|watt|瓦")  # not the W of an address
_SAYS_END = re.compile(
    r"(?i)(?:interval|period|hour)[ -]end(?:ing)?\b(?! *(?:date|time)? *:? *\d)"
    r"|end of (?:the |each )?(?:interval|period)"
)


@dataclass(frozen=True)
class Titles:
    units: tuple[str, ...]
    multiplier: float
    is_utc: bool
    says_end: bool
    says_export: bool

    def unit(self, source: str) -> str | None:
        if len(self.units) > 1:
            raise InputError(f"{source}: its title lines name several units ({', '.join(self.units)}). Give --unit.")
        return self.units[0] if self.units else None


def read_titles(table: RawTable) -> Titles:
    lines = [" ".join(filter(None, row)) for row in table.titles]
    for key, value in (row for row in table.titles if len(row) == 2):
        if rank_of(key, "unit") is not None and says(value, "not_energy"):
            raise InputError(
                f"{table.source}: its unit is {value[:40]}. Expected readings of active electrical energy."
            )
    return Titles(
        _units(table.titles),
        next(filter(None, map(_multiplier, lines)), 1.0),
        any(says(line, "utc") and not re.search(r"\d", line) for line in lines),
        any(_SAYS_END.search(line) for line in lines),
        _says_export(table.titles),
    )


def _says_export(titles: Sequence[Sequence[str]]) -> bool:
    """A title such as "Direction: export", with the value beside its name or under it."""
    beside = [re.split(" *[:：] *", row[0], maxsplit=1) if len(row) == 1 else row for row in titles]
    under = [pair for upper, lower in pairwise(titles) if len(upper) > 2 for pair in zip(upper, lower, strict=False)]
    named = [pair[1] for pair in (*beside, *under) if len(pair) == 2 and rank_of(pair[0], "channel") is not None]
    return any(says(text, "export") for text in named) and not any(says(text, "import") for text in named)


def _units(titles: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """A cell that is nothing but a unit, or is introduced as the unit, outweighs a sentence that mentions one."""
    plain, mentioned = [], []
    for row in titles:
        is_rating = len(row) > 1 and says(row[0], "not_energy")  # Contracted capacity, 6, kW
        for cell in () if is_rating else (_QUANTITY.sub("", cell) for cell in row):
            unit = unit_in(cell)
            if unit is None or (unit == "W" and not _MEANS_WATTS.search(cell)):
                continue
            if len(cell) <= 4 or rank_of(re.split("[:：=]", cell)[0], "unit") is not None:
                plain.append(unit)
            elif not (says(cell, "not_energy") or (says(cell, "total") and len(row) > 1)):
                mentioned.append(unit)
    return tuple(dict.fromkeys(plain or mentioned))


def _multiplier(line: str) -> float | None:
    for found in re.finditer(
        r"((?:[^\W\d_]+ )?([^\W\d_]+)) *[:：=]? *[x×]? ?(\d+(?:[.,]\d{1,2}|[.,]\d{4,})?|0[.,]\d+)(?![.,/:]?\d)", line
    ):
        if any(rank_of(name, "multiplier") is not None for name in found.group(1, 2)):
            return float(found[3].replace(",", "."))
    measure = measure_of(_QUANTITY.sub("", line[:200]) if re.search(r"[(\[]\d", line) else line[:200])
    return measure.multiplier if measure.unit and measure.multiplier != 1 else None

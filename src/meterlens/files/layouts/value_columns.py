"""Which columns of numbers hold the readings: the channels of one meter, or one meter each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from meterlens.files.choices import METERS_IN_HEADER, Choices
from meterlens.files.raw.table import RawTable
from meterlens.files.values.measures import Measure, counted, is_outgoing, measure_of, unit_in
from meterlens.files.values.numbers import mark_clues, parse_numbers, shown_mark
from meterlens.files.vocabulary import key_of, rank_of, shown, wording
from meterlens.problems import InputError

_SURELY_METERS = 4  # columns of numbers under unknown names


@dataclass(frozen=True)
class ValueColumns:
    measures: dict[int, Measure]
    meter_names: tuple[str, ...] = ()  # where each column is a meter


def channel_columns(table: RawTable, numeric: Sequence[int], choices: Choices) -> ValueColumns:
    names = table.names
    measures = {column: measure_of(names[column]) for column in numeric}
    exports = {c: _given(names[c], "export") for c in choices.named("kwh_exported", names)}
    imports = {c: _given(names[c], "import") for c in choices.named("kwh", names) or choices.named("load", names)}
    if len(imports) > 1:
        imports = {column: replace(measure, tariff=names[column]) for column, measure in imports.items()}
    free = {c: measure for c, measure in measures.items() if c not in imports and c not in exports}
    energy = {column: measure for column, measure in free.items() if measure.is_energy}
    incoming = {column: measure for column, measure in energy.items() if not is_outgoing(measure)}
    vague = {
        c: measure for c, measure in free.items() if measure.flow == "unsaid" and (measure.is_value or measure.tariff)
    }
    imports = imports or _one_series(table, incoming or vague, "kwh")
    exports = exports or _one_series(table, {c: m for c, m in energy.items() if is_outgoing(m)}, "kwh_exported")
    if not imports and not table.has_header and len(free) == 1:
        imports = free
    if not imports and (not exports or any(measure.flow == "unsaid" for measure in free.values())):
        choices.require_named("kwh", names, table.source)
        example = next((names[column] for column in reversed(free) if free[column].flow == "unsaid"), "NAME")
        raise InputError(
            f"{table.source}: no column holds the energy (found: {shown(names)}). Readings need a timestamp and kwh. "
            f"Name it with --column kwh={example}."
        )
    return ValueColumns(imports | exports)


def meter_columns(
    table: RawTable, numeric: Sequence[int], others: Sequence[int], choices: Choices
) -> ValueColumns | None:
    """The columns of a table that has no column of ids, if each is a meter."""
    names = table.names
    is_asked = METERS_IN_HEADER in choices.columns.get("meter_id", ())
    if not is_asked and any(choices.named(role, names) for role in ("kwh", "load")):
        return None
    measures = {
        column: measure_of(names[column]) for column in numeric if names[column] and key_of(names[column]) != "unnamed0"
    }
    # A short code such as B1 or Q2 is a channel among channels, but a meter among other names.
    has_names = any(_is_plain(measure) for measure in measures.values())
    own = {c: m for c, m in measures.items() if _is_plain(m) or m.unknown or (has_names and _is_code(m.label))}
    rest = {column: measure for column, measure in measures.items() if column not in own}
    if not is_asked and not _are_meters(table, own, rest, others):
        return None
    own = own or {column: measure for column, measure in rest.items() if measure.flow != "not_energy"}
    flows = [measure.flow for measure in own.values() if measure.unknown]
    has_directions = "import" in flows and "export" in flows and len(flows) == len(own)
    ids = {c: _meter_name(measure, has_directions) for c, measure in own.items()}
    kinds = {
        c: Measure(m.unit or "", m.flow if has_directions else "unsaid", unit=m.unit if _states_unit(m) else None)
        for c, m in own.items()
    }
    return ValueColumns(kinds, tuple(ids.values())) if own else None


def _is_code(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]{0,2}\d{0,2}", name)) and not name.lower().endswith(("kw", "mw", "wh"))


def _is_plain(measure: Measure) -> bool:
    """Nothing in the name says what it measures."""
    return measure.flow == "unsaid" and not (
        measure.is_energy or measure.is_value or measure.is_total or measure.tariff
    )


def _states_unit(measure: Measure) -> bool:
    """The W of "Block W" is no unit."""
    return measure.unit != "W" or bool(re.search(r"[(\[]W[)\]]|_[wW]$", measure.label))


def _meter_name(measure: Measure, has_directions: bool) -> str:
    if has_directions:
        flow_words = {word for kind in ("import", "export") for word in wording(measure.label).found.get(kind, ())}
        parts = re.split(r"[\s_]+", re.sub(r"[(\[].*?[)\]]", "", measure.label).strip())
        return "_".join(part for part in parts if part.lower() not in flow_words and not unit_in(part))
    name = re.sub(r"""^="(.+)"$|^'('*[=+\-@\t\r])""", r"\1\2", measure.label)
    return re.sub(r"(?i)(?<=\S)(?: *[(\[][kmg]?wh?[)\]]|[ _][km]wh?)$", "", name)


def _are_meters(table: RawTable, own: dict[int, Measure], rest: dict[int, Measure], others: Sequence[int]) -> bool:
    """`own` are the columns of numbers with names of their own, and `rest` those that the vocabulary explains."""
    beside = [column for column, measure in rest.items() if measure.flow != "not_energy"]
    if not own or any(not (rest[column].is_total and _is_sum(table, column, list(own))) for column in beside):
        return False
    not_energy = len(rest) - len(beside)
    if len(own) >= _SURELY_METERS:
        return not_energy < len(own)
    named = list(own.values())
    is_numbered = all(re.search(r"\d", measure.label) for measure in named)
    if any((measure.unit or measure.flow != "unsaid") and not _is_code(measure.label) for measure in named):
        # "kWh raw" and "kWh cleaned" are not two meters, but "house A kWh" and "house B kWh" are.
        is_called_meter = any(rank_of(word, "meter_id") is not None for measure in named for word in measure.unknown)
        are_alike = not any(measure.tariff or measure.flow == "not_energy" for measure in named)
        return len(own) > 1 and are_alike and (is_numbered or is_called_meter)
    # Among so few columns, one that is unexplained or looks like an id means a long table with unknown names.
    is_doubtful = bool(others) or any(_looks_like_id(table, column) for column in own)
    if not table.has_header or (is_doubtful and not (is_numbered and len(own) > 1)):
        return False
    return is_numbered or (sum(map(_is_plain, named)) > 1 and not not_energy)


def _sampled_numbers(table: RawTable, column: int) -> np.ndarray:
    texts = table.sample.to_series(column).cast(str)
    return parse_numbers(texts, shown_mark(mark_clues(texts.drop_nulls())) or ".")


def _looks_like_id(table: RawTable, column: int) -> bool:
    texts = table.sampled(column).cast(str)
    return len(texts) > 0 and bool(texts.str.contains(r"^\d+$").all()) and texts.n_unique() == 1 and int(texts[0]) != 0


def _is_sum(table: RawTable, total: int, parts: Sequence[int]) -> bool:
    whole = _sampled_numbers(table, total)
    summed = np.nansum([np.nan_to_num(_sampled_numbers(table, part), posinf=0) for part in parts], axis=0)
    return (
        bool(parts)
        and np.isclose(whole, summed, rtol=0.02, atol=0.01)[np.isfinite(whole)].sum() >= 0.9 * np.isfinite(whole).sum()
    )


def _given(name: str, flow: str) -> Measure:
    measure = replace(measure_of(name), tariff="", is_total=False, is_energy=True)
    return replace(measure, flow="export") if flow == "export" else replace(measure, flow="unsaid")


def _one_series(table: RawTable, measures: dict[int, Measure], role: str) -> dict[int, Measure]:
    """The columns of one direction: a single one, or the rates that add up to it."""
    own_name = [column for column in measures if key_of(table.names[column]) == key_of(role)]
    if len(own_name) == 1 and not any(measure.tariff for measure in measures.values()):
        return {own_name[0]: measures[own_name[0]]}
    filled = {column: measure for column, measure in measures.items() if len(table.sampled(column)) or measure.tariff}
    kept = counted(list((filled or measures).values()))
    measures = {column: measure for column, measure in measures.items() if measure in kept}
    rated = [column for column, measure in measures.items() if measure.tariff]
    unrated = [column for column in measures if column not in rated]
    if len(unrated) == 1 and len(rated) > 1 and _is_sum(table, unrated[0], rated):
        return {unrated[0]: measures[unrated[0]]}
    is_beside_main = all(re.search(r"controlled|cl|[eb]\d", measures[column].tariff) for column in rated)
    if len({measure.tariff for measure in measures.values()}) < len(measures) or (unrated and not is_beside_main):
        names = [table.names[column] for column in measures]
        raise InputError(
            f"{table.source}: several columns could hold the energy ({shown(names)}). Name the right one, as in "
            f"--column {role}={names[0]}, or repeat that option for columns that add up. "
            f"If each column is a meter, give --column meter_id={METERS_IN_HEADER}."
        )
    return measures

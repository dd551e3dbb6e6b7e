"""What the series of one table mean, once all of it has been seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from meterlens.files.choices import Choices
from meterlens.files.layouts.layout import Layout
from meterlens.files.rows import Channel, Inferred
from meterlens.files.stamps.clock import ClockKind, Marks
from meterlens.files.values.measures import KILO_PER_UNIT, Measure, counted, is_outgoing
from meterlens.files.vocabulary import rank_of, shown
from meterlens.problems import InputError


@dataclass(frozen=True)
class Use:
    """The channel that some values belong to, and the factor that brings them to kWh or kW."""

    channel: Channel
    factor: float = 1.0
    is_spare: bool = False  # counted only for a meter that has nothing better in its direction


def counted_measures(layout: Layout, measures: Sequence[Measure]) -> list[Measure]:
    source = layout.heading.source
    _require_directions(source, measures)
    doubtful = next((measure for measure in measures if measure.doubtful_label and measure.flow != "not_energy"), None)
    labelled = [measure for measure in measures if measure.has_labelled_flow]
    # Channel 1 in kWh beside channel 2 in kvarh leaves no doubt.
    is_only_energy = doubtful and doubtful.doubtful_label.isdigit() and all(m.flow == "not_energy" for m in labelled)
    if doubtful and not doubtful.has_labelled_flow and labelled and not is_only_energy:
        name = doubtful.doubtful_column
        raise InputError(
            f"{source}: column {name!r} names channels, and it is not known whether {doubtful.doubtful_label!r} is "
            f"imported energy. If it is, give --column channel={name}; if the column holds no channels, "
            f"--column ignore={name}; if it is exported, --column export={doubtful.doubtful_label}; "
            "else remove those rows."
        )
    # Without labels the choice has been made among the columns, perhaps by the user.
    kept = counted(measures) if layout.labels else [measure for measure in measures if measure.flow != "not_energy"]
    if measures and not kept:
        labels = shown(sorted({measure.label for measure in measures}))
        raise InputError(f"{source}: it holds no active energy (found: {labels}). Expected readings of electricity.")
    return kept


def _require_directions(source: str, measures: Sequence[Measure]) -> None:
    for name in dict.fromkeys(measure.doubtful_column for measure in measures):
        codes = {measure.doubtful_label.upper() for measure in measures if measure.doubtful_column == name}
        if codes >= {"I", "E"} and rank_of(name, "channel") is not None:
            raise InputError(
                f"{source}: in column {name!r}, I and E could be import and export, or injection and extraction. "
                "Give --column import=I --column export=E, or the other way round."
            )


def spare_measures(layout: Layout, measures: Sequence[Measure], kept: Sequence[Measure]) -> list[Measure]:
    """Power is passed over where there is energy, and rates where there is a total, but not every meter may have it."""
    if not layout.labels or layout.meter is None or len(layout.measures) > 1:
        return []
    return counted([measure for measure in measures if measure not in kept])


def use_of(
    measure: Measure, among: Sequence[Measure], layout: Layout, clock: ClockKind, marks: Marks, choices: Choices
) -> Use:
    unit = _unit(measure, among, choices)
    is_power = not unit.endswith("h")
    channel = Channel(
        name=measure.tariff,
        direction="export" if is_outgoing(measure) else "import",
        is_power=is_power,
        cumulative=False if is_power and choices.cumulative is None else choices.cumulative,
        # Numbered intervals have been turned into their starts.
        stamps="start" if layout.clock.numbering or (layout.slots and layout.slots.numbering) else marks,
        clock=clock,
        zone=None if clock == "fixed" else choices.zone,
    )
    return Use(channel, KILO_PER_UNIT[unit] * measure.multiplier, is_spare=measure not in among)


def _unit(measure: Measure, among: Sequence[Measure], choices: Choices) -> str:
    """A column that names no unit has that of its neighbours, if they agree."""
    stated = {other.unit for other in among if other.unit}
    return choices.unit or measure.unit or (stated.pop() if len(stated) == 1 else "kWh")


def described(
    layout: Layout, measures: Sequence[Measure], kept: Sequence[Measure], marks: Marks, choices: Choices
) -> Inferred:
    names, clock = layout.heading.names, layout.clock
    roles = {"meter_id": layout.meter, "quality": layout.quality, "revision": layout.revision}
    columns = {role: names[column] for role, column in roles.items() if column is not None}
    columns["timestamp"] = " + ".join(names[column] for column in clock.columns)
    if layout.multipliers.columns:
        columns["multiplier"] = " × ".join(names[column] for column in layout.multipliers.columns)
    if layout.kind == "long":
        for role, is_export in (("kwh", False), ("kwh_exported", True)):
            chosen = [
                names[c] for c, m in zip(layout.values, layout.measures, strict=True) if is_outgoing(m) == is_export
            ]
            columns |= {role: " + ".join(chosen)} if chosen else {}
    else:
        columns["kwh"] = f"{names[layout.values[0]]} … {names[layout.values[-1]]}"
    if layout.labels:
        columns["channel"] = " + ".join(label.name for label in layout.labels)
    spare = spare_measures(layout, measures, kept)
    passed_over = {m.label + " (unless a meter has no other)" * (m in spare) for m in measures if m not in kept}
    units = sorted({_unit(measure, kept, choices) for measure in kept})
    return Inferred(
        layout.heading.source,
        layout.kind,
        columns,
        ", ".join(units) or "kWh",
        bool(choices.unit) or any(measure.unit for measure in kept),
        marks,
        clock.date_order,
        (*layout.ignored, *sorted(passed_over)),
    )

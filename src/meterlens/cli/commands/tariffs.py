from typing import Annotated

from typer import Option

from meterlens.cli.shared import Readings, command, reads_meters, reads_tables, runs_on_spark

_TARIFF = "a TOML file, OpenEI JSON, or an example (flat, time-of-use, blocks, demand)."
Current = Annotated[str, Option(metavar="TARIFF", help=f"Today's tariff: {_TARIFF}", show_default=False)]
Model = Annotated[str | None, Option("--model", metavar="MODEL", help="A model from `segment`, to show each segment.")]
Elasticity = Annotated[float | None, Option(help="Add a what-if in which customers shift load, such as -0.1.")]


@command("tariff compare", reads_tables, reads_meters, runs_on_spark)
def compare(
    readings: Readings,
    current: Current,
    new: Annotated[str, Option(metavar="TARIFF", help="The tariff to compare it with.", show_default=False)],
    model: Model = None,
    elasticity: Elasticity = None,
) -> None:
    """Bill every meter under two tariffs: who gains, who loses."""


@command("tariff design", reads_tables, reads_meters, runs_on_spark)
def design(
    readings: Readings,
    current: Current,
    signal: Annotated[
        str | None, Option(metavar="FILE", help="Grid load or wholesale prices, to set the hours.")
    ] = None,
    ratio: Annotated[float, Option(help="The peak price divided by the valley price.")] = 3.0,
    min_hours: Annotated[int, Option(help="The least length of a window, from 1 to 6.")] = 3,
    model: Model = None,
    elasticity: Elasticity = None,
) -> None:
    """Design a time-of-use tariff that keeps revenue unchanged."""


@command("target", reads_tables, reads_meters, runs_on_spark)
def target(
    readings: Readings,
    window: Annotated[str, Option(metavar="HOURS", help="When to cut load, as in 17:00-20:00.", show_default=False)],
    kw: Annotated[float | None, Option(help="The reduction to promise. Default: as much as possible.")] = None,
    confidence: Annotated[float, Option(help="The share of high-demand days on which it must hold.")] = 0.9,
    reduction: Annotated[float, Option(help="The share of its load above base that a customer sheds.")] = 0.3,
    weather: Annotated[str | None, Option(metavar="FILE", help="Temperatures, to state the weather covered.")] = None,
    model: Model = None,
) -> None:
    """List the fewest customers to recruit for demand response."""

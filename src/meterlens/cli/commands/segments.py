from typing import Annotated, Literal

from typer import Option

from meterlens.cli.shared import ModelPath, Readings, command, reads_meters, reads_tables, runs_on_spark, seeded


def chooses_days(
    from_: Annotated[str | None, Option("--from", metavar="DATE", help="The first day to use.")] = None,
    to: Annotated[str | None, Option(metavar="DATE", help="The last day to use.")] = None,
    months: Annotated[str | None, Option(metavar="6-8", help="Only these months, as in 6-8, 11-2 or 1,7.")] = None,
    customers: Annotated[str | None, Option(metavar="FILE", help="Attributes to describe the segments by.")] = None,
) -> None:
    """The options that `segment` and `assign` share."""


@command("segment", chooses_days, seeded, reads_tables, reads_meters, runs_on_spark)
def segment(
    readings: Readings,
    k: Annotated[
        str | None, Option(metavar="5|3-8", help="How many segments, or a range to choose from. Default: 3-8.")
    ] = None,
    method: Annotated[Literal["pso-fcm", "ensemble", "subspace"] | None, Option(help="Default: pso-fcm.")] = None,
    by: Annotated[Literal["customer", "day"] | None, Option(help="What to group. Default: customer.")] = None,
    days: Annotated[Literal["all", "weekday", "weekend"] | None, Option(help="Default: all.")] = None,
    features: Annotated[
        Literal["shape", "shape-level"] | None, Option(help="With shape-level, size counts too. Default: shape.")
    ] = None,
    peak_hours: Annotated[str | None, Option(metavar="9-11,18-21", help="For shape-level.")] = None,
    valley_hours: Annotated[str | None, Option(metavar="0-6", help="For shape-level.")] = None,
    previous: Annotated[
        str | None, Option(metavar="MODEL", help="Keep this model's settings, numbers and names; show who moved.")
    ] = None,
    compare: Annotated[bool, Option("--compare", help="Add a table of six clustering methods.")] = False,
) -> None:
    """Group meters by the shape of their day."""


@command("assign", chooses_days, reads_tables, reads_meters, runs_on_spark)
def assign(model: ModelPath, readings: Readings) -> None:
    """Place meters in the segments of an earlier run."""

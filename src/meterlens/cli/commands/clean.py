from typing import Annotated, Literal

from typer import Option

from meterlens.cli.shared import Readings, command, reads_meters, reads_tables, runs_on_spark


@command("clean", reads_tables, reads_meters, runs_on_spark)
def clean(
    readings: Readings,
    spikes: Annotated[Literal["plausible", "published", "off"], Option(help="The rule for spikes.")] = "plausible",
    gap_minutes: Annotated[int, Option(help="Interpolate gaps shorter than this; 0 fills none.")] = 90,
) -> None:
    """Turn meter files into one clean table, and account for every kWh."""

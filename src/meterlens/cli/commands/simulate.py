from typing import Annotated

from typer import Option

from meterlens.cli.shared import command, seeded


@command("simulate", seeded)
def simulate(
    customers: Annotated[int, Option(help="How many homes and businesses.")] = 500,
    days: Annotated[int, Option(help="How many days of readings.")] = 84,
    interval: Annotated[int, Option(help="Minutes between readings: 5, 10, 15, 30 or 60.")] = 30,
) -> None:
    """Make up a utility's data, with known truth."""

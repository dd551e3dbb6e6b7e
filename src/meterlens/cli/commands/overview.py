from typing import Annotated

from typer import Argument, Option

from meterlens.cli.shared import command, reads_tables


@command("overview", reads_tables)
def overview(
    folders: Annotated[list[str], Argument(help="Output folders, or a folder of them.", show_default=False)],
    customers: Annotated[
        str | None, Option(metavar="FILE", help="Each meter_id's customer_id, where the two differ.")
    ] = None,
) -> None:
    """Join earlier outputs into one table and one front page."""

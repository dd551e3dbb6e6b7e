from typing import Annotated, Literal

from typer import Argument, Option

from meterlens.cli.shared import command, reads_tables

Bills = Annotated[list[str], Argument(help="Files or folders of the billing ledger.", show_default=False)]
Customers = Annotated[str | None, Option(metavar="FILE", help="Capacity, opening date and class of each customer.")]
Tiers = Annotated[int, Option(help="How many tiers: 3 to 9.")]
AsOf = Annotated[str | None, Option(metavar="YYYY-MM", help="Use only what was known then. Default: the last month.")]
Within = Annotated[str | None, Option(metavar="COLUMN", help="Tier each class in this column of --customers apart.")]
Billed = Annotated[
    Literal["charges", "balance"] | None,
    Option(help="Whether an amount billed is that period's charges, or a balance that includes older debt."),
]


@command("value tier", reads_tables)
def tier(
    bills: Bills,
    customers: Customers = None,
    tiers: Tiers = 5,
    as_of: AsOf = None,
    within: Within = None,
    billed: Billed = None,
) -> None:
    """Place every customer in a value tier, with its aim and the reason."""

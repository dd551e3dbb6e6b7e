from typing import Annotated, Literal

from typer import Argument, Option

from meterlens.cli.shared import ModelPath, command, reads_tables, runs_on_spark, seeded

LabelledTable = Annotated[str, Argument(help="One row per customer, with an id and a label.", show_default=False)]
Folds = Annotated[int, Option(help="The parts that the rows are split into for testing.")]


@command("outage features", reads_tables)
def features(
    customers: Annotated[str, Argument(help="The customer file.", show_default=False)],
    outages: Annotated[str | None, Option(metavar="FILE", help="The outage log, by feeder or customer.")] = None,
    contacts: Annotated[str | None, Option(metavar="FILE", help="Call-centre contacts.")] = None,
    bills: Annotated[str | None, Option(metavar="FILE", help="The billing ledger.")] = None,
    as_of: Annotated[
        str | None, Option(metavar="DATE", help="Use what was known when this day began. Default: --days from the end.")
    ] = None,
    days: Annotated[int, Option(help="The length of the period that gives the label.")] = 90,
    after_hours: Annotated[float, Option(help="How long after an outage a contact still counts.")] = 24,
    kind: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A kind of contact that is about outages. Repeatable.")
    ] = None,
) -> None:
    """Build the table of customers, and label who reacted to an outage."""


@command("outage train", seeded, reads_tables, runs_on_spark)
def train(
    table: LabelledTable,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The two-valued column to learn.")] = None,
    positive: Annotated[
        str | None, Option(metavar="VALUE", help="The label of the sensitive. Default: yes or 1, else the rarer.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column not to use. Repeatable.")] = None,
    method: Annotated[
        Literal["blend", "poscc"], Option(help="The published forest (poscc), or its average with LightGBM.")
    ] = "blend",
    folds: Folds = 5,
    compare: Annotated[bool, Option("--compare", help="Also try a plain forest, an SVM and SMOTE ratios.")] = False,
    trees: Annotated[int, Option(help="The size of the forest.")] = 300,
    depth: Annotated[int, Option(help="The greatest depth of a tree.")] = 20,
    smote_ratio: Annotated[float, Option(help="Sensitive rows to others after SMOTE; 0 for none.")] = 0.2,
    draw: Annotated[Literal["split", "tree"], Option(help="Draw features at each split, or once a tree.")] = "split",
    outliers: Annotated[
        Literal["impossible", "extreme"], Option(help="Replace only impossible values, or extreme ones too.")
    ] = "impossible",
) -> None:
    """Learn who is sensitive to outages, and test the model."""


@command("outage update", seeded, reads_tables)
def update(
    model: ModelPath,
    table: LabelledTable,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The label. Default: as in training.")] = None,
    folds: Folds = 5,
) -> None:
    """Teach a model a new period, without the old rows."""


@command("outage score", reads_tables, runs_on_spark)
def score(
    model: ModelPath,
    table: Annotated[str, Argument(help="One row per customer, with the model's columns.", show_default=False)],
    affected: Annotated[str | None, Option(metavar="FILE", help="The feeders or customers to be cut off.")] = None,
    top: Annotated[int | None, Option(metavar="N", help="List only N; life support is never cut.")] = None,
) -> None:
    """List whom to call first, and why."""

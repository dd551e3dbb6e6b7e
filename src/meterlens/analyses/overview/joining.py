"""Joining earlier tables into one row per customer."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from meterlens.analyses.overview.outputs import Output
from meterlens.files.raw.opening import EmptyTableError
from meterlens.files.table import Kind, Role, Table, read_table
from meterlens.files.table_cells import DTYPES
from meterlens.problems import InputError

ID = "customer_id"


@dataclass(frozen=True)
class _Part:
    """What one kind of output adds to a customer's row."""

    tables: tuple[str, ...]  # the first that the output has
    id_column: str
    kinds: dict[str, Kind]
    columns: tuple[pl.Expr, ...]  # over the rows of one customer, who may have several meters


def _total(name: str) -> pl.Expr:
    """Unknown if any meter's part is."""
    return pl.when(pl.col(name).is_not_null().all()).then(pl.col(name).sum().round(4))


def _of_largest_meter(name: str) -> pl.Expr:
    return pl.col(name).sort_by(pl.col("segment").is_not_null(), "kwh_per_day", "meter_id").last()


_SEGMENTS = _Part(
    ("mixes", "segments"),
    "meter_id",
    {"segment": "number", "name": "id", "kwh_per_day": "number"},
    (
        _of_largest_meter("segment").cast(pl.Int64),
        _of_largest_meter("name").alias("segment_name"),
        _total("kwh_per_day"),
    ),
)
_BILLS = _Part(
    ("bills",),
    "meter_id",
    {"current": "number", "new": "number", "change": "number"},
    (_total("current").alias("bill_current"), _total("new").alias("bill_new"), _total("change").alias("bill_change")),
)
_PARTS = {
    "segment": _SEGMENTS,
    "assign": _SEGMENTS,
    "tariff compare": _BILLS,
    "tariff design": _BILLS,
    "target": _Part(
        ("targets",),
        "meter_id",
        {"rank": "number", "kw": "number"},
        (pl.min("rank").cast(pl.Int64).alias("target_rank"), _total("kw").alias("target_kw")),
    ),
    "value tier": _Part(("tiers",), ID, {"tier": "id"}, (pl.first("tier"),)),
    "value score": _Part(("scores",), ID, {"predicted": "id"}, (pl.first("predicted"),)),
    "outage score": _Part(
        ("scores",),
        ID,
        {"rank": "number", "probability": "number", "sensitive": "number"},
        (
            pl.min("rank").cast(pl.Int64).alias("call_rank"),
            pl.max("probability").alias("outage_probability"),
            pl.max("sensitive").cast(pl.Int64),
        ),
    ),
}


@dataclass(frozen=True)
class Joined:
    customers: pl.DataFrame
    counts: tuple[int | None, ...]  # how many customers each output lists; None if it has no such table
    unmatched: tuple[Output, ...]  # those that share no id with any other


def joined(outputs: Sequence[Output], owners: Table | None) -> Joined:
    """`owners` gives each meter's customer. Without it, or where it is silent, a meter's id is its customer's."""
    owner_of_meter = None if owners is None else _one_owner_each(owners)
    tables = [_per_customer(output, owner_of_meter) for output in outputs]
    listed = [(output, table) for output, table in zip(outputs, tables, strict=True) if table is not None]
    mentions = pl.concat([pl.Series(ID, [], pl.String), *(table[ID] for _, table in listed)])
    customers = mentions.unique().sort().to_frame()
    for output, table in listed:
        customers = customers.join(_renamed_apart(table, customers, output), on=ID, how="left", maintain_order="left")
    shared = mentions.filter(mentions.is_duplicated()).implode()
    filled = [(output, table) for output, table in listed if table.height]
    unmatched = [output for output, table in filled if len(filled) > 1 and not table[ID].is_in(shared).any()]
    return Joined(customers, tuple(None if table is None else table.height for table in tables), tuple(unmatched))


def _renamed_apart(table: pl.DataFrame, customers: pl.DataFrame, output: Output) -> pl.DataFrame:
    """A second output of one kind has its folder's name after each column's."""
    suffix = ""
    while any(name + suffix in customers for name in table.columns[1:]):
        suffix += f"_{output.folder.resolve().name}"
    return table.rename({name: name + suffix for name in table.columns[1:]})


def _one_owner_each(owners: Table) -> pl.DataFrame:
    pairs = owners.frame.unique().sort("meter_id", ID)
    if (shared := pairs.filter(pl.col("meter_id").is_duplicated())).height:
        raise InputError(
            f"{owners.source}: meter {shared[0, 'meter_id']} belongs to both {shared[0, ID]} and {shared[1, ID]}. "
            "Keep one row for each meter."
        )
    return pairs


def _per_customer(output: Output, owner_of_meter: pl.DataFrame | None) -> pl.DataFrame | None:
    part = _PARTS.get(output.command)
    if part is None:
        return None
    path = next(filter(None, map(output.table, part.tables)), output.folder / part.tables[-1])
    roles = [Role(part.id_column, "id"), *(Role(name, kind, False, name) for name, kind in part.kinds.items())]
    try:
        rows = read_table(path, roles, {"decimal": "point"}, what=f"results of {output.command}").frame
    except EmptyTableError:
        rows = pl.DataFrame(schema={role.name: DTYPES[role.kind] for role in roles})
    if missing := part.kinds.keys() - set(rows.columns):
        raise InputError(f"{path}: its column {min(missing)} is gone. Run `meterlens {output.command}` again.")
    if part.id_column != ID and owner_of_meter is not None:
        rows = rows.join(owner_of_meter, on="meter_id", how="left", maintain_order="left")
    return rows.group_by(pl.coalesce(pl.col(f"^{ID}$"), part.id_column).alias(ID)).agg(part.columns)

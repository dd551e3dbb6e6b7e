"""The outage log and the call-centre contacts, tidied, and which contacts answer which outages."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from meterlens.files.table import Table
from meterlens.problems import Finding, InputError

OUTAGE_WORDS = (
    r"outage|black.?out|power.?(cut|fail|loss|off|out)|(no|lost?s?( of)?|off).?(power|supply)|interrupt|\bfault"
    r"|停电|断电|没电|无电|故障|报修|抢修|ausfall|störung|storing|panne|coupure|apag[óã]|\bcorte|aver[ií]a|avaria|guasto"
)
COMPLAINT_WORDS = r"complain|投诉|beschwerde|klacht|plainte|r[ée]clam|queja"
_SHOWN_KINDS = 8


@dataclass(frozen=True)
class OutageLog:
    """Rows of the key (feeder_id or customer_id), start, end and, if the log says, planned."""

    by_key: dict[str, pl.DataFrame]
    findings: Sequence[Finding]

    @staticmethod
    def of(table: Table, customers: pl.DataFrame) -> "OutageLog":
        """A row that names a customer is that customer's alone, even if it also gives their feeder."""
        frame = table.frame
        keys = [key for key in ("customer_id", "feeder_id") if key in frame and key in customers]
        if not keys:
            raise InputError(
                f"{table.source}: outages must name a customer_id, or a feeder_id that the customer file also has. "
                "Add that column, or name it with --column feeder_id=NAME."
            )
        dated = frame.drop_nulls("start").unique()
        unended = (pl.col("end") < pl.col("start")).fill_null(True)
        counts = {
            "outage.undated_rows": frame["start"].null_count(),
            "outage.repeated_rows": frame["start"].count() - dated.height,
            "outage.no_end": dated.select(unended.sum()).item(),
        }
        # An outage logged by the day lasts to the end of its last day.
        end = pl.col("end") + timedelta(days=_whole_days(dated["start"]) and _whole_days(dated["end"]))
        rest, by_key = dated.with_columns(end=pl.when(unended).then("start").otherwise(end)), {}
        for key in keys:
            own = rest.drop_nulls(key).drop({"customer_id", "feeder_id"} - {key}, strict=False)
            by_key[key] = own.join(customers, on=key, how="semi").sort(pl.all())
            rest = rest.filter(pl.col(key).is_null())
        matched = sum(outages.height for outages in by_key.values())
        _require_a_match(table, matched, " or ".join(keys))
        counts["outage.unmatched_outages"] = dated.height - matched
        return OutageLog(by_key, _findings(table, counts))


@dataclass(frozen=True)
class Contacts:
    """Rows of customer_id, timestamp, about_outage and complaint, in time order."""

    frame: pl.DataFrame
    kinds: pl.DataFrame  # kind, contacts, counts_as_reaction
    by_the_day: bool
    findings: Sequence[Finding]

    @staticmethod
    def of(table: Table, customers: pl.DataFrame, kinds: Sequence[str] | None) -> "Contacts":
        """`kinds` names those that are about outages; without it they are known by their words."""
        dated = table.frame.drop_nulls("timestamp").unique()
        matched = dated.join(customers, on="customer_id", how="semi")
        _require_a_match(table, matched.height, "customer_id")
        words = pl.col("kind").str.to_lowercase().str.replace_all("_", " ").str.strip_chars().fill_null("")
        about_outage, complaint = words.str.contains(OUTAGE_WORDS), words.str.contains(COMPLAINT_WORDS)
        if kinds:
            named = words.is_in([kind.lower().replace("_", " ").strip() for kind in kinds])
            about_outage, complaint = named & (about_outage | ~complaint), named & complaint
        meanings = (
            matched.group_by("kind")
            .agg(contacts=pl.len())
            .with_columns(about_outage=about_outage, complaint=complaint, counts_as_reaction=about_outage | complaint)
            .sort("contacts", "kind", descending=[True, False])
        )
        if not meanings["counts_as_reaction"].any():
            raise InputError(
                f"{table.source}: no contact is of a kind that means an outage call or a complaint (found: "
                f"{', '.join(meanings['kind'].drop_nulls().head(_SHOWN_KINDS))}). Name each such kind with --kind."
            )
        counts = {
            "outage.undated_rows": table.frame["timestamp"].null_count(),
            "outage.repeated_rows": table.frame["timestamp"].count() - dated.height,
            "outage.unmatched_contacts": dated.height - matched.height,
        }
        frame = matched.join(meanings, on="kind", nulls_equal=True).drop("kind", "contacts").sort("timestamp")
        listed = meanings.drop("about_outage", "complaint")
        return Contacts(frame, listed, _whole_days(frame["timestamp"]), _findings(table, counts))


def reactions(
    contacts: Contacts, outages: pl.DataFrame, key: str, customers: pl.DataFrame, after: timedelta
) -> pl.DataFrame:
    """The customer_id and outage start of each outage call or complaint made during an outage or soon after it."""
    calls = contacts.frame.filter("counts_as_reaction").select("customer_id", "timestamp")
    if key != "customer_id":
        calls = calls.join(customers.select("customer_id", key), on="customer_id", maintain_order="left")
    opens = pl.col("start").dt.truncate("1d") if contacts.by_the_day else pl.col("start")
    # The running maximum covers a short outage that is logged inside a long one.
    windows = outages.sort("start", "end").select(
        key, "start", opens=opens, closes=pl.col("end").cum_max().over(key) + after
    )
    latest = calls.join_asof(windows, left_on="timestamp", right_on="opens", by=key, check_sortedness=False)
    return latest.filter(pl.col("timestamp") <= pl.col("closes")).select("customer_id", "start")


def _whole_days(stamps: pl.Series) -> bool:
    return bool((stamps == stamps.dt.truncate("1d")).all())


def _require_a_match(table: Table, matched: int, key: str) -> None:
    if not matched:
        raise InputError(
            f"{table.source}: no dated row has a {key} that is in the customer file. "
            "Check that both files spell their ids alike."
        )


def _findings(table: Table, counts: dict[str, int]) -> list[Finding]:
    found = [Finding(None, code, count, detail=table.source) for code, count in counts.items() if count]
    return [*table.findings, *found]

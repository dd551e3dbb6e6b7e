"""Tariffs from the OpenEI Utility Rate Database, as its API (versions 3 to 8) delivers them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from meterlens.analyses.tariffs.tariff import Tariff, timed
from meterlens.analyses.tariffs.times import DAY_KINDS, WORKING_DAYS, Strict

# These say what the rate is and who may take it. A second meter's charge never applies: each is billed alone.
_UNPRICED = frozenset(
    """label uri name utility eiaid approved is_default startdate enddate latest_update revisions supercedes supersedes
    sector servicetype country description source sourceparent version
    peakkwcapacitymin peakkwcapacitymax peakkwcapacityhistory peakkwhusagemin peakkwhusagemax
    peakkwhusagehistory demandunits voltageminimum voltagemaximum voltagecategory phasewiring fixedchargeeaaddl
    coincidentrateunit coincidentrateschedule coincidentschedule lookbackrange lookbackmonths""".split()  # noqa: SIM905
)
_NETTING = {
    "Net Metering": "month",
    "Net Billing Hourly": "hour",
    "Net Billing Instantaneous": "none",
    "Buy All Sell All": "none",
}

Months = Annotated[list[NonNegativeInt], Field(min_length=12, max_length=12)]
Day = Annotated[list[NonNegativeInt], Field(min_length=24, max_length=24)]
Schedule = Annotated[list[Day], Field(min_length=12, max_length=12)]
ChargeUnit = Literal["$/month", "$/day", "$/year"]
PeriodGrid = NDArray[np.int64]  # months × DAY_KINDS × hours


class _Tier(Strict):
    max: float | None = None
    rate: float = 0.0
    adj: float = 0.0


class _DemandTier(_Tier):
    unit: Literal["kW"] = "kW"


class _EnergyTier(_Tier):
    unit: Literal["kWh", "kWh daily"] = "kWh"
    sell: float = 0.0


class _Rate(Strict):
    energyratestructure: list[Annotated[list[_EnergyTier], Field(min_length=1)]]
    energyweekdayschedule: Schedule
    energyweekendschedule: Schedule
    fueladjustmentsmonthly: Annotated[list[float], Field(min_length=12, max_length=12)] = [0.0] * 12
    demandratestructure: list[list[_DemandTier]] = Field(default=[])
    demandweekdayschedule: Schedule | None = None
    demandweekendschedule: Schedule | None = None
    demandrateunit: str = "kW"
    flatdemandstructure: list[list[_DemandTier]] = Field(default=[])
    flatdemandmonths: Months | None = None
    flatdemandunit: str = "kW"
    demandwindow: int = 0
    fixedchargefirstmeter: float = 0.0
    fixedchargeunits: ChargeUnit = "$/month"
    mincharge: float = 0.0
    minchargeunits: ChargeUnit = "$/month"
    dgrules: Literal["Net Metering", "Net Billing Hourly", "Net Billing Instantaneous", "Buy All Sell All"] | None = (
        None
    )
    # The same things, as the API named them before version 7.
    fixedmonthlycharge: float = 0.0
    minmonthlycharge: float = 0.0
    annualmincharge: float = 0.0
    usenetmetering: bool = False


def tariff_from_urdb(document: Any) -> Tariff:
    """Raises ValueError, which pydantic's errors are too, for anything that would change a bill unseen."""
    record = _only_rate(document)
    rate = _Rate.model_validate({name: value for name, value in record.items() if _matters(name, value)})
    fixed = {rate.fixedchargeunits: rate.fixedchargefirstmeter}
    minimum = {rate.minchargeunits: rate.mincharge}
    periods = _period_grid(rate.energyweekdayschedule, rate.energyweekendschedule)
    return Tariff.model_validate(
        {
            "name": " ".join(str(record[field]) for field in ("utility", "name") if record.get(field)),
            "currency": "USD" if record.get("country") == "USA" else "",
            "fixed_per_month": fixed.get("$/month") or fixed.get("$/year", 0.0) / 12 or rate.fixedmonthlycharge,
            "fixed_per_day": fixed.get("$/day", 0.0),
            "minimum_per_month": minimum.get("$/month") or rate.minmonthlycharge,
            "minimum_per_day": minimum.get("$/day", 0.0),
            "minimum_per_year": minimum.get("$/year") or rate.annualmincharge,
            "demand_minutes": rate.demandwindow or None,
            "net_metering": _NETTING[rate.dgrules] if rate.dgrules else "month" if rate.usenetmetering else "none",
            "period": list(_periods(rate, periods)),
            "demand": list(_demand_charges(rate)),
            "export": list(_export_prices(rate, periods)),
        }
    )


def _only_rate(document: Any) -> dict[str, Any]:
    rates = document.get("items", [document]) if isinstance(document, dict) else document
    if not isinstance(rates, list) or not all(isinstance(rate, dict) for rate in rates):
        raise ValueError("this is not a rate from the Utility Rate Database")
    if len(rates) != 1:
        raise ValueError(f"it holds {len(rates)} rates, and one is needed. Ask the API for one with getpage=LABEL")
    record = {name.lower(): value for name, value in rates[0].items()}
    if "energyratestructure" not in record:
        raise ValueError("it has no energyratestructure. Give one rate as the API returns it with detail=full")
    return record


def _matters(name: str, value: Any) -> bool:
    if name in _Rate.model_fields:
        return value not in (None, "", [])
    return name not in _UNPRICED and not name.endswith("comments") and _holds_amount(value)


def _holds_amount(value: Any) -> bool:
    """Free text counts when it has a digit in it: attributes such as {"Transformer charge": "$0.50/kVA"}."""
    if isinstance(value, dict):
        return any(_holds_amount(item) for name, item in value.items() if name not in ("max", "unit"))
    if isinstance(value, list):
        return any(map(_holds_amount, value))
    return any(digit in value for digit in "123456789") if isinstance(value, str) else bool(value)


def _period_grid(weekday: list[list[int]], weekend: list[list[int]]) -> PeriodGrid:
    return np.stack([weekday if kind in WORKING_DAYS else weekend for kind in range(len(DAY_KINDS))], axis=1)


def _in_use(field: str, structure: list[Any], periods: PeriodGrid) -> list[int]:
    if periods.max() >= len(structure):
        raise ValueError(f"a schedule names period {periods.max()}, but {field} has only 0 to {len(structure) - 1}")
    return np.unique(periods).tolist()


def _when(hours: NDArray[np.bool_]) -> dict[str, Any]:
    return timed(hours.repeat(60, axis=2), with_holidays=False)


def _prices(tiers: list[Any], added: float = 0.0) -> dict[str, Any]:
    # The database often gives the last tier a huge limit, which stands for none.
    limits = [*(tier.max for tier in tiers[:-1]), None]
    blocks = [{"up_to": top, "price": tier.rate + tier.adj + added} for top, tier in zip(limits, tiers, strict=True)]
    return {"blocks": blocks} if len(blocks) > 1 else {"price": blocks[0]["price"]}


def _periods(rate: _Rate, periods: PeriodGrid) -> Iterator[dict[str, Any]]:
    fuel_prices = np.array(rate.fueladjustmentsmonthly)[:, None, None]
    for number in _in_use("energyratestructure", rate.energyratestructure, periods):
        tiers = rate.energyratestructure[number]
        units = {tier.unit for tier in tiers[:-1]}
        if len(units) > 1:
            raise ValueError(f"energyratestructure: period {number} mixes monthly and daily tiers")
        for fuel_price in np.unique(fuel_prices).tolist():
            if (hours := (periods == number) & (fuel_prices == fuel_price)).any():
                per = "day" if units == {"kWh daily"} else "month"
                yield {"name": f"period {number}", "blocks_per": per, **_prices(tiers, fuel_price), **_when(hours)}


def _export_prices(rate: _Rate, periods: PeriodGrid) -> Iterator[dict[str, Any]]:
    if not any(tier.sell for tiers in rate.energyratestructure for tier in tiers):
        return
    for number in np.unique(periods).tolist():
        prices = {tier.sell for tier in rate.energyratestructure[number]}
        if len(prices) > 1:
            raise ValueError(f"energyratestructure: sell differs by tier in period {number}, which is not supported")
        yield {"price": prices.pop(), **_when(periods == number)}


def _demand_charges(rate: _Rate) -> Iterator[dict[str, Any]]:
    by_month = [[period] * 24 for period in rate.flatdemandmonths or ()]
    for field, structure, unit, weekday, weekend in (
        ("flatdemandstructure", rate.flatdemandstructure, rate.flatdemandunit, by_month, by_month),
        (
            "demandratestructure",
            rate.demandratestructure,
            rate.demandrateunit,
            rate.demandweekdayschedule,
            rate.demandweekendschedule,
        ),
    ):
        priced = [any(tier.rate + tier.adj for tier in tiers) for tiers in structure]
        if not any(priced):
            continue
        if unit != "kW":
            unit_field = "flatdemandunit" if field == "flatdemandstructure" else "demandrateunit"
            raise ValueError(f"{unit_field} is {unit!r}, but only demand in kW is supported")
        if not weekday or not weekend:
            raise ValueError(f"{field} has prices, but no schedule says when they apply")
        periods = _period_grid(weekday, weekend)
        for number in _in_use(field, structure, periods):
            if priced[number]:
                yield {**_prices(structure[number]), **_when(periods == number)}

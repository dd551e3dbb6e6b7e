"""Yearly bills from NREL PySAM's Utilityrate5, and rates in the Utility Rate Database's format to try it on."""

from copy import deepcopy

import numpy as np
from PySAM import Utilityrate5
from PySAM.UtilityRateTools import URDBv8_to_ElectricityRates

FIRST_DAY = np.datetime64("2018-01-01")  # PySAM's year has 365 days and starts on a Monday


def schedule(period_of):
    return [[period_of(month, hour) for hour in range(24)] for month in range(1, 13)]


def _rate(structure, weekday=lambda month, hour: 0, weekend=lambda month, hour: 0, **fields):
    schedules = {"energyweekdayschedule": schedule(weekday), "energyweekendschedule": schedule(weekend)}
    fixed = {"fixedchargefirstmeter": 11.5, "fixedchargeunits": "$/month"}
    return {"energyratestructure": structure, **schedules, **fixed, **fields}


def _time_of_use(month, hour):
    if 6 <= month <= 9:
        return 3 if 14 <= hour < 20 else int(7 <= hour < 23)
    return 2 if 17 <= hour < 21 else int(7 <= hour < 23)


def _blocks(*prices, unit="kWh", limits=(400, 20_000)):
    tiers = [{"max": limit, "rate": price, "unit": unit} for limit, price in zip(limits, prices, strict=False)]
    return [*tiers, {"rate": prices[-1], "unit": unit}]


_PRICES = (0.0912, 0.1534, 0.2871, 0.3519)
_PERIODS = [[{"rate": price, "adj": 0.004}] for price in _PRICES]
RATES = {
    "time of use": _rate(_PERIODS, _time_of_use),
    "monthly blocks": _rate([_blocks(0.11, 0.16, 0.21)], mincharge=75, minchargeunits="$/month"),
    "daily blocks": _rate(
        [_blocks(0.11, 0.16, 0.21, unit="kWh daily", limits=(12, 700))], mincharge=1500, minchargeunits="$/year"
    ),
    "blocks by time of use": _rate([_blocks(price, price + 0.03, price + 0.08) for price in _PRICES], _time_of_use),
    "demand": _rate(
        _PERIODS,
        _time_of_use,
        flatdemandstructure=[[{"rate": 4.2}], [{"max": 8, "rate": 7.5}, {"rate": 5.1}]],
        flatdemandmonths=[0] * 5 + [1] * 4 + [0] * 3,
        demandratestructure=[[{"max": 50, "rate": price}, {"rate": 0.75 * price}] for price in (0, 1.3, 6.4, 12)],
        demandweekdayschedule=schedule(_time_of_use),
        demandweekendschedule=schedule(lambda month, hour: 0),
    ),
}


class Biller:
    """One model for all customers, so that only the load is set for each."""

    def __init__(self, rate):
        self._model = model = Utilityrate5.new()
        model.ElectricityRates.assign(URDBv8_to_ElectricityRates(deepcopy(rate)) | {"rate_escalation": [0]})
        model.Lifetime.assign({"analysis_period": 1, "inflation_rate": 0, "system_use_lifetime_output": 0})
        model.SystemOutput.degradation = [0]
        self._steps = 0

    def bill(self, load_kw, generation_kw=None):
        """Both are lists with a value for each step of the year."""
        if generation_kw is not None or len(load_kw) != self._steps:
            self._model.SystemOutput.gen = generation_kw or [0.0] * len(load_kw)
            self._steps = 0 if generation_kw else len(load_kw)
        self._model.Load.load = load_kw
        self._model.execute(0)
        return self._model.Outputs.utility_bill_w_sys_year1

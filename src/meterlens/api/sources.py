"""Inputs as batches, ready for an analysis."""

from meterlens.files.options import ReadOptions, Source
from meterlens.files.readings import read_readings
from meterlens.meters.cleaning import cleaned
from meterlens.meters.curves import MeterData
from meterlens.meters.rules import DEFAULT_RULES, CleaningRules


def meter_data(source: Source, options: ReadOptions, rules: CleaningRules = DEFAULT_RULES) -> MeterData:
    return cleaned(read_readings(source, options, is_load=not rules.repair), options, rules)

"""The settings of cleaning."""

from dataclasses import dataclass
from typing import Literal, get_args

from meterlens.problems import OptionError, require_choice

SpikeRule = Literal["plausible", "published", "off"]


@dataclass(frozen=True)
class CleaningRules:
    spikes: SpikeRule = "plausible"
    gap_minutes: int = 90  # shorter gaps are interpolated
    # False leaves out every repair that looks at a meter's whole record, which a backtest must not see.
    repair: bool = True

    def __post_init__(self) -> None:
        require_choice("--spikes", self.spikes, get_args(SpikeRule))
        if not 0 <= self.gap_minutes <= 1440:
            raise OptionError(f"--gap-minutes is {self.gap_minutes}, but must be from 0 to 1440.")


DEFAULT_RULES = CleaningRules()

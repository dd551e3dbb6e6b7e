"""`simulate`."""

from meterlens.analyses.simulation import Simulation, simulate_utility
from meterlens.api.job import job
from meterlens.problems import OptionError, require_choice

MOST_CUSTOMERS = 50_000_000
MOST_DAYS = 3660


@job
def simulate(
    *, customers: int = 500, days: int = 84, interval: int = 30, seed: int = 0, threads: int | None = None
) -> Simulation:
    """Make up a utility with known truth. `interval` is the minutes between readings."""
    for option, value, most in (("--customers", customers, MOST_CUSTOMERS), ("--days", days, MOST_DAYS)):
        if not 1 <= value <= most:
            raise OptionError(f"{option} is {value}, but must be from 1 to {most:,}.")
    require_choice("--interval", interval, (5, 10, 15, 30, 60))
    return simulate_utility(customers, days, interval, seed)

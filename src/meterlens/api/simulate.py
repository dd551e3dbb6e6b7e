"""`simulate`."""

from meterlens.analyses.simulation import Simulation, simulate_utility
from meterlens.api.job import job
from meterlens.problems import require_choice, require_range

MOST_CUSTOMERS = 50_000_000
MOST_DAYS = 3660


@job
def simulate(
    *, customers: int = 500, days: int = 84, interval: int = 30, seed: int = 0, threads: int | None = None
) -> Simulation:
    """Make up a utility with known truth. `interval` is the minutes between readings."""
    require_range("--customers", customers, 1, MOST_CUSTOMERS)
    require_range("--days", days, 1, MOST_DAYS)
    require_choice("--interval", interval, (5, 10, 15, 30, 60))
    return simulate_utility(customers, days, interval, seed)

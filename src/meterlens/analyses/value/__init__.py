"""Customer value: today's tiers, and a network that predicts later tiers or the utility's own labels."""

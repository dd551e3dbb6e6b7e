"""Customer value: today's tiers from the ledger, and a network that predicts later tiers or the utility's own labels."""

"""What the reports of `tariff compare` and `tariff design` share."""

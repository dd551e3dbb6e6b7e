"""Load forecasts for the days ahead, and backtests of them."""

"""Demand response: whom to recruit, and how many kilowatts they can promise."""

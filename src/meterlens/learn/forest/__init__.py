"""A two-class forest with Fisher strata, grown on one-byte bins, and what trains beside it: SMOTE and a booster."""

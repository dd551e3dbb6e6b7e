"""One view of each customer, joined from the outputs of earlier runs."""

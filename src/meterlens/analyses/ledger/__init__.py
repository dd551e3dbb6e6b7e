"""From the rows of a billing ledger to each account's figures on a given day."""

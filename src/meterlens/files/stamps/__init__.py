"""Which columns hold the time of each row, and what that time is on the wall clock."""

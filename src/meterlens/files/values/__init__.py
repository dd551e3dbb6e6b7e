"""What one cell or name says: a number, a date, an id, a unit or a channel."""
